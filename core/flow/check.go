package flow

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/runnelhq/runnel/internal/suggest"
)

// checker reads typed settings from values, and gathers what is wrong. Its
// methods take a nil value for a setting that was left out. They never quote a
// value that could be a secret.
type checker struct{ problems Problems }

func (c *checker) addf(at Place, format string, args ...any) {
	c.problems = append(c.problems, Problem{at, fmt.Sprintf(format, args...)})
}

// Choices says what to write instead of word.
func Choices(word string, known []string) string {
	if near := suggest.Nearest(word, known); near != "" {
		return fmt.Sprintf("(did you mean %q?)", near)
	}
	if len(known) == 0 {
		return "(there are none)"
	}
	return "(known: " + strings.Join(known, ", ") + ")"
}

// object reports whether v is an object, and checks its keys if known lists any.
func (c *checker) object(v *value, known ...string) bool {
	if v == nil {
		return false
	}
	if v.kind != object {
		c.addf(v.Place, "must be a mapping of keys to values")
		return false
	}
	for _, key := range v.keys {
		if len(known) > 0 && !slices.Contains(known, key) {
			c.addf(v.fields[key].Place, "unknown key %s", Choices(key, known))
		}
	}
	return true
}

func (c *checker) list(v *value) []*value {
	if v == nil {
		return nil
	}
	if v.kind != list {
		c.addf(v.Place, "must be a list, such as [a, b]")
	}
	return v.items
}

func (c *checker) text(v *value) string {
	if v == nil {
		return ""
	}
	if v.kind != scalar {
		c.addf(v.Place, "must be text; quote a value that starts with { or [")
	}
	return v.text
}

// required returns the text of a key that must be there.
func (c *checker) required(of *value, key string) string {
	v := of.get(key)
	if v == nil || v.kind == scalar && v.text == "" {
		c.addf(of.child(key, of.Line), "is missing; add it")
		return ""
	}
	return c.text(v)
}

// oneOf returns the allowed word that v is, in any case, or else "".
func (c *checker) oneOf(v *value, allowed ...string) string {
	text := c.text(v)
	for _, word := range allowed {
		if strings.EqualFold(word, text) {
			return word
		}
	}
	if v != nil && v.kind == scalar {
		c.addf(v.Place, "unknown value %q %s", text, Choices(text, allowed))
	}
	return ""
}

func (c *checker) integer(v *value, fallback, least, most int64) int64 {
	if v == nil {
		return fallback
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(v.text, "_", ""), 10, 64)
	switch {
	case v.kind != scalar || err != nil:
		c.addf(v.Place, "must be a whole number, without a unit")
	case n < least:
		c.addf(v.Place, "must be at least %d", least)
	case n > most:
		c.addf(v.Place, "must be at most %d", most)
	default:
		return n
	}
	return fallback
}

func (c *checker) boolean(v *value) bool {
	switch strings.ToLower(v.text) {
	case "true":
		return true
	case "false":
	default:
		c.addf(v.Place, "must be true or false")
	}
	return false
}
