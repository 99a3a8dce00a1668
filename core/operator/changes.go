package operator

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/core/sql/vector"
	"github.com/runnelhq/runnel/sdk"
)

// changes is what a chain knows if its rows have kinds.
type changes struct {
	Recipe
	keys []string
}

// expression is a program for rows that may lack cells, and may read the stamps.
type expression struct {
	*sql.Program
	in *arrow.Schema
	// reads are the columns of in that it needs, and copies is the one that it is, or -1.
	reads  []int
	copies int
	stamps []arrow.Field
}

func (c *Chain) expression(e sql.Expr, compile func(sql.Expr, *arrow.Schema) (*sql.Program, error)) (*expression, error) {
	x := &expression{in: c.out, copies: -1}
	for _, path := range sql.Reads(e) {
		if at := c.out.FieldIndices(path[0]); len(at) > 0 {
			x.reads = append(x.reads, at[0])
		} else if stamp, ok := stamps.FieldsByName(path[0]); ok && c.changes != nil && c.changes.Changes {
			x.stamps = append(x.stamps, stamp[0])
		}
	}
	if len(sql.Path(e)) == 1 && len(x.reads) == 1 {
		x.copies = x.reads[0]
	}
	in := c.out
	if len(x.stamps) > 0 {
		in = arrow.NewSchema(slices.Concat(in.Fields(), x.stamps), nil)
	}
	var err error
	if x.Program, err = compile(e, in); err == nil {
		c.fallible = c.fallible || x.Fallible()
	}
	return x, err
}

// over prepares a run over the fresh rows, and over those of the old ones that have
// its cells. A fresh row that lacks one, or on which it fails, is rejected. An old
// one only joins unknown: a delete must get through.
func (x *expression) over(f *frame, old vector.Bits) (b *sql.Batch, unknown vector.Bits) {
	lacking := f.lacking(x.reads)
	for row := range f.fresh().And(lacking).Rows() {
		column := x.reads[slices.IndexFunc(x.reads, func(i int) bool { return f.absent[i] != nil && f.absent[i].Has(row) })]
		f.fail(row, notSent(x.in.Field(column).Name))
	}
	judged := f.fresh().Or(old.And(f.Live).AndNot(lacking))
	unknown = f.Live.AndNot(judged)
	b = &sql.Batch{Columns: slices.Clip(f.Columns), Len: f.Len, Live: judged, Fail: func(row int, err error) {
		if f.old.Has(row) {
			unknown.Set(row)
		} else {
			f.fail(row, err)
		}
	}}
	for _, stamp := range x.stamps {
		b.Columns = append(b.Columns, f.stamp(stamp.Name))
	}
	return b, unknown
}

func notSent(column string) error {
	return fmt.Errorf("the source did not send column %q, which this change left as it was, and the flow needs its value: "+
		"have the source log whole rows (in PostgreSQL, REPLICA IDENTITY FULL), then resnapshot the table", column)
}

// filterChanges keeps the target equal to the filtered source. A condition on the
// stamps is about the changes themselves, and only drops them.
func (c *Chain) filterChanges(x *expression) func(*frame) error {
	literal, appends := len(x.stamps) > 0, c.changes.Keyed == nil
	return func(f *frame) error {
		// To a keyed target a needless delete is nothing; to a log it is a row.
		old := vector.NoRows(f.Len)
		if literal || appends {
			old = f.old.AndNot(f.left)
		}
		b, unknown := x.over(f, old)
		if err := x.Filter(b); err != nil {
			return err
		}
		out := f.Live.AndNot(b.Live).AndNot(unknown)
		for row := range out.Rows() {
			switch kind, pair := f.kinds[row], f.paired(row); {
			case kind == sdk.UpdateBefore:
				if !literal {
					f.Live.Clear(row)
				}
				if !literal && !out.Has(row+1) {
					f.setKind(row, sdk.Delete) // so that the next row is no longer its half
					f.setKind(row+1, sdk.Insert)
				}
			case kind == sdk.UpdateAfter && !literal && (!pair || f.Live.Has(row-1)):
				f.leave(row)
			default:
				if pair {
					f.Live.Clear(row - 1)
				}
				f.Live.Clear(row)
				f.filtered++
			}
		}
		return nil
	}
}

// selectChanges leaves absent what it cannot compute for an old row.
func selectChanges(items []*expression) func(*frame) error {
	return func(f *frame) error {
		columns, absent := make([]arrow.Array, len(items)), make([]vector.Bits, len(items))
		for i, x := range items {
			if x.copies >= 0 {
				columns[i], absent[i] = f.Columns[x.copies], f.absent[x.copies]
				continue
			}
			b, unknown := x.over(f, f.old)
			column, err := x.Eval(b)
			if err != nil {
				return err
			}
			columns[i] = column
			if unknown.Count() > 0 {
				columns[i], absent[i] = vector.Blank(column, unknown), unknown
			}
		}
		f.Columns, f.absent, f.rewritten = columns, absent, true
		return nil
	}
}

// addDrop leaves out a column, if it is there.
func (c *Chain) addDrop(name string) {
	at := c.out.FieldIndices(name)
	if len(at) == 0 {
		return
	}
	i := at[0]
	c.setFields(slices.Delete(c.out.Fields(), i, i+1))
	c.stages = append(c.stages, stage{run: func(f *frame) error {
		f.Columns, f.absent, f.rewritten = slices.Delete(f.Columns, i, i+1), slices.Delete(f.absent, i, i+1), true
		return nil
	}})
}

// addKeyCheck rejects the rows that a keyed target could not place.
func (c *Chain) addKeyCheck() {
	for _, name := range c.changes.keys {
		i := c.out.FieldIndices(name)[0]
		c.fallible = c.fallible || c.out.Field(i).Nullable
		c.stages = append(c.stages, stage{ReasonSchemaMismatch, func(f *frame) error {
			for row := range f.Live.And(f.lacking([]int{i})).Rows() {
				f.fail(row, fmt.Errorf("the source did not send the key column %q with this change: "+
					"key the target on the source's key, or have the source log whole rows (in PostgreSQL, REPLICA IDENTITY FULL)", name))
			}
			for row := range f.Live.AndNot(vector.Validity(f.Columns[i])).Rows() {
				f.fail(row, fmt.Errorf("the key column %q is null or missing, so the row has no place in the target", name))
			}
			return nil
		}})
	}
}

// fitChanges asks nothing of the cells that a keyed target will not read.
func (c *Chain) fitChanges(plan *fieldsPlan) func(*frame) error {
	keys := c.changes.keys
	return func(f *frame) (err error) {
		if plan.missing != nil {
			for row := range f.fresh().Rows() {
				f.fail(row, plan.missing)
			}
		}
		columns, absent := make([]arrow.Array, len(plan.fitters)), make([]vector.Bits, len(plan.fitters))
		for i, fitter := range plan.fitters {
			source := plan.sources[i]
			rows := f.Live.AndNot(f.lacking([]int{source}))
			if !slices.Contains(keys, fitter.field.Name) {
				rows = rows.AndNot(f.old)
			}
			if columns[i], err = fitter.apply(f.Columns[source], vector.Scope{Rows: rows, Fail: f.fail}); err != nil {
				return err
			}
			absent[i] = f.absent[source]
		}
		f.Columns, f.absent, f.rewritten = columns, absent, f.rewritten || plan.changes
		return nil
	}
}
