package service

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk"
)

// Flow is a flow that has run in this hub.
type Flow struct {
	// Status is that of its current or last run.
	engine.Status
	Shape state.Shape
	// Total counts all runs since the flow was made or started fresh, as of the last checkpoint.
	Total checkpoint.Counts
	// KeptRejects is the number of records in its log of rejects.
	KeptRejects int64

	id                     string
	sealed                 []byte
	generation, lastReload uint64
	pipeline               state.Pipeline
}

// Flows lists the flows by name.
func (s *Service) Flows(ctx context.Context) ([]Flow, error) {
	store, err := s.own(ctx, false)
	if err != nil {
		return nil, err
	}
	var flows []Flow
	store.View(func(all *state.State) {
		for _, name := range slices.Sorted(maps.Keys(all.Flows)) {
			flows = append(flows, describe(all, name))
		}
	})
	for i, f := range flows {
		if run := s.running(f.Name); run != nil {
			flows[i].Status = run.Status()
		}
	}
	return flows, nil
}

// Reloading reports whether a reload of d has been asked for, and has not begun.
func (f Flow) Reloading(d sdk.Dataset) bool {
	return slices.ContainsFunc(f.pipeline.Reloads, func(r sdk.ReloadRequest) bool { return len(r.Datasets) == 0 || slices.Contains(r.Datasets, d) })
}

func describe(all *state.State, name string) Flow {
	stored := all.Flows[name]
	f := Flow{
		Status: engine.Status{Run: stored.LastRun, Name: name, Lag: sdk.Lag{Records: -1, Bytes: -1}},
		id:     stored.ID, sealed: stored.Spec, generation: all.Generation, lastReload: stored.LastReload,
	}
	if f.Run.Status == engine.Running {
		// A run that this hub does not know died with an earlier one.
		f.Run.Status = engine.Killed
	}
	if p := stored.Pipelines[flow.SinkID]; p != nil {
		f.Shape, f.Total, f.Checkpoint = p.Shape, p.Counts, max(p.Decided, 1)-1
		f.Datasets, f.pipeline = p.Datasets, p.Clone()
	}
	for _, segment := range stored.Rejects {
		f.KeptRejects += segment.Records
	}
	return f
}

func (s *Service) running(name string) *engine.Run {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.run == nil || s.run.Status().Name != name {
		return nil
	}
	select {
	case <-s.run.Ended():
		return nil
	default:
		return s.run
	}
}

// Flow returns one flow.
func (s *Service) Flow(ctx context.Context, name string) (Flow, error) {
	flows, err := s.Flows(ctx)
	if err != nil {
		return Flow{}, err
	}
	var names []string
	for _, f := range flows {
		if f.Name == name {
			return f, nil
		}
		names = append(names, f.Name)
	}
	return Flow{}, notFound{fmt.Errorf("no flow %q has run in %s (there are: %s)", name, s.opts.DataDir, strings.Join(names, ", "))}
}

// Rejects returns a flow's log of rejected records.
func (s *Service) Rejects(ctx context.Context, name string) (*engine.Rejects, error) {
	if _, err := s.Flow(ctx, name); err != nil {
		return nil, err
	}
	if run := s.running(name); run != nil {
		return run.Rejects(), nil
	}
	store, err := s.own(ctx, false)
	if err != nil {
		return nil, err
	}
	return engine.OpenRejects(store, s.opts.DataDir, name), nil
}
