// Package server reaches NeorunBase, by the PostgreSQL wire protocol or by REST.
// Neither way has parameters, so it also writes names and values as SQL.
package server

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"
)

// ErrNoText is the fault of bytes that no statement can hold.
var ErrNoText = errors.New("holds a NUL character or invalid UTF-8, which SQL text cannot")

// IsText reports whether a statement can hold s. A NUL would end it early.
func IsText(s string) bool { return strings.IndexByte(s, 0) < 0 && utf8.ValidString(s) }

// AppendLiteral appends text, which has passed [IsText], as an SQL string. A backslash
// stands for itself, which each way to the server checks before it is used.
func AppendLiteral(dst []byte, text string) []byte {
	dst = append(dst, '\'')
	for {
		before, after, found := strings.Cut(text, "'")
		if dst = append(append(dst, before...), '\''); !found {
			return dst
		}
		dst, text = append(dst, '\''), after
	}
}

// Literal is [AppendLiteral] as a string.
func Literal(text string) string { return string(AppendLiteral(nil, text)) }

// Name is the parts of a dotted name, as the server has them.
type Name []string

var (
	namePart = regexp.MustCompile(`^(?:"((?:[^"]|"")+)"|([^".][^.]*))(\.|$)`)
	// plainName has the braces of {dataset} too.
	plainName = regexp.MustCompile(`^[A-Za-z_{][\w${}]*$`)
)

// ParseName reads a name as SQL writes it: a plain part is lower-cased, and one in
// double quotes is not. A part that SQL would need quotes for is taken as it is.
func ParseName(text string) (Name, error) {
	if !IsText(text) {
		return nil, ErrNoText
	}
	var name Name
	for {
		m := namePart.FindStringSubmatch(text)
		switch {
		case m == nil:
			return nil, errors.New(`is no name: write it as in orders, sales.orders or "My Orders"`)
		case m[1] != "":
			name = append(name, strings.ReplaceAll(m[1], `""`, `"`))
		case plainName.MatchString(m[2]):
			name = append(name, strings.ToLower(m[2]))
		default:
			name = append(name, m[2])
		}
		if text = text[len(m[0]):]; m[3] == "" {
			return name, nil
		}
	}
}

// SQL returns the name with each part in quotes.
func (n Name) SQL() string {
	parts := make([]string, len(n))
	for i, part := range n {
		parts[i] = Quote(part)
	}
	return strings.Join(parts, ".")
}

func (n Name) String() string { return strings.Join(n, ".") }

// Quote writes one part of a name as SQL.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
