package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/runnelhq/runnel/core/dataset"
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// Target is a sink that is only read.
type Target interface {
	sdk.Scanner
	Target(ctx context.Context, d sdk.Dataset) (sdk.Target, error)
}

// way makes of a source's rows what the flow would, for the target as it is.
type way struct {
	owner  *dataset.Owner
	target sdk.Target
	schema *arrow.Schema
	chain  *operator.Chain
}

func newWay(ctx context.Context, recipe operator.Recipe, sink Target) (*way, error) {
	target, err := sink.Target(ctx, recipe.Dataset)
	return &way{owner: dataset.New(recipe, nil, true), target: target}, err
}

func (w *way) propose(s *arrow.Schema) (sdk.Layout, error) {
	w.schema = nil
	if _, err := w.owner.Propose(s, w.target); err != nil {
		return sdk.Layout{}, err
	}
	return w.owner.Accept(w.target)
}

var errSeen = errors.New("the schema has been seen")

// layOut returns the schema in which the flow gets a dataset's rows. The columns that
// it ignores must not be read, since their values could make a row unreadable.
func (w *way) layOut(ctx context.Context, d sdk.Dataset, source sdk.Scanner) (*arrow.Schema, error) {
	var all *arrow.Schema
	err := source.Scan(ctx, sdk.ScanRequest{Dataset: d, AllColumns: true, Limit: 1}, func(rec arrow.RecordBatch) error {
		all = rec.Schema()
		return errSeen
	})
	if all == nil {
		return nil, cmp.Or(err, sdk.Fatalf("the source's scan gave no schema"))
	}
	layout, err := w.propose(all)
	if err != nil {
		return nil, err
	}
	return layout.BatchSchema(), nil
}

// laidOut puts a record's columns in the layout's order, with nulls for those that it ignores.
func laidOut(rec arrow.RecordBatch, layout *arrow.Schema) (arrow.RecordBatch, error) {
	columns := make([]arrow.Array, layout.NumFields())
	for i, f := range layout.Fields() {
		at := rec.Schema().FieldIndices(f.Name)
		switch {
		case f.Type.ID() == arrow.NULL:
			columns[i] = array.NewNull(int(rec.NumRows()))
		case len(at) > 0 && arrow.TypeEqual(rec.Column(at[0]).DataType(), f.Type):
			columns[i] = rec.Column(at[0])
		default:
			return nil, fmt.Errorf("column %q changed while it was read; try again", f.Name)
		}
	}
	return array.NewRecordBatch(layout, columns, rec.NumRows()), nil
}

func (w *way) run(b sdk.Batch) (operator.Result, error) {
	if s := b.Record.Schema(); !s.Equal(w.schema) {
		route, err := w.owner.Route(s)
		if err != nil {
			return operator.Result{}, err
		}
		w.schema, w.chain = s, route.Chain
	}
	return w.chain.Run(operator.Input{Batch: b})
}

// Read gathers both sides of one dataset.
func (c *Comparison) Read(ctx context.Context, t *Table, recipe operator.Recipe, source sdk.Scanner, sink Target) error {
	w, err := newWay(ctx, recipe, sink)
	if err != nil {
		return err
	} else if w.target.Schema == nil {
		c.Skip(t, "its target does not exist; run the flow to fill it")
		return nil
	}
	layout, err := w.layOut(ctx, t.Dataset, source)
	if err != nil {
		return err
	}
	unfit := func(cause string) { t.Unfit, t.UnfitError = t.Unfit+1, cmp.Or(t.UnfitError, cause) }
	scan := sdk.ScanRequest{Dataset: t.Dataset, Unreadable: func(r sdk.Reject) error {
		unfit(r.Error)
		return nil
	}}
	for _, f := range sdk.Typed(layout).Fields() {
		scan.Columns = append(scan.Columns, f.Name)
	}
	err = source.Scan(ctx, scan, func(rec arrow.RecordBatch) error {
		rec, err := laidOut(rec, layout)
		if err != nil {
			return err
		}
		result, err := w.run(sdk.Batch{Record: rec, Kinds: slices.Repeat([]sdk.RowKind{sdk.Snapshot}, int(rec.NumRows()))})
		if err != nil {
			return err
		}
		for _, failed := range result.Failed {
			unfit(failed.Err.Error())
		}
		if t.columns == nil {
			t.columns = w.chain.Compared()
		}
		return c.add(t, inSource, result.Record, result.Kinds)
	})
	if err != nil {
		return err
	}
	wanted := slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.key, t.columns))))
	return sink.Scan(ctx, sdk.ScanRequest{Dataset: t.Dataset, Columns: wanted, Live: true}, func(rec arrow.RecordBatch) error {
		return c.add(t, inTarget, rec, nil)
	})
}

// Pending returns the output for a source that peeks at what a stopped flow has yet to read.
func (c *Comparison) Pending(recipe func(sdk.Dataset) operator.Recipe, sink Target) host.Output {
	return &pending{Comparison: c, recipe: recipe, sink: sink, ways: map[sdk.Dataset]*way{}}
}

type pending struct {
	*Comparison
	recipe func(sdk.Dataset) operator.Recipe
	sink   Target
	ways   map[sdk.Dataset]*way
}

func (p *pending) Propose(ctx context.Context, d sdk.Dataset, s *arrow.Schema) (sdk.Layout, error) {
	delete(p.ways, d)
	t := p.table(d)
	if t == nil || t.Skipped != "" {
		return sdk.Layout{Schema: s}, nil
	}
	w, err := newWay(ctx, p.recipe(d), p.sink)
	if err != nil {
		return sdk.Layout{}, err
	}
	layout, err := w.propose(s)
	if err != nil {
		p.Skip(t, err.Error())
		return sdk.Layout{Schema: s}, nil
	}
	p.ways[d] = w
	return layout, nil
}

func (p *pending) Emit(_ context.Context, rows host.SourceBatch) error {
	for _, status := range rows.Statuses {
		if t := p.table(status.Dataset); t != nil && status.State == sdk.Parked {
			p.Skip(t, status.Message)
		}
	}
	w := p.ways[rows.Dataset]
	if w == nil {
		return nil
	}
	b, err := rows.Batch()
	if err == nil && b.Record != nil {
		var result operator.Result
		result, err = w.run(b)
		b = result.Batch
	}
	if err == nil {
		p.Changed(b)
	}
	return err
}
