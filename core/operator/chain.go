// Package operator runs a flow's row-by-row steps on Arrow batches: filters,
// select lists, and the last stage that fits rows to what a sink accepts. A row
// that fails is reported and left out; the rest of its batch goes on.
package operator

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/core/sql/vector"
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
	Record arrow.RecordBatch
	Rows   []int32    // the input row of each output row; nil when all rows passed
	Failed []RowError // in the order of their rows
}

// Chain is a list of steps compiled for one input schema. It never changes.
type Chain struct {
	in, out  *arrow.Schema
	stages   []stage // only those that do something
	fallible bool
}

// A stage takes rows out of the batch's live set, replaces its columns, or both.
type stage struct {
	reason string // for the rows that it fails
	run    func(b *sql.Batch) error
}

// Compile checks steps against the schema in. Its errors are *StepError.
func Compile(steps []Step, in *arrow.Schema) (*Chain, error) {
	c := &Chain{in: in, out: in}
	for i, step := range steps {
		if err := c.add(step); err != nil {
			return nil, &StepError{Step: i, Err: err}
		}
	}
	return c, nil
}

func (c *Chain) add(step Step) error {
	if err := step.check(); err != nil {
		return err
	}
	if step.Filter == nil {
		return c.addSelect(step.Select)
	}
	p, err := sql.CompileCondition(step.Filter, c.out)
	if err != nil {
		return err
	}
	c.stages = append(c.stages, stage{ReasonExpression, p.Filter})
	c.fallible = c.fallible || p.Fallible()
	return nil
}

func (c *Chain) addSelect(items []sql.SelectItem) error {
	items, err := sql.Expand(items, c.out)
	if err != nil {
		return err
	}
	programs, fields := make([]*sql.Program, len(items)), make([]arrow.Field, len(items))
	unchanged := len(items) == c.out.NumFields()
	for i, item := range items {
		if programs[i], err = sql.Compile(item.Expr, c.out); err != nil {
			return err
		}
		fields[i] = programs[i].Field(item.Name)
		c.fallible = c.fallible || programs[i].Fallible()
		unchanged = unchanged && item.Name == c.out.Field(i).Name && slices.Equal(sql.Path(item.Expr), []string{item.Name})
	}
	if unchanged {
		return nil
	}
	c.setFields(fields)
	c.stages = append(c.stages, stage{ReasonExpression, func(b *sql.Batch) (err error) {
		columns := make([]arrow.Array, len(programs))
		for i, p := range programs {
			if columns[i], err = p.Eval(b); err != nil {
				return err
			}
		}
		b.Columns = columns
		return nil
	}})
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

// Apply runs the chain on rec, whose columns must have the types that it was
// compiled for. It is safe for concurrent use. The result may share memory with
// rec, and stays valid after rec is released.
func (c *Chain) Apply(rec arrow.RecordBatch) (Result, error) {
	if err := c.checkInput(rec.Schema()); err != nil {
		return Result{}, err
	}
	if c.Identity() {
		rec.Retain()
		return Result{Record: rec}, nil
	}
	var result Result
	n := int(rec.NumRows())
	b := &sql.Batch{Columns: make([]arrow.Array, rec.NumCols()), Len: n, Live: vector.AllRows(n)}
	for i, column := range rec.Columns() {
		if b.Columns[i] = column; column.Len() > n {
			b.Columns[i] = array.NewSlice(column, 0, int64(n))
		}
	}
	for _, s := range c.stages {
		b.Fail = func(row int, err error) {
			result.Failed = append(result.Failed, RowError{Row: row, Reason: s.reason, Err: err})
		}
		if err := s.run(b); err != nil {
			return Result{}, err
		}
	}
	slices.SortFunc(result.Failed, func(a, b RowError) int { return a.Row - b.Row })

	// Rows are copied once, here, and only in the columns that are left.
	if b.Live.Count() < n {
		result.Rows = b.Live.Indexes()
		n = len(result.Rows)
		for i, column := range b.Columns {
			b.Columns[i] = vector.Take(column, result.Rows)
		}
	}
	result.Record = array.NewRecordBatch(c.out, b.Columns, int64(n))
	return result, nil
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
