package format

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// failed is returned in place of an offset. The scanner's fault says why.
const failed = -1

// scanner checks JSON against RFC 8259. Its methods take an offset into b and
// return the offset after what they read, or failed.
type scanner struct {
	b        []byte
	maxDepth int
	fault    fault
	// unescaped holds the last string that had escapes.
	unescaped []byte
	// scalars counts the strings, numbers and booleans that skip has passed.
	scalars int
}

func (s *scanner) fail(f fault) int {
	s.fault = f
	return failed
}

func (s *scanner) expected(p int, what string) int {
	return s.fail(fault{kind: faultExpected, at: p, detail: what})
}

// at returns the byte at p, or 0 past the end.
func (s *scanner) at(p int) byte {
	if uint(p) < uint(len(s.b)) {
		return s.b[p]
	}
	return 0
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t') }

func (s *scanner) space(p int) int {
	for isSpace(s.at(p)) {
		p++
	}
	return p
}

// start returns the offset of the record's value, past any byte-order mark.
func (s *scanner) start() int {
	return s.space(len(s.b) - len(bytes.TrimPrefix(s.b, []byte("\ufeff"))))
}

// member moves from just after "{" or a member's value to the next member's
// value. Without one, next is just after "}", or failed. The key is valid until
// the next string is read.
func (s *scanner) member(p int, first bool) (key []byte, next int, more bool) {
	if p, more = s.item(p, first, '}'); !more {
		return nil, p, false
	}
	if s.at(p) != '"' {
		return nil, s.expected(p, "a key in double quotes"), false
	}
	if key, p = s.text(p); p == failed {
		return nil, failed, false
	}
	if p = s.space(p); s.at(p) != ':' {
		return nil, s.expected(p, `":"`), false
	}
	return key, s.space(p + 1), true
}

// item moves to the next item of an array or object, as member does.
func (s *scanner) item(p int, first bool, closer byte) (next int, more bool) {
	if p == failed {
		return failed, false
	}
	p = s.space(p)
	switch c := s.at(p); {
	case c == closer:
		return p + 1, false
	case first:
		return p, true
	case c == ',':
		return s.space(p + 1), true
	case closer == '}':
		return s.expected(p, `"," or "}"`), false
	}
	return s.expected(p, `"," or "]"`), false
}

// skip checks the value at p, which lies inside depth arrays and objects.
func (s *scanner) skip(p, depth int) int {
	c := s.at(p)
	if c != '{' && c != '[' {
		return s.scalar(p)
	}
	if depth >= s.maxDepth {
		return s.fail(fault{kind: faultDepth, at: p})
	}
	var more bool
	if c == '[' {
		for p, more = s.item(p+1, true, ']'); more; {
			p, more = s.item(s.skip(p, depth+1), false, ']')
		}
		return p
	}
	for _, p, more = s.member(p+1, true); more; {
		_, p, more = s.member(s.skip(p, depth+1), false)
	}
	return p
}

// scalar checks a value that is neither an array nor an object.
func (s *scanner) scalar(p int) int {
	c := s.at(p)
	if c == 'n' {
		return s.word(p, "null")
	}
	s.scalars++
	switch {
	case c == '"':
		_, p = s.text(p)
		return p
	case c == 't':
		return s.word(p, "true")
	case c == 'f':
		return s.word(p, "false")
	case c != '-' && !isDigit(c):
		return s.expected(p, "a value")
	}
	end, ok := numberEnd(s.b, p)
	if !ok {
		return s.expected(end, "a digit")
	}
	return end
}

func (s *scanner) word(p int, w string) int {
	if end := p + len(w); end <= len(s.b) && string(s.b[p:end]) == w {
		return end
	}
	return s.expected(p, "a value")
}

// special marks the first byte of w that is a quote, a backslash, a control
// code or not ASCII, by its top bit. Later bytes may be marked falsely.
func special(w uint64) uint64 {
	const each = 0x0101010101010101
	return (((w ^ '"'*each) - each) | ((w ^ '\\'*each) - each) | (w - ' '*each) | w) & (0x80 * each)
}

// plainEnd returns the offset of the first special byte from p on, or len(b).
func plainEnd(b []byte, p int) int {
	for ; p+8 <= len(b); p += 8 {
		if m := special(binary.LittleEndian.Uint64(b[p : p+8])); m != 0 {
			return p + bits.TrailingZeros64(m)>>3
		}
	}
	for p < len(b) && b[p] >= ' ' && b[p] < utf8.RuneSelf && b[p] != '"' && b[p] != '\\' {
		p++
	}
	return p
}

// text returns the content of the string whose quote is at p. It is valid until
// the next string is read.
func (s *scanner) text(p int) (content []byte, end int) {
	b, out := s.b, s.unescaped[:0]
	p++
	start := p // of what has not been copied to out
	for {
		switch p = plainEnd(b, p); {
		case p == len(b):
			return nil, s.expected(p, "the string's closing quote")
		case b[p] == '"' && len(out) == 0:
			return b[start:p], p + 1
		case b[p] == '"':
			out = append(out, b[start:p]...)
			s.unescaped = out
			return out, p + 1
		case b[p] == '\\':
			if out, p = s.escape(append(out, b[start:p]...), p); p == failed {
				return nil, failed
			}
			start = p
		case b[p] < ' ':
			return nil, s.fail(fault{kind: faultSyntax, at: p, detail: "a control character in a string must be escaped"})
		}
		for p < len(b) && b[p] >= utf8.RuneSelf {
			_, size := utf8.DecodeRune(b[p:])
			if size == 1 {
				return nil, s.fail(fault{kind: faultSyntax, at: p, detail: "the text is not UTF-8: convert it to UTF-8"})
			}
			p += size
		}
	}
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escape appends what the escape at p stands for.
func (s *scanner) escape(dst []byte, p int) ([]byte, int) {
	if c := escapes[s.at(p+1)]; c != 0 {
		return append(dst, c), p + 2
	}
	r := s.codeUnit(p)
	if r < 0 {
		return nil, s.fail(fault{kind: faultSyntax, at: p, detail: `a backslash must start an escape such as \n, \\ or \u00e9`})
	}
	if !utf16.IsSurrogate(r) {
		return utf8.AppendRune(dst, r), p + 6
	}
	// To write U+FFFD for half a pair would change the value in silence.
	if r = utf16.DecodeRune(r, s.codeUnit(p+6)); r == utf8.RuneError {
		return nil, s.fail(fault{kind: faultSyntax, at: p, detail: "the escape is half of a surrogate pair, which UTF-8 cannot hold"})
	}
	return utf8.AppendRune(dst, r), p + 12
}

// codeUnit returns the value of a \uXXXX at p, or -1.
func (s *scanner) codeUnit(p int) rune {
	if s.at(p) != '\\' || s.at(p+1) != 'u' {
		return -1
	}
	var r rune
	for i := range 4 {
		switch c := s.at(p + 2 + i); {
		case isDigit(c):
			r = r<<4 | rune(c-'0')
		case c|0x20 >= 'a' && c|0x20 <= 'f':
			r = r<<4 | rune((c|0x20)-'a'+10)
		default:
			return -1
		}
	}
	return r
}
