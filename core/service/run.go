package service

import (
	"context"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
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
	run, err := engine.Start(engine.Options{
		Spec: p.Spec, Store: store, Launcher: launcher(p.nodes), FlowsDir: s.flowsDir(),
		UntilIdle: how.UntilIdle, Fresh: how.Fresh, Log: s.opts.Log, Console: s.opts.Console,
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.run = run
	return run, err
}

// launcher starts the plugin processes of a prepared flow for the engine.
type launcher map[string]*node

func (l launcher) Shape(id string) state.Connector {
	n := l[id]
	return state.Connector{Plugin: n.Plugin, StateVersion: n.stateVersion, Resources: n.plan.Resources}
}

func (l launcher) Source(ctx context.Context, env sdk.Env) (engine.Source, error) {
	p, err := l[env.Task.Node].open(ctx, env)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (l launcher) Sink(ctx context.Context, env sdk.Env) (engine.Sink, error) {
	n := l[env.Task.Node]
	p, err := n.open(ctx, env)
	if err != nil {
		return nil, err
	}
	return sink{p, n.plan}, nil
}

type sink struct {
	*host.Plugin
	plan sdk.Plan
}

func (s sink) Planned() sdk.Plan { return s.plan }

func (s sink) Writer(ctx context.Context, replies host.Replies) (engine.Writer, error) {
	return s.NewWriter(ctx, replies)
}
