package kafka

import (
	"errors"
	"slices"
	"strings"
)

// The errors quote nothing, since any part of the text may be a password.
var (
	errJAASShape = errors.New(`must have the form: org.apache.kafka.common.security.plain.PlainLoginModule ` +
		`required username="NAME" password="SECRET";`)
	errJAASQuote = errors.New(`has a quote that is never closed; inside a value, write " as \" and \ as \\`)
)

const jaasSpace = " \t\r\n"

// jaasToken is a word, a quoted string or, with mark set, "=" or ";".
type jaasToken struct {
	text string
	mark bool
}

// parseJAAS reads one login module with its flag and options. The last
// semicolon may be left out.
func parseJAAS(text string) (module string, options map[string]string, err error) {
	tokens, err := jaasTokens(text)
	if err != nil {
		return "", nil, err
	}
	if n := len(tokens); n > 0 && tokens[n-1] == (jaasToken{";", true}) {
		tokens = tokens[:n-1]
	}
	flags := []string{"required", "requisite", "sufficient", "optional"}
	if len(tokens)%3 != 2 || tokens[0].mark || !slices.Contains(flags, strings.ToLower(tokens[1].text)) {
		return "", nil, errJAASShape
	}
	options = map[string]string{}
	for option := range slices.Chunk(tokens[2:], 3) {
		if option[0].mark || option[1] != (jaasToken{"=", true}) || option[2].mark {
			return "", nil, errJAASShape
		}
		options[option[0].text] = option[2].text
	}
	return tokens[0].text, options, nil
}

func jaasTokens(text string) ([]jaasToken, error) {
	var tokens []jaasToken
	for {
		text = strings.TrimLeft(text, jaasSpace)
		switch {
		case text == "":
			return tokens, nil
		case strings.HasPrefix(text, "//"):
			_, text, _ = strings.Cut(text, "\n")
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		case text[0] == '=' || text[0] == ';':
			tokens, text = append(tokens, jaasToken{text[:1], true}), text[1:]
		case text[0] == '"' || text[0] == '\'':
			value, rest, ok := jaasString(text)
			if !ok {
				return nil, errJAASQuote
			}
			tokens, text = append(tokens, jaasToken{text: value}), rest
		default:
			end := strings.IndexAny(text, jaasSpace+`=;"'`)
			if end < 0 {
				end = len(text)
			}
			tokens, text = append(tokens, jaasToken{text: text[:end]}), text[end:]
		}
	}
}

// jaasString reads the quoted string that starts text, with the escapes of
// Java's StreamTokenizer.
func jaasString(text string) (value, rest string, ok bool) {
	var b strings.Builder
	for i := 1; i < len(text); i++ {
		c := text[i]
		if c == text[0] {
			return b.String(), text[i+1:], true
		}
		if c != '\\' || i+1 == len(text) {
			b.WriteByte(c)
			continue
		}
		i++
		if code, digits := octalPrefix(text[i:]); digits > 0 {
			b.WriteRune(code)
			i += digits - 1
		} else if k := strings.IndexByte("abfnrtv", text[i]); k >= 0 {
			b.WriteByte("\a\b\f\n\r\t\v"[k])
		} else {
			b.WriteByte(text[i])
		}
	}
	return "", "", false
}

// octalPrefix reads up to three octal digits, for as long as they fit a byte.
func octalPrefix(text string) (code rune, digits int) {
	for digits < min(3, len(text)) && '0' <= text[digits] && text[digits] <= '7' && code < 0o40 {
		code = code*8 + rune(text[digits]-'0')
		digits++
	}
	return code, digits
}
