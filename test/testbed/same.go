package testbed

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// WantSame compares two lists in any order, with each item as often in both.
func WantSame(t testing.TB, what string, got, want []string) {
	t.Helper()
	surplus := map[string]int{}
	for _, item := range got {
		surplus[item]++
	}
	for _, item := range want {
		surplus[item]--
	}
	var differences []string
	for _, item := range slices.Sorted(maps.Keys(surplus)) {
		if n := surplus[item]; n != 0 {
			differences = append(differences, fmt.Sprintf("%+d of %.300s", n, item))
		}
	}
	if len(differences) > 0 {
		t.Errorf("%d %s, want %d; %d differ (+ is too many, - too few):\n%s", len(got), what, len(want),
			len(differences), strings.Join(differences[:min(len(differences), 12)], "\n"))
	}
}
