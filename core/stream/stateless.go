package stream

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/runnelhq/runnel/core/plan"
	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/core/sql/vector"
	"github.com/runnelhq/runnel/sdk"
)

// step is a node that keeps nothing, as it reads one of its inputs. It is safe for concurrent use.
type step struct {
	g    *Graph
	n    *plan.Node
	in   plan.Columns
	next stage
}

// stateless returns the stage for one input of a node. firstLane is the number of lanes of the inputs before it.
func (g *Graph) stateless(n *plan.Node, input, firstLane int, next stage) stage {
	s := step{g, n, n.Inputs[input].Columns, next}
	var run stage
	switch op := n.Op.(type) {
	case *plan.Filter:
		run = s.filter(op)
	case *plan.Project:
		run = s.project(op)
	case *plan.Unnest:
		run = func(b batch) error { return s.unnest(op, b) }
	case *plan.Windows:
		run = func(b batch) error { return s.windows(op.Window, b) }
	case *plan.Limit:
		run = s.limit(op)
	case *plan.Envelope:
		run = func(b batch) error { return next(envelope(n, b)) }
	case *plan.Clock:
		run = func(b batch) error {
			now := slices.Repeat([]int64{floorMs(g.Now().UnixMicro())}, b.rows)
			return next(s.with(b, nil, map[string]arrow.Array{op.Column: s.numbers(op.Column, now, nil)}))
		}
	case *plan.Sink:
		return s.sink(op)
	default:
		run = func(b batch) error { return next(s.with(b, nil, nil)) }
	}
	return func(b batch) error {
		if b.lane, b.absent = b.lane+firstLane, nil; b.rows == 0 {
			return next(b)
		}
		return run(b)
	}
}

// with returns the node's columns: those that it has made, and some rows of the others. rows is nil for all.
func (s step) with(b batch, rows []int32, made map[string]arrow.Array) batch {
	out := b
	if out.columns = make([]arrow.Array, len(s.n.Columns)); rows != nil {
		out.rows, out.kinds, out.marks, out.verbatim = len(rows), b.kindsOf(rows), vector.Pick(b.marks, rows), b.verbatim.pick(rows)
	}
	for i, c := range s.n.Columns {
		if out.columns[i] = made[c.ID]; out.columns[i] != nil {
			continue
		} else if out.columns[i] = b.columns[s.in.Index(c.ID)]; rows != nil {
			out.columns[i] = vector.Take(out.columns[i], rows)
		}
	}
	return out
}

// numbers makes one of the node's columns, if it is needed. valid is nil for all.
func (s step) numbers(id string, values []int64, valid vector.Bits) arrow.Array {
	at := s.n.Columns.Index(id)
	if at < 0 {
		return nil
	} else if valid == nil {
		valid = vector.AllRows(len(values))
	}
	column, _ := vector.New(s.n.Columns[at].Type, values, valid).Array() // only text can be too large
	return column
}

func (s step) reject(b batch, row int, reason string, cause error) sdk.Reject {
	return b.verbatim.into(rejectOf(s.n, s.in, b.columns, row, reason, cause), row)
}

// evaluate runs programs over a batch, and rejects the rows that they fail. It returns the rows that are left, or nil for all.
func (s step) evaluate(b batch, run func(*sql.Batch) error) ([]int32, error) {
	var rejects []sdk.Reject
	rows := &sql.Batch{Columns: b.columns, Len: b.rows, Live: vector.AllRows(b.rows), Fail: func(row int, err error) {
		// Its insert was rejected, and is the one to show.
		if b.kinds == nil || !retracts(b.kinds[row]) {
			rejects = append(rejects, s.reject(b, row, sdk.ReasonExpression, err))
		}
	}}
	if err := run(rows); err != nil {
		return nil, sdk.Fatalf("node %s: %w", s.n.Owner, err)
	}
	live := rows.Live.Count()
	if live == b.rows {
		return nil, nil
	}
	return rows.Live.Indexes(), s.g.Host.Drop(s.n.Owner, rejects, b.rows-live-len(rejects))
}

