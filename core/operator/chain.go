// Package operator runs a flow's row-by-row steps on Arrow batches: filters,
// select lists, and the last stage that fits rows to what a sink accepts. A row
// that fails is reported and left out; the rest of its batch goes on. A [Recipe]
// runs the same steps over changes.
package operator

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/core/sql/vector"
	"github.com/runnelhq/runnel/sdk"
)

// Step is one operation: either Filter or Select is set.
type Step struct {
	Filter sql.Expr
	Select []sql.SelectItem
}

func (s Step) check() error {
	if (s.Filter == nil) == (len(s.Select) == 0) {
		return errors.New("a step needs either a filter or a select list")
	}
	return nil
}

// StepError says which step, counted from 0, is at fault.
type StepError struct {
	Step int
	Err  error
}

// Error names the step as people count, from 1.
func (e *StepError) Error() string { return fmt.Sprintf("operation %d: %v", e.Step+1, e.Err) }

// Unwrap returns the cause, which for a fault in SQL is a *sql.Error.
func (e *StepError) Unwrap() error { return e.Err }

// The reasons for which a row fails.
const (
	ReasonExpression     = "expression"
	ReasonSchemaMismatch = "schema_mismatch"
)

// RowError is the first failure of one row.
type RowError struct {
	Row    int // in the input
	Reason string
	Err    error
}

// Result is what became of a batch.
type Result struct {
	sdk.Batch
	Rows   []int32    // the input row of each output row; nil when all rows passed
	Failed []RowError // in the order of their rows
	// Filtered counts the rows, or the changes, that filters dropped.
	Filtered int
	// Same says that the batch is as it came.
	Same bool
}

// Chain is a list of steps compiled for one input schema. It never changes.
type Chain struct {
	in, out  *arrow.Schema
	stages   []stage // only those that do something
	fallible bool
	changes  *changes // nil if all rows are inserts for a target that appends
	stamped  []string // the columns of out that are made of stamps
}

// A stage takes rows out of the batch's live set, replaces its columns, or both.
type stage struct {
	reason string // for the rows that it fails
	run    func(f *frame) error
}

// Compile checks steps against the schema in. Its errors are *StepError.
func Compile(steps []Step, in *arrow.Schema) (*Chain, error) {
	c := &Chain{in: in, out: in}
	if err := c.addAll(steps); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Chain) addAll(steps []Step) error {
	for i, step := range steps {
		err := step.check()
		if err == nil && step.Filter != nil {
			err = c.addFilter(step.Filter)
		} else if err == nil {
			err = c.addSelect(step.Select)
		}
		if err != nil {
			return &StepError{Step: i, Err: err}
		}
	}
	return nil
}

func (c *Chain) addFilter(e sql.Expr) error {
	x, err := c.expression(e, sql.CompileCondition)
	if err != nil {
		return err
	}
	run := func(f *frame) error { return x.Filter(&f.Batch) }
	if c.changes != nil {
		run = c.filterChanges(x)
	}
	c.stages = append(c.stages, stage{ReasonExpression, run})
	return nil
}

func (c *Chain) addSelect(items []sql.SelectItem) error {
	items, err := sql.Expand(items, c.out)
	if err != nil {
		return err
	}
	programs, fields := make([]*expression, len(items)), make([]arrow.Field, len(items))
	unchanged := len(items) == c.out.NumFields()
	var stamped []string
	for i, item := range items {
		if programs[i], err = c.expression(item.Expr, sql.Compile); err != nil {
			return err
		}
		if len(programs[i].stamps) > 0 || slices.ContainsFunc(programs[i].reads, func(at int) bool { return slices.Contains(c.stamped, c.out.Field(at).Name) }) {
			stamped = append(stamped, item.Name)
		}
		fields[i] = programs[i].Field(item.Name)
		// What cannot be computed for a delete is null there.
		fields[i].Nullable = fields[i].Nullable || c.changes != nil && programs[i].copies < 0
		unchanged = unchanged && programs[i].copies == i && item.Name == c.out.Field(i).Name
	}
	if unchanged {
		return nil
	}
	c.setFields(fields)
	c.stamped = stamped
	run := func(f *frame) (err error) {
		columns := make([]arrow.Array, len(programs))
		for i, p := range programs {
			if columns[i], err = p.Eval(&f.Batch); err != nil {
				return err
			}
		}
		f.Columns = columns
		return nil
	}
	if c.changes != nil {
		run = selectChanges(programs)
	}
	c.stages = append(c.stages, stage{ReasonExpression, run})
	return nil
}

