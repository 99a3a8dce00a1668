package operator

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql"
)

// Lineage says how a list of steps uses its input.
type Lineage struct {
	// Copies gives the input path of each output column that is a bare copy of
	// an input column or nested field.
	Copies map[string][]string
	// Reads lists, once each, the input paths that a filter or a computed
	// expression reads.
	Reads [][]string
}

// Trace follows names through steps, and checks no types. Its errors are
// *StepError.
func Trace(steps []Step, in *arrow.Schema) (Lineage, error) {
	t := tracer{Lineage: Lineage{Copies: map[string][]string{}}, schema: in, seen: map[string]bool{}}
	for _, f := range in.Fields() {
		t.Copies[f.Name] = []string{f.Name}
	}
	for i, step := range steps {
		if err := t.add(step); err != nil {
			return Lineage{}, &StepError{Step: i, Err: err}
		}
	}
	return t.Lineage, nil
}

type tracer struct {
	Lineage
	schema *arrow.Schema // after the steps so far; computed columns have no type
	seen   map[string]bool
}

func (t *tracer) add(step Step) error {
	if err := step.check(); err != nil {
		return err
	}
	if step.Filter != nil {
		_, err := sql.Resolve(step.Filter, t.schema)
		t.read(step.Filter)
		return err
	}
	items, err := sql.Expand(step.Select, t.schema)
	if err != nil {
		return err
	}
	fields, copies := make([]arrow.Field, len(items)), map[string][]string{}
	for i, item := range items {
		fields[i].Name = item.Name
		if fields[i].Type, err = sql.Resolve(item.Expr, t.schema); err != nil {
			return err
		}
		if path := t.origin(sql.Path(item.Expr)); path != nil {
			copies[item.Name] = path
		} else {
			t.read(item.Expr)
		}
	}
	t.schema, t.Copies = arrow.NewSchema(fields, nil), copies
	return nil
}

// origin returns the input's name for path, or nil if it was computed.
func (t *tracer) origin(path []string) []string {
	if path == nil || t.Copies[path[0]] == nil {
		return nil
	}
	return slices.Concat(t.Copies[path[0]], path[1:])
}

func (t *tracer) read(e sql.Expr) {
	for _, path := range sql.Reads(e) {
		path = t.origin(path)
		if key := fmt.Sprintf("%q", path); path != nil && !t.seen[key] {
			t.seen[key] = true
			t.Reads = append(t.Reads, path)
		}
	}
}
