package conformance

import (
	"fmt"
	"slices"
	"strings"
)

// Outcome is how a case ended.
type Outcome string

// The outcomes.
const (
	Passed     Outcome = "passed"
	Failed     Outcome = "failed"
	NotChecked Outcome = "not checked"
)

// Report has a result for each case that applies to a plugin.
type Report struct {
	Plugin  string   `json:"plugin"`
	Version string   `json:"version"`
	Seed    uint64   `json:"seed"`
	Results []Result `json:"results"`
}

// Result is one case's.
type Result struct {
	Case    string  `json:"case"`
	Promise string  `json:"promise"`
	Outcome Outcome `json:"outcome"`
	// Detail says what went wrong, or why the case could not run.
	Detail string `json:"detail,omitempty"`
	// Steps led to a failure, and Log is the end of what the plugin logged meanwhile.
	Steps   []string `json:"steps,omitempty"`
	Log     []string `json:"log,omitempty"`
	Seed    uint64   `json:"seed"`
	Seconds float64  `json:"seconds"`
}

// With returns the names of the cases that had an outcome.
func (r Report) With(o Outcome) (names []string) {
	for _, result := range r.Results {
		if result.Outcome == o {
			names = append(names, result.Case)
		}
	}
	return names
}

// Explain describes a failure.
func (r Result) Explain() string {
	text := fmt.Sprintf("%s failed, with seed %d\n  Promise: %s\n  Found:   %s\n", r.Case, r.Seed, r.Promise, r.Detail)
	for i, lines := range [][]string{r.Steps, r.Log} {
		if len(lines) > 0 {
			text += strings.Join(slices.Insert(slices.Clone(lines), 0, []string{"  Steps:", "  Its log ends:"}[i]), "\n    ") + "\n"
		}
	}
	return text
}
