package sql

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// A pattern is the characters of a LIKE pattern, with its wildcards as
// negative numbers.
type pattern []rune

const (
	anyOne   rune = -1
	anyRun   rune = -2
	noEscape rune = -3
)

func bindLike(e *callExpr, args []*node) (*node, error) {
	for i, arg := range args {
		var err error
		if args[i], err = operand(e, arg, stringType); err != nil {
			return nil, err
		}
	}
	escape := noEscape
	if len(args) == 3 {
		text, _ := constantOf[string](args[2])
		if utf8.RuneCountInString(text) != 1 {
			return nil, args[2].expr.syntax().errorf("ESCAPE takes one character in quotes, such as '!'")
		}
		escape, _ = utf8.DecodeRuneInString(text)
	}
	if text, ok := constantOf[string](args[1]); ok {
		p, err := parsePattern(text, escape)
		if err != nil {
			return nil, args[1].expr.syntax().errorf("%v", err)
		}
		return apply(e, boolType, total, pure1(p.matcher()), args[0]), nil
	}
	may := total
	if escape != noEscape {
		may = mayFail
	}
	return apply(e, boolType, may, map2(func(s, text string) (bool, error) {
		p, err := parsePattern(text, escape)
		return err == nil && p.match(s), err
	}), args[0], args[1]), nil
}

func parsePattern(text string, escape rune) (pattern, error) {
	var p pattern
	escaped := false
	for _, r := range text {
		switch {
		case escaped:
			if r != '%' && r != '_' && r != escape {
				return nil, fmt.Errorf("in a pattern, %c may be followed only by %%, _ or itself", escape)
			}
			escaped = false
		case r == escape:
			escaped = true
			continue
		case r == '%':
			r = anyRun
		case r == '_':
			r = anyOne
		}
		p = append(p, r)
	}
	if escaped {
		return nil, errors.New("the pattern ends with its escape character: write it twice to match it")
	}
	return p, nil
}

// matcher uses a plain search where the only wildcards are % at the ends.
func (p pattern) matcher() func(string) bool {
	inner, openStart, openEnd := p, false, false
	for len(inner) > 0 && inner[0] == anyRun {
		inner, openStart = inner[1:], true
	}
	for len(inner) > 0 && inner[len(inner)-1] == anyRun {
		inner, openEnd = inner[:len(inner)-1], true
	}
	for _, r := range inner {
		if r < 0 {
			return p.match
		}
	}
	text := string(inner)
	switch {
	case openStart && openEnd:
		return func(s string) bool { return strings.Contains(s, text) }
	case openStart:
		return func(s string) bool { return strings.HasSuffix(s, text) }
	case openEnd:
		return func(s string) bool { return strings.HasPrefix(s, text) }
	}
	return func(s string) bool { return s == text }
}

// match goes back only to the latest %, so it never takes exponential time.
func (p pattern) match(s string) bool {
	at, next := 0, 0
	retryAt, retryNext := 0, -1
	for at < len(s) {
		r, size := utf8.DecodeRuneInString(s[at:])
		switch {
		case next < len(p) && p[next] == anyRun:
			next++
			retryAt, retryNext = at, next
		case next < len(p) && (p[next] == r || p[next] == anyOne):
			at, next = at+size, next+1
		case retryNext < 0:
			return false
		default:
			_, size = utf8.DecodeRuneInString(s[retryAt:])
			retryAt += size
			at, next = retryAt, retryNext
		}
	}
	for next < len(p) && p[next] == anyRun {
		next++
	}
	return next == len(p)
}
