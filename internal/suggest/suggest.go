// Package suggest finds the name that a user probably meant to type.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// longest keeps the quadratic comparison cheap on names that come from data.
const longest = 256

// Nearest returns the known name closest to word, or "" if none is close.
func Nearest(word string, known []string) string {
	if len(word) > longest {
		return ""
	}
	best, bestDistance := "", 2+len(word)/4
	for _, name := range known {
		if len(name) > longest {
			continue
		}
		d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(name))
		if swapped(word, name) {
			d = 1
		}
		if d < bestDistance && d < len(word) {
			best, bestDistance = name, d
		}
	}
	return best
}

// swapped reports whether a and b differ only in the order of two neighbours.
func swapped(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := 0; i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}
