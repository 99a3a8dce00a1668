package engine

import (
	"context"
	"crypto/sha256"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/dataset"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// datasetState is what a task knows of one dataset's schemas.
type datasetState struct {
	owner  *dataset.Owner
	recipe operator.Recipe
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
	s := &datasetState{recipe: operator.Recipe{Dataset: d}, settled: map[[sha256.Size]byte]bool{}}
	if t.sinkID == flow.SinkID {
		s.recipe = t.opts.Launcher.Recipe(d)
	}
	s.owner = dataset.New(s.recipe, remembered, t.sink.Evolves())
	t.datasets[d] = s
	return s, nil
}

// settle takes a proposal to the sink and back.
func (t *task) settle(ctx context.Context, d sdk.Dataset, proposed *arrow.Schema) (sdk.Layout, error) {
	s, err := t.dataset(d)
	if err != nil {
		return sdk.Layout{}, err
	}
	if err := t.admit(d); err != nil {
		return sdk.Layout{}, unfitError{err, false}
	}
	layout, err := t.committer.evolve(ctx, d, s.owner, proposed)
	if err != nil {
		return layout, err
	}
	layout.Needs.Reload = t.statuses.compare(s.recipe, s.owner.Target())
	if recipe := s.recipe; t.opts.Settled != nil && t.sinkID == flow.SinkID {
		recipe.SourceKeys = sdk.Keys(proposed)
		t.opts.Settled(recipe, layout.Schema)
	}
	s.settled[digest(layout.BatchSchema())] = true
	s.routes, s.changed = map[string]dataset.Route{}, true
	if layout.KeepRaw {
		t.keeper.rejectsInHub.Store(true)
	}
	return layout, nil
}

func (t *task) admit(d sdk.Dataset) error {
	if t.opts.Admit == nil {
		return nil
	} else if err := t.opts.Admit(t.sinkID, d); err != nil {
		return sdk.Fatalf("%w", err)
	}
	return nil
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
		return route, t.opts.Launcher.Locate(rows.Dataset, err)
	}
	s.routes[string(key)] = route
	return route, nil
}
