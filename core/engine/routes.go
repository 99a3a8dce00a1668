package engine

import (
	"context"
	"crypto/sha256"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/dataset"
	"github.com/runnelhq/runnel/core/link"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// routes is what a task knows of one dataset's schemas.
type routes struct {
	dataset.Router
	target link.Target
	// settled holds digests of the batch schemas that need no more word with the sink.
	settled map[[sha256.Size]byte]bool
	// known is keyed by a batch's encoded schema.
	known map[string]dataset.Route
}

func digest(s *arrow.Schema) [sha256.Size]byte { return sha256.Sum256([]byte(s.Fingerprint())) }

// settle takes a proposal to the coordinator and back. With mayPark, its error may be an *[sdk.Refusal].
func (t *task) settle(ctx context.Context, d sdk.Dataset, proposed *arrow.Schema, mayPark bool) (sdk.Layout, error) {
	answer, err := t.desk.propose(ctx, link.Proposal{Dataset: d, Schema: link.Schema{Arrow: proposed}, MayPark: mayPark})
	if err != nil {
		return sdk.Layout{}, err
	} else if answer.Refusal != "" {
		delete(t.datasets, d)
		return sdk.Layout{}, &sdk.Refusal{Reason: answer.Refusal}
	}
	r := t.datasets[d]
	if r == nil {
		r = &routes{settled: map[[sha256.Size]byte]bool{}}
		t.datasets[d] = r
	}
	r.Router = dataset.Router{Recipe: t.recipe(d), Target: sdk.Target{Schema: answer.Target.Schema.Arrow, Misfit: answer.Misfit}, AnySchema: answer.AnySchema}
	r.Recipe.SourceKeys, r.target, r.known = answer.SourceKeys, answer.Target, map[string]dataset.Route{}
	layout := answer.Layout.SDK()
	r.settled[digest(layout.BatchSchema())] = true
	if layout.KeepRaw {
		t.mayReject.Store(true)
	}
	return layout, nil
}

// route finds the way for a batch by its schema's bytes. A schema that was never
// laid out comes from a source with fixed types, and is its proposal.
func (t *task) route(ctx context.Context, rows host.Rows) (dataset.Route, error) {
	key, err := rows.SchemaKey()
	if err != nil {
		return dataset.Route{}, t.misbehaved(err)
	}
	r := t.datasets[rows.Dataset]
	if r != nil {
		if route, ok := r.known[string(key)]; ok {
			return route, nil
		}
	}
	schema, err := rows.Schema()
	if err != nil {
		return dataset.Route{}, t.misbehaved(err)
	}
	if r == nil || !r.settled[digest(schema)] {
		if _, err := t.settle(ctx, rows.Dataset, schema, false); err != nil {
			return dataset.Route{}, err
		}
		r = t.datasets[rows.Dataset]
		r.settled[digest(schema)] = true
	}
	route, err := r.Route(schema)
	if err != nil {
		return route, t.opts.Launcher.Locate(rows.Dataset, err)
	}
	r.known[string(key)] = route
	return route, nil
}
