package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
	"github.com/runnelhq/runnel/sdk/host"
)

// stamped numbers a batch's rows, or its event.
func (t *task) stamped(b sdk.Batch, rows int64) operator.Input {
	in := operator.Input{Batch: b, Seq: t.seq, Now: time.Now().UnixMicro()}
	t.seq += rows
	return in
}

// passRows runs a batch through its dataset's operators to the sink. Where they
// would change nothing, its body is not even decoded.
func (t *task) passRows(ctx context.Context, b host.SourceBatch, counts *checkpoint.Counts) error {
	route, err := t.route(ctx, b.Rows)
	if err != nil {
		return err
	}
	if recipe := t.datasets[b.Dataset].recipe; !recipe.Changes && recipe.Keyed == nil {
		if err := accepts(sdk.Plan{}, b.Kinds); err != nil || len(b.Absent) > 0 {
			return t.misbehaved(errors.New("it sent changes that its plan does not list"))
		}
	}
	if route.Chain.Identity() && !route.Nowhere {
		return t.write(b.Rows, route.Target.Schema, counts)
	}
	in, err := b.Batch()
	if err != nil {
		return t.misbehaved(err)
	}
	result, err := route.Chain.Run(t.stamped(in, b.Count))
	if err != nil {
		return sdk.Fatalf("dataset %s: %w", b.Dataset, err)
	}
	counts.Filtered = int64(result.Filtered)
	if route.Nowhere {
		result = failAll(result)
	}
	if err := t.rejectRows(b, in.Record, result.Failed, route.Target.Misfit); err != nil {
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
		row, err := operator.TruncateRow(t.stamped(event, 1), target)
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
		row := i
		if r.Rows != nil {
			row = int(r.Rows[i])
		}
		r.Failed = append(r.Failed, operator.RowError{Row: row, Reason: sdk.ReasonSchemaMismatch, Err: errNoColumns})
	}
	return operator.Result{Failed: r.Failed}
}

// rejectRows keeps failed rows: verbatim if the source sent its records along,
// and otherwise as JSON.
func (t *task) rejectRows(b host.SourceBatch, in arrow.RecordBatch, failed []operator.RowError, misfit sdk.Misfit) error {
	if len(failed) == 0 {
		return nil
	}
	raw, err := b.Raw()
	if err != nil {
		return t.misbehaved(err)
	}
	encoder := format.NewRowEncoder(in.Schema())
	rejects := make([]host.RejectPart, len(failed))
	for i, f := range failed {
		r := sdk.Reject{Reason: f.Reason, Error: f.Err.Error(), Source: b.Dataset.String()}
		if raw != nil {
			r.Source, r.Payload = raw.Column(0).(*array.String).Value(f.Row), raw.Column(1).(*array.Binary).Value(f.Row)
		} else {
			r.Payload = asJSON(encoder, b.Rows, in, f.Row)
		}
		if misfit == sdk.MisfitFail && f.Reason == sdk.ReasonSchemaMismatch {
			return sdk.Fatalf("%s: %w, and the sink is set to fail on that", r.Source, f.Err)
		}
		rejects[i].Reject = r
	}
	return t.keep(b.Dataset, rejects)
}

// asJSON writes a row. A change also says what it is, which cells it lacks, and what the row was.
func asJSON(encoder *format.RowEncoder, b host.Rows, in arrow.RecordBatch, row int) []byte {
	if len(b.Kinds) == 0 {
		return encoder.AppendRow(nil, in, row)
	}
	out := fmt.Appendf(nil, `{%q:%q,`, operator.OpColumn, operator.Op(b.Kinds[row]))
	var absent []string
	for column, cells := range b.Absent {
		if bitutil.BitIsSet(cells, row) {
			absent = append(absent, column)
		}
	}
	if len(absent) > 0 {
		slices.Sort(absent)
		names, _ := json.Marshal(absent)
		out = fmt.Appendf(out, `"__absent":%s,`, names)
	}
	if row > 0 && b.Kinds[row-1] == sdk.UpdateBefore {
		out = append(encoder.AppendRow(append(out, `"__before":`...), in, row-1), ',')
	}
	return append(out, encoder.AppendRow(nil, in, row)[1:]...)
}
