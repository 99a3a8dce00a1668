// Package dotted reads and writes names such as ice.sales.`order items`.
package dotted

import (
	"errors"
	"strings"
	"unicode"
)

// Split cuts a name at its dots. Backticks or double quotes make a part
// literal, and are doubled to stand for themselves within it.
func Split(name string) ([]string, error) {
	var parts []string
	for {
		part, rest, err := next(strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
		if rest == "" {
			return parts, nil
		}
		if rest[0] != '.' {
			return nil, errors.New("a dot must follow a closing quote")
		}
		name = rest[1:]
	}
}

func next(text string) (part, rest string, err error) {
	if text == "" || text[0] == '.' {
		return "", "", errors.New("a name is missing")
	}
	quote := text[:1]
	if quote != "`" && quote != `"` {
		part, _, _ = strings.Cut(text, ".")
		return strings.TrimSpace(part), text[len(part):], nil
	}
	for rest = text[1:]; ; part, rest = part+quote, rest[1:] {
		piece, after, closed := strings.Cut(rest, quote)
		if !closed {
			return "", "", errors.New("a quote is not closed")
		}
		part, rest = part+piece, after
		if !strings.HasPrefix(rest, quote) {
			return part, strings.TrimSpace(rest), nil
		}
	}
}

// Join is the reverse of Split. It quotes only the parts that need it.
func Join(parts []string) string {
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-{}", r)
	}
	quoted := make([]string, len(parts))
	for i, part := range parts {
		if part == "" || strings.ContainsFunc(part, odd) {
			part = "`" + strings.ReplaceAll(part, "`", "``") + "`"
		}
		quoted[i] = part
	}
	return strings.Join(quoted, ".")
}
