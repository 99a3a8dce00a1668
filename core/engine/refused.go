package engine

import (
	"bytes"
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/dataset"
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
	"github.com/runnelhq/runnel/sdk/host"
)

// refusedRows replays what an appending target refused. Those rows are past the operations,
// and are kept as JSON, so the hub itself decodes them into the columns that the target has.
type refusedRows struct {
	redecoding
	owner  *dataset.Owner
	target sdk.Target
}

func (w *window) runRefused(ctx context.Context, d sdk.Dataset, records []rejected) (err error) {
	if len(records) == 0 {
		return nil
	}
	out := &refusedRows{redecoding: redecoding{window: w, left: records}, owner: dataset.New(operator.Recipe{Dataset: d}, nil, true)}
	if w.sink.Evolves() && d.Name != "" {
		done := w.watch("target")
		if err = w.admit(d); err == nil {
			out.target, err = w.sink.Target(ctx, d)
		}
		if done(); err != nil {
			return err
		}
	}
	if out.target.Schema == nil {
		w.statuses.rejected(d, int64(len(records)))
		for _, r := range records {
			if err := w.hold(r.Header, bytes.NewReader(r.Payload), heldUntyped); err != nil {
				return err
			}
		}
		return nil
	}
	out.target.Misfit = sdk.MisfitReject // no column is added
	return format.ReplayJSON(ctx, format.Config{MaxRecordBytes: longestReplayed}, d, verbatim(records), out)
}

func (r *refusedRows) Propose(_ context.Context, _ sdk.Dataset, s *arrow.Schema) (sdk.Layout, error) {
	if _, err := r.owner.Propose(s, r.target); err != nil {
		return sdk.Layout{}, err
	}
	return r.owner.Accept(r.target)
}

func (r *refusedRows) Emit(_ context.Context, decoded sdk.SourceBatch) error {
	rows, err := host.EncodeRows(decoded.Batch)
	if err != nil {
		return err
	}
	b := host.SourceBatch{Rows: rows}
	for _, cause := range decoded.Rejects {
		b.Rejects = append(b.Rejects, host.RejectPart{Reject: cause})
	}
	return r.pass(b, func() (dataset.Route, error) { return r.owner.Route(decoded.Record.Schema()) })
}
