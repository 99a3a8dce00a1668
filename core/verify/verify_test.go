package verify

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/sdk"
)

var (
	orders = sdk.Dataset{Name: "orders"}
	schema = sdk.MarkKeys(arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
		{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
		{Name: "v", Type: arrow.BinaryTypes.String, Nullable: true},
	}, nil), []string{"id"})
)

// rows is a source or a target, as JSON objects.
type rows []string

func (r rows) record() arrow.RecordBatch {
	rec, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+strings.Join(r, ",")+"]"))
	if err != nil {
		panic(err)
	}
	return rec
}

func (r rows) Scan(_ context.Context, _ sdk.ScanRequest, emit func(arrow.RecordBatch) error) error {
	return emit(r.record())
}

func (rows) Target(context.Context, sdk.Dataset) (sdk.Target, error) {
	return sdk.Target{Schema: schema}, nil
}

type sides struct {
	filter                 string
	keyed                  sdk.Keyed
	source, target, flying rows
}

func (s sides) compare(t *testing.T, limit int) *Table {
	t.Helper()
	recipe := operator.Recipe{Dataset: orders, Changes: true, Keyed: &s.keyed}
	if s.filter != "" {
		e, err := sql.ParseExpr(s.filter)
		if err != nil {
			t.Fatal(err)
		}
		recipe.Steps = []operator.Step{{Filter: e}}
	}
	dir := t.TempDir()
	c := New(dir)
	defer c.Close()
	c.rangeBytes = 1 << 10
	table := c.Add(orders, []string{"id"}, recipe.Keyed)
	if err := c.Read(t.Context(), table, recipe, s.source, s.target); err != nil {
		t.Fatal(err)
	}
	c.Changed(sdk.Batch{Dataset: orders, Record: s.flying.record()})
	if _, err := c.Finish(t.Context(), limit); err != nil {
		t.Fatal(err)
	}
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("a crash would leave %v", files)
	}
	return table
}

func TestDifferences(t *testing.T) {
	const one, two = `{"id":1,"n":1,"v":"a"}`, `{"id":2,"n":9,"v":"b"}`
	for _, c := range []struct {
		name string
		sides
		want     string
		inFlight int64
	}{
		{"equal", sides{source: rows{one, two}, target: rows{two, one}}, "[]", 0},
		{"missing and extra", sides{source: rows{one}, target: rows{two}}, `[{{"id":1} missing []} {{"id":2} extra []}]`, 0},
		{"an empty source", sides{target: rows{two}}, `[{{"id":2} extra []}]`, 0},
		{"null is not empty", sides{source: rows{`{"id":1,"v":""}`}, target: rows{`{"id":1}`}}, `[{{"id":1} different [v]}]`, 0},
		{"filtered", sides{filter: "n > 5", source: rows{one, two}, target: rows{two}}, "[]", 0},
		{"not filtered", sides{filter: "n > 5", source: rows{one, two}, target: rows{one, two}}, `[{{"id":1} extra []}]`, 0},
		{"deletes are ignored", sides{keyed: sdk.Keyed{IgnoresDeletes: true}, source: rows{one}, target: rows{one, two}}, "[]", 0},
		{"in flight", sides{source: rows{one}, target: rows{two}, flying: rows{one}}, `[{{"id":2} extra []}]`, 1},
		{"no change excuses a double", sides{source: rows{one}, target: rows{one, one}, flying: rows{one}}, `[{{"id":1} duplicated []}]`, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			table := c.compare(t, 10)
			if got := fmt.Sprint(table.Keys); got != c.want || table.InFlight != c.inFlight || table.Equal() != (c.want == "[]") {
				t.Errorf("got %s of %+v, want %s", got, table, c.want)
			}
		})
	}
}

func TestRangesThatAreSplitLoseNoKey(t *testing.T) {
	var s sides
	for id := range 5000 {
		s.source = append(s.source, fmt.Sprintf(`{"id":%d,"n":0}`, id))
		s.target = append(s.target, fmt.Sprintf(`{"id":%d,"n":%d}`, id, id%100/99))
	}
	table := s.compare(t, 2)
	const want = `[{{"id":99} different [n]} {{"id":199} different [n]}]`
	if fmt.Sprint(table.Keys) != want || table.Differing != 50 || table.SourceRows != 5000 || table.TargetRows != 5000 {
		t.Errorf("got %+v", table)
	}
}

func TestARowThatTheFlowRejectsIsNotPassedAsEqual(t *testing.T) {
	table := sides{filter: "6 / n > 1", source: rows{`{"id":1,"n":0}`}}.compare(t, 10)
	if table.Equal() || table.Unfit != 1 || !strings.Contains(table.UnfitError, "zero") {
		t.Errorf("got %+v", table)
	}
}
