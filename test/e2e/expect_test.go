package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

func hasWords(text string, words ...string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	if !hasWords(text, words...) {
		t.Errorf("want all of %q in:\n%.3000s", words, text)
	}
}

// wantCounts checks a run's rows and its rejects by reason.
func wantCounts(t *testing.T, s status, processed int, rejects map[string]int) {
	t.Helper()
	rejected := 0
	for _, n := range rejects {
		rejected += n
	}
	if s.ProcessedRows != processed || s.RejectedRows != rejected || !maps.Equal(s.RejectsByReason, rejects) {
		t.Errorf("status = %+v, want %d processed and %d rejected, for %v", s, processed, rejected, rejects)
	}
}

func wantTypes(t *testing.T, table *testbed.Table, want map[string]string) {
	t.Helper()
	if got := table.Types(); !maps.Equal(got, want) {
		t.Errorf("columns = %v, want %v", got, want)
	}
}

// wantRows compares rows, in any order, with JSON objects. Numbers are compared
// as written, so 1 is not 1.0.
func wantRows(t *testing.T, table *testbed.Table, want ...string) {
	t.Helper()
	var gotRows, wanted []string
	for _, row := range table.Rows {
		gotRows = append(gotRows, toJSON(row))
	}
	for _, text := range want {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		var row any
		must(t, decoder.Decode(&row))
		wanted = append(wanted, toJSON(row))
	}
	wantSame(t, "rows", gotRows, wanted)
}

// column returns the values of a column as text.
func column(table *testbed.Table, name string) []string {
	values := make([]string, len(table.Rows))
	for i, row := range table.Rows {
		values[i] = fmt.Sprint(row[name])
	}
	return values
}

// sequence formats each number in [from, to).
func sequence(format string, from, to int) []string {
	var items []string
	for i := from; i < to; i++ {
		items = append(items, fmt.Sprintf(format, i))
	}
	return items
}

// ids returns the records {"id":from} up to, but without, {"id":to}.
func ids(from, to int) []string { return sequence(`{"id":%d}`, from, to) }

func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // Tests pass only plain values.
	}
	return string(text)
}

func payloads(rejects []reject) []string {
	var all []string
	for _, r := range rejects {
		all = append(all, r.Payload+string(r.PayloadBase64))
	}
	return all
}
