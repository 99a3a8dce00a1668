package engine

import (
	"context"
	"crypto/sha256"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/dataset"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
	"github.com/runnelhq/runnel/sdk/host"
)

// datasetState is what a task knows of one dataset's schemas.
type datasetState struct {
	owner      *dataset.Owner
	operations flow.Operations
	target     *arrow.Schema
	// settled holds digests of the batch schemas that need no more word with the sink.
	settled map[[sha256.Size]byte]bool
	// routes is keyed by a batch's encoded schema.
	routes map[string]dataset.Route
	// changed says that the next checkpoint must remember the schema.
	changed bool
}

func digest(s *arrow.Schema) [sha256.Size]byte { return sha256.Sum256([]byte(s.Fingerprint())) }

func (t *task) dataset(d sdk.Dataset) (*datasetState, error) {
	if known := t.datasets[d]; known != nil {
		return known, nil
	}
	remembered, err := host.DecodeSchema(t.restored.Schemas[d.String()])
	if err != nil {
		return nil, sdk.Fatalf("the saved schema of %s: %w", d, err)
	}
	s := &datasetState{settled: map[[sha256.Size]byte]bool{}}
	if t.sinkID == flow.SinkID {
		s.operations = t.opts.Spec.OperationsFor(d)
	}
	s.owner = dataset.New(s.operations.Steps, remembered, t.sink.Evolves())
	t.datasets[d] = s
	return s, nil
}

// settle takes a proposal to the sink and back.
func (t *task) settle(ctx context.Context, d sdk.Dataset, proposed *arrow.Schema) (sdk.Layout, error) {
	s, err := t.dataset(d)
	if err != nil {
		return sdk.Layout{}, err
	}
	layout, err := t.committer.evolve(ctx, d, s.owner, proposed)
	if err != nil {
		return layout, s.operations.Locate(err)
	}
	s.settled[digest(layout.BatchSchema())] = true
	s.routes, s.changed = map[string]dataset.Route{}, true
	if layout.KeepRaw {
		t.keeper.rejectsInHub.Store(true)
	}
	return layout, nil
}

func (t *task) changedSchemas() (map[string][]byte, error) {
	schemas := map[string][]byte{}
	for d, s := range t.datasets {
		if !s.changed {
			continue
		}
		s.changed = false
		if remembered := s.owner.Remembered(); remembered.NumFields() > 0 {
			var err error
			if schemas[d.String()], err = host.EncodeSchema(remembered); err != nil {
				return nil, err
			}
		}
	}
	return schemas, nil
}

// route finds the way for a batch by its schema's bytes. A schema that was never
// laid out comes from a source with fixed types, and is its proposal.
func (t *task) route(ctx context.Context, rows host.Rows) (dataset.Route, error) {
	s, err := t.dataset(rows.Dataset)
	if err != nil {
		return dataset.Route{}, err
	}
	key, err := rows.SchemaKey()
	if err != nil {
		return dataset.Route{}, t.misbehaved(err)
	}
	if route, ok := s.routes[string(key)]; ok {
		return route, nil
	}
	schema, err := rows.Schema()
	if err != nil {
		return dataset.Route{}, t.misbehaved(err)
	}
	if !s.settled[digest(schema)] {
		if _, err := t.settle(ctx, rows.Dataset, schema); err != nil {
			return dataset.Route{}, err
		}
		s.settled[digest(schema)] = true
	}
	route, err := s.owner.Route(schema)
	if err != nil {
		return route, s.operations.Locate(err)
	}
	s.routes[string(key)], s.target = route, route.Target.Schema
	return route, nil
}

// transform runs a batch through its dataset's operators. Where they would change
// nothing, its body is not even decoded.
func (t *task) transform(ctx context.Context, b host.SourceBatch, counts *checkpoint.Counts) (host.Rows, *arrow.Schema, error) {
	route, err := t.route(ctx, b.Rows)
	if err != nil || route.Chain.Identity() && !route.Nowhere {
		return b.Rows, route.Target.Schema, err
	}
	if len(t.datasets[b.Dataset].operations.Steps) > 0 {
		if err := accepts(sdk.Plan{}, b.Kinds); err != nil || len(b.Absent) > 0 {
			return b.Rows, nil, sdk.Fatalf("dataset %s holds updates or deletes, and operations on those are not supported yet", b.Dataset)
		}
	}
	in, err := b.Record()
	if err != nil {
		return b.Rows, nil, t.misbehaved(err)
	}
	result, err := route.Chain.Apply(in)
	if err != nil {
		return b.Rows, nil, sdk.Fatalf("dataset %s: %w", b.Dataset, err)
	}
	if route.Nowhere {
		result = failAll(result)
	}
	if err := t.rejectRows(b, in, result.Failed, route.Target.Misfit); err != nil {
		return b.Rows, nil, err
	}
	out := sdk.Batch{Dataset: b.Dataset, Event: b.Event, Record: result.Record, Kinds: b.Kinds, Absent: b.Absent}
	if result.Rows != nil {
		out.Kinds, out.Absent = pickKinds(b.Kinds, result.Rows), pickAbsent(b.Absent, result.Rows)
	}
	rows, err := host.EncodeRows(out)
	counts.Filtered = b.Count - rows.Count - int64(len(result.Failed))
	return rows, route.Target.Schema, err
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
			r.Payload = encoder.AppendRow(nil, in, f.Row)
		}
		if misfit == sdk.MisfitFail && f.Reason == sdk.ReasonSchemaMismatch {
			return sdk.Fatalf("%s: %w, and the sink is set to fail on that", r.Source, f.Err)
		}
		rejects[i].Reject = r
	}
	return t.keeper.keep(rejects)
}

func pickKinds(kinds []sdk.RowKind, rows []int32) []sdk.RowKind {
	if len(kinds) == 0 {
		return nil
	}
	picked := make([]sdk.RowKind, len(rows))
	for i, row := range rows {
		picked[i] = kinds[row]
	}
	return picked
}

func pickAbsent(absent map[string][]byte, rows []int32) map[string][]byte {
	picked := make(map[string][]byte, len(absent))
	for column, cells := range absent {
		picked[column] = make([]byte, bitutil.BytesForBits(int64(len(rows))))
		for i, row := range rows {
			bitutil.SetBitTo(picked[column], i, bitutil.BitIsSet(cells, int(row)))
		}
	}
	return picked
}
