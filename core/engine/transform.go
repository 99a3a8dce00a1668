package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// stamped numbers a batch's rows, or its event.
func stamped(b sdk.Batch, first int64) operator.Input {
	return operator.Input{Batch: b, Seq: first, Now: time.Now().UnixMicro()}
}

// passRows runs a batch through its dataset's operators to the sink. Where they
// would change nothing, its body is not even decoded.
func (t *task) passRows(ctx context.Context, b host.SourceBatch, o order, counts *checkpoint.Counts) error {
	route, err := t.route(ctx, b.Rows)
	if err != nil {
		return err
	}
	if recipe := t.datasets[b.Dataset].recipe; !recipe.Changes && recipe.Keyed == nil {
		if err := accepts(sdk.Plan{}, b.Kinds); err != nil || len(b.Absent) > 0 {
			return t.misbehaved(errors.New("it sent changes that its plan does not list"))
		}
	}
	if route.Chain.Identity() && !route.Nowhere && !t.trail.Active() {
		return t.write(b.Rows, route.Target.Schema, counts)
	}
	in, err := b.Batch()
	if err != nil {
		return t.misbehaved(err)
	}
	result, err := route.Chain.Run(stamped(in, o.row(0)))
	if err != nil {
		return sdk.Fatalf("dataset %s: %w", b.Dataset, err)
	}
	counts.Filtered = int64(result.Filtered)
	if route.Nowhere {
		result = failAll(result)
	}
	if err := t.rejectRows(b, in, o, result.Failed, route.Target.Misfit); err != nil {
		return err
	}
	if err := t.mark(b.Dataset, route.Chain, result, o); err != nil {
		return err
	}
	rows := b.Rows
	if !result.Same {
		if rows, err = host.EncodeRows(result.Batch); err != nil {
			return err
		}
	}
	return t.write(rows, route.Target.Schema, counts)
}

// passEvent gives a keyed sink the event. One that appends gets a row for a
// truncation, and of a reload only its rows.
func (t *task) passEvent(b host.Rows, counts *checkpoint.Counts) error {
	s := t.datasets[b.Dataset]
	if s == nil || !s.recipe.Changes {
		return t.misbehaved(fmt.Errorf("it sent a %s of %s before a proposal, or without changes in its plan", b.Event, b.Dataset))
	}
	if b.Event == sdk.ReloadBegin {
		t.statuses.reloading(b.Dataset)
	}
	event, target := sdk.Batch{Dataset: b.Dataset, Event: b.Event, EventTime: b.EventTime}, s.owner.Target().Schema
	if s.recipe.Keyed == nil {
		if b.Event != sdk.Truncate {
			return nil
		}
		row, err := operator.TruncateRow(stamped(event, t.seq), target)
		t.seq++
		if err != nil {
			return sdk.Fatalf("cannot append the truncation of %s: %w", b.Dataset, err)
		}
		event = sdk.Batch{Dataset: b.Dataset, Record: row}
	}
	rows, err := host.EncodeRows(event)
	if err != nil {
		return err
	}
	return t.write(rows, target, counts)
}

var errNoColumns = errors.New("the target does not exist yet, and the record has no value to make a column from; declare a column in the source's schema")

// failAll turns a result's good rows into failed ones.
func failAll(r operator.Result) operator.Result {
	for i := range int(r.Record.NumRows()) {
		r.Failed = append(r.Failed, operator.RowError{Row: inputRow(r, i), Reason: sdk.ReasonSchemaMismatch, Err: errNoColumns})
	}
	return operator.Result{Failed: r.Failed}
}