func (c *Chain) setFields(fields []arrow.Field) {
	metadata := c.out.Metadata()
	c.out = arrow.NewSchema(fields, &metadata)
}

// Schema returns the schema of the records that Apply gives.
func (c *Chain) Schema() *arrow.Schema { return c.out }

// Identity reports whether Apply would return its input untouched and fail no
// row, so that a caller need not decode the input at all.
func (c *Chain) Identity() bool { return len(c.stages) == 0 }

// Fallible reports whether some row could fail.
func (c *Chain) Fallible() bool { return c.fallible }

// Keys returns the columns that make the key of a keyed target.
func (c *Chain) Keys() []string {
	if !c.keyed() {
		return nil
	}
	return c.changes.keys
}

// Compared names the columns that a row alone decides, which leaves out those made of stamps.
func (c *Chain) Compared() (names []string) {
	for _, f := range c.out.Fields() {
		if !slices.Contains(c.stamped, f.Name) {
			names = append(names, f.Name)
		}
	}
	return names
}

func (c *Chain) keyed() bool { return c.changes != nil && c.changes.Keyed != nil }

// Apply is Run for rows that are all inserts.
func (c *Chain) Apply(rec arrow.RecordBatch) (Result, error) {
	return c.Run(Input{Batch: sdk.Batch{Record: rec}})
}

// Run runs the chain on a batch, whose columns must have the types that it was
// compiled for. It is safe for concurrent use. The result may share memory with
// the batch's record, and stays valid after that is released.
func (c *Chain) Run(in Input) (Result, error) {
	rec := in.Record
	if err := c.checkInput(rec.Schema()); err != nil {
		return Result{}, err
	}
	result := Result{Batch: in.Batch}
	if c.Identity() {
		rec.Retain()
		result.Same = true
		return result, nil
	}
	n := int(rec.NumRows())
	f := &frame{Batch: sql.Batch{Columns: make([]arrow.Array, rec.NumCols()), Len: n, Live: vector.AllRows(n)}, in: in}
	for i, column := range rec.Columns() {
		if f.Columns[i] = column; column.Len() > n {
			f.Columns[i] = array.NewSlice(column, 0, int64(n))
		}
	}
	if c.changes != nil {
		f.startChanges()
	}
	for _, s := range c.stages {
		f.Fail = func(row int, err error) {
			result.Failed = append(result.Failed, RowError{Row: row, Reason: s.reason, Err: err})
		}
		if err := s.run(f); err != nil {
			return Result{}, err
		}
	}
	slices.SortFunc(result.Failed, func(a, b RowError) int { return a.Row - b.Row })

	// Rows are copied once, here, and only in the columns that are left.
	live := f.Live.Count()
	if live < n {
		result.Rows = f.Live.Indexes()
		for i, column := range f.Columns {
			f.Columns[i] = vector.Take(column, result.Rows)
		}
	}
	result.Record, result.Absent, result.Filtered = newRecord(c.out, f.Columns, live), nil, n-live-len(result.Failed)
	if c.changes == nil {
		result.Kinds, result.Times = nil, nil
		return result, nil
	}
	f.changesInto(&result, c.out)
	result.Filtered, result.Same = f.filtered, live == n && !f.rewritten
	return result, nil
}

func newRecord(s *arrow.Schema, columns []arrow.Array, rows int) arrow.RecordBatch {
	return array.NewRecordBatch(s, columns, int64(rows))
}

func (c *Chain) checkInput(got *arrow.Schema) error {
	if got.NumFields() != c.in.NumFields() {
		return fmt.Errorf("the batch has %d columns, but its schema has %d", got.NumFields(), c.in.NumFields())
	}
	for i := range got.NumFields() {
		have, want := got.Field(i), c.in.Field(i)
		if have.Name != want.Name || !arrow.TypeEqual(have.Type, want.Type) {
			return fmt.Errorf("the batch has column %q of type %s where its schema has %q of type %s",
				have.Name, have.Type, want.Name, want.Type)
		}
		if !c.Identity() && !vector.Movable(have.Type) {
			return fmt.Errorf("column %q is of type %s, which operations do not support yet", have.Name, have.Type)
		}
	}
	return nil
}
