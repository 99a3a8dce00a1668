package service

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/state"
)

// StartOptions says how a flow is run this time.
type StartOptions struct {
	// UntilIdle reads what the source holds at the start, commits and ends.
	UntilIdle bool
	// Fresh forgets the flow's positions.
	Fresh bool
}

// Start takes over the data directory and records a run. The caller executes it.
func (s *Service) Start(ctx context.Context, p *Prepared, how StartOptions) (*engine.Run, error) {
	store, err := s.own(ctx, true)
	if err != nil {
		return nil, err
	}
	if !how.Fresh && !p.Spec.Fresh {
		if err := s.checkNotRenamed(ctx, p); err != nil {
			return nil, err
		}
	}
	origin, err := json.Marshal(p.Spec.Origin)
	if err != nil {
		return nil, err
	}
	sealed, err := s.seal(origin)
	if err != nil {
		return nil, err
	}
	now := time.Now().UnixMilli()
	save := &state.Save{FlowID: engine.NewID(), Revision: 1, Definition: state.Definition{Spec: sealed, Updated: now}}
	store.View(func(all *state.State) {
		if f := all.Flows[p.Spec.Name]; f != nil {
			save.FlowID, save.Revision = f.ID, f.Revision+1
		}
	})
	start := &state.StartRun{Revision: save.Revision, Run: state.Run{JobID: fmt.Sprintf("streaming-%d", now), Status: state.Running, StartTime: now}}
	if how.Fresh || p.Spec.Fresh {
		start.Run.Fresh = engine.NewID()
	}
	if how.Fresh {
		start.Renew = map[string]string{flow.ErrorSinkID: engine.NewID()}
	}
	for _, c := range []state.Command{{Flow: p.Spec.Name, Save: save}, {Flow: p.Spec.Name, StartRun: start}} {
		if err := store.Apply(c); err != nil {
			return nil, err
		}
	}
	run := engine.Open(engine.Options{
		Spec: p.Spec, Store: store, Launcher: launcher{p}, DataDir: s.opts.DataDir,
		UntilIdle: how.UntilIdle, Log: s.opts.Log, Console: s.opts.Console,
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.run = run
	return run, err
}

// checkNotRenamed keeps a flow that is named after its file from starting over,
// and so doubling its target's rows, because the file was renamed.
func (s *Service) checkNotRenamed(ctx context.Context, p *Prepared) error {
	flows, err := s.Flows(ctx)
	if err != nil || slices.ContainsFunc(flows, func(f Flow) bool { return f.Name == p.Spec.Name }) {
		return err
	}
	source, sink := p.nodes[flow.SourceID].plan.Resources, p.nodes[flow.SinkID].plan.Resources
	for _, f := range flows {
		if len(sink) == 0 || f.Total.Processed == 0 || !slices.Equal(f.Shape.Source.Resources, source) || !slices.Equal(f.Shape.Sink.Resources, sink) {
			continue
		}
		if origin, err := s.origin(f); err == nil && origin.SameButForName(p.Spec.Origin) {
			return fmt.Errorf("this spec has run as the flow %q, and under a new name it would write every row again: "+
				"add `name: %s` to go on from there, or pass --fresh to start over", f.Name, f.Name)
		}
		s.opts.Log.Warn("another flow has moved this source into this target, and this new one starts from the beginning", "other", f.Name)
	}
	return nil
}

// Stop ends a running flow after a last checkpoint.
func (s *Service) Stop(ctx context.Context, name string) error {
	if _, err := s.Flow(ctx, name); err != nil {
		return err
	}
	run := s.running(name)
	if run == nil {
		return nil
	}
	run.Stop()
	select {
	case <-run.Ended():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
