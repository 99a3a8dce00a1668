package service

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/sdk"
)

// Prepared is a flow whose plugins have all accepted their settings. Nothing has
// been read or written for it. Close it.
type Prepared struct {
	Spec  *flow.Spec
	nodes map[string]*node
}

// Prepare validates a flow against its plugins. What is wrong with the spec comes
// back as [flow.Problems].
func (s *Service) Prepare(ctx context.Context, spec *flow.Spec) (*Prepared, error) {
	p := &Prepared{Spec: spec, nodes: map[string]*node{}}
	errs := make([]error, len(spec.Nodes()))
	var preparing sync.WaitGroup
	for i, described := range spec.Nodes() {
		n := s.newNode(described)
		p.nodes[n.ID] = n
		preparing.Go(func() { errs[i] = n.prepare(ctx, s.opts.Plugins.Names()) })
	}
	preparing.Wait()
	err := gather(errs)
	if err == nil {
		err = p.check()
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	// The error sink starts at the first reject.
	if n := p.nodes[flow.ErrorSinkID]; n != nil {
		n.close()
	}
	return p, nil
}

// gather joins the nodes' problems into one list. Any other error comes first.
func gather(errs []error) error {
	var all flow.Problems
	for _, err := range errs {
		problems, ok := errors.AsType[flow.Problems](err)
		if err != nil && !ok {
			return err
		}
		all = append(all, problems...)
	}
	return all.Err()
}

// check refuses nodes that are right alone and wrong together.
func (p *Prepared) check() error {
	source, sink := p.nodes[flow.SourceID], p.nodes[flow.SinkID]
	for _, target := range sink.settings {
		if err := engine.Compatible(source.plan, target.plan); err != nil {
			return sink.Place.Errorf("%v", err)
		}
	}
	if rejects := p.nodes[flow.ErrorSinkID]; rejects != nil {
		if err := engine.Compatible(sdk.Plan{}, rejects.plan); err != nil {
			return rejects.Place.Errorf("%v", err)
		} else if rejects.plan.Keyed != nil {
			return rejects.Place.Errorf("rejected records have no key, so their sink must append")
		}
		for _, resource := range rejects.plan.Resources {
			if slices.Contains(sink.plan.Resources, resource) {
				return rejects.Place.Errorf("%s is the sink's target too; give rejected records one of their own", resource)
			}
		}
	}
	return nil
}

// Close ends the processes that no attempt has taken.
func (p *Prepared) Close() {
	for _, n := range p.nodes {
		n.close()
	}
}