func (s step) filter(op *plan.Filter) stage {
	program, err := sql.CompileCondition(op.Condition, s.in.Schema())
	if err != nil {
		panic(err)
	}
	return func(b batch) error {
		rows, err := s.evaluate(b, program.Filter)
		if err != nil {
			return err
		}
		return s.next(s.with(b, rows, nil))
	}
}

func (s step) project(op *plan.Project) stage {
	// A column is computed by a program, or else copied from a place.
	programs, places := make([]*sql.Program, len(s.n.Columns)), make([]int, len(s.n.Columns))
	for i, c := range s.n.Columns {
		if path := sql.Path(op.Exprs[c.ID]); len(path) == 1 {
			places[i] = s.in.Index(path[0])
		} else {
			programs[i] = compile(op.Exprs[c.ID], s.in)
		}
	}
	return func(b batch) error {
		columns := make([]arrow.Array, len(programs))
		rows, err := s.evaluate(b, func(all *sql.Batch) (err error) {
			for i := 0; i < len(programs) && err == nil; i++ {
				if programs[i] == nil {
					columns[i] = b.columns[places[i]]
				} else {
					columns[i], err = programs[i].Eval(all)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
		b.columns = columns
		return s.next(b.take(rows))
	}
}

// take returns some rows, or all for nil.
func (b batch) take(rows []int32) batch {
	if rows == nil {
		return b
	}
	b.rows, b.kinds, b.marks, b.columns = len(rows), b.kindsOf(rows), vector.Pick(b.marks, rows), slices.Clone(b.columns)
	b.verbatim = b.verbatim.pick(rows)
	for i, column := range b.columns {
		b.columns[i] = vector.Take(column, rows)
	}
	return b
}

// kindsOf makes a delete of an old row that loses its new one, or it would pass for half of the next update.
func (b batch) kindsOf(rows []int32) []sdk.RowKind {
	kinds := vector.Pick(b.kinds, rows)
	for i, kind := range kinds {
		if kind == sdk.UpdateBefore && (i+1 == len(rows) || rows[i+1] != rows[i]+1) {
			kinds[i] = sdk.Delete
		}
	}
	return kinds
}

func (s step) sink(op *plan.Sink) stage {
	schema := sdk.MarkKeys(s.n.Columns.Named(), op.Keys)
	return func(b batch) error {
		if b.rows == 0 {
			return nil
		}
		b, err := s.required(s.with(b, nil, nil))
		if err != nil || b.rows == 0 {
			return err
		}
		kinds := slices.Clone(b.kinds)
		for i, kind := range kinds {
			// A sink takes an old row only together with the new one.
			if kind == sdk.UpdateBefore && (i+1 == len(kinds) || kinds[i+1] != sdk.UpdateAfter) {
				kinds[i] = sdk.Delete
			}
		}
		return s.g.Host.Write(op.ID, sdk.Batch{Record: array.NewRecordBatch(schema, b.columns, int64(b.rows)), Kinds: kinds})
	}
}

// required rejects the rows that lack a value which the sink's table declares NOT NULL.
func (s step) required(b batch) (batch, error) {
	s.in = s.n.Columns
	good := vector.AllRows(b.rows)
	var rejects []sdk.Reject
	for i, c := range s.in {
		if !c.NotNull {
			continue
		}
		for row := range good.AndNot(vector.Validity(b.columns[i])).Rows() {
			if good.Clear(row); b.kinds == nil || !retracts(b.kinds[row]) {
				rejects = append(rejects, s.reject(b, row, sdk.ReasonSchemaMismatch, fmt.Errorf("column %q is NOT NULL, and has no value", c.Name)))
			}
		}
	}
	if good.Count() == b.rows {
		return b, nil
	}
	return b.take(good.Indexes()), s.g.Host.Drop(s.n.Owner, rejects, 0)
}
