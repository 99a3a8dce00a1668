package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/internal/suggest"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// sideMemory is the budget of a plugin that is started beside a flow's own.
const sideMemory = 128 << 20

func (s *Service) origin(f Flow) (origin flow.Origin, err error) {
	data, err := s.unseal(f.sealed)
	if err != nil {
		return origin, fmt.Errorf("cannot read the stored spec of %s, as %w: pass its file with --flow", f.Name, err)
	}
	return origin, json.Unmarshal(data, &origin)
}

// specOf returns the spec that a flow last ran with, unless the hub was given a newer one.
func (s *Service) specOf(f Flow) (*flow.Spec, error) {
	if given := s.opts.Spec; given != nil && given.Name == f.Name {
		return given, nil
	} else if given != nil {
		return nil, invalid{fmt.Errorf("%s describes the flow %q, not %q", given.Origin.File, given.Name, f.Name)}
	}
	origin, err := s.origin(f)
	if err != nil {
		return nil, err
	}
	return origin.Parse(s.opts.DataDir)
}

// env is for a process that works for a flow, but is no part of a run.
func (s *Service) env(f Flow, node string) sdk.Env {
	return sdk.Env{
		Task:    sdk.Task{Flow: f.Name, FlowID: f.id, Incarnation: f.pipeline.Incarnation, Node: node, Generation: f.generation, Epoch: f.pipeline.Epoch, Count: 1},
		Bounded: true, DataDir: s.opts.DataDir, MemoryBytes: sideMemory,
	}
}

func (s *Service) withSource(ctx context.Context, f Flow, use func(*host.Plugin) error) error {
	spec, err := s.specOf(f)
	if err != nil {
		return err
	}
	n := s.newNode(spec.Source)
	defer n.close()
	if err := n.prepare(ctx, s.opts.Plugins.Names()); err != nil {
		return err
	}
	source, err := n.open(ctx, s.env(f, flow.SourceID))
	if err != nil {
		return err
	}
	defer source.Close()
	return use(source)
}

// retainedWait keeps a listing quick while a source is down.
const retainedWait = 5 * time.Second

// Retained asks a flow's source what it keeps for the flow, running or not.
func (s *Service) Retained(ctx context.Context, f Flow) (kept sdk.Retention, err error) {
	if !f.Shape.Source.Retains {
		return kept, nil
	}
	ctx, cancel := context.WithTimeout(ctx, retainedWait)
	defer cancel()
	err = s.withSource(ctx, f, func(source *host.Plugin) (err error) {
		kept, err = source.Retained(ctx)
		return err
	})
	return kept, err
}

// Delete forgets a stopped flow, with its positions and rejects, once its source has
// dropped what it made. The target keeps its rows. With force, the source need not.
func (s *Service) Delete(ctx context.Context, name string, force bool) error {
	f, err := s.Flow(ctx, name)
	if err != nil {
		return err
	} else if s.running(name) != nil {
		return invalid{fmt.Errorf("flow %s is running: stop it first", name)}
	}
	if f.Shape.Source.Retains {
		err := s.withSource(ctx, f, func(source *host.Plugin) error { return source.Release(ctx) })
		if err != nil && !force {
			return fmt.Errorf("the flow is not deleted, as its source cannot drop what it keeps for it: %w. "+
				"If its settings have changed, pass its file with --flow; to delete it anyway, pass --force", err)
		} else if err != nil {
			s.opts.Log.Warn("the source still keeps data for the flow; drop that by hand", "id", f.id, "error", err)
		}
	}
	if err := s.node.Apply(state.Command{Flow: name, Delete: &state.Delete{FlowID: f.id}}); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(s.opts.DataDir, engine.FlowsFolder, f.id))
}

// Resnapshot asks for the named datasets of a flow, or all, to be read again: at
// once if it is running, and otherwise when it next runs.
func (s *Service) Resnapshot(ctx context.Context, name string, datasets []string) error {
	s.requests.Lock()
	defer s.requests.Unlock()
	f, err := s.Flow(ctx, name)
	if err != nil {
		return err
	}
	request := sdk.ReloadRequest{ID: f.lastReload + 1}
	if len(datasets) > 0 && f.Shape.Source.Reloads {
		if request.Datasets, err = f.datasetsNamed(datasets); err != nil {
			return err
		}
	}
	err = s.node.Apply(state.Command{Flow: name, Reload: &state.Reload{Sink: flow.SinkID, Request: request}})
	if _, refused := errors.AsType[*state.Refusal](err); refused {
		return invalid{err}
	} else if run := s.running(name); err == nil && run != nil {
		run.ReloadsChanged()
	}
	return err
}

// datasetsNamed finds the flow's datasets by name, with or without their schema. No names mean all.
func (f Flow) datasetsNamed(names []string) ([]sdk.Dataset, error) {
	var all, found []sdk.Dataset
	var known []string
	for _, d := range f.Datasets {
		if d.State != 0 {
			all, known = append(all, d.Dataset), append(known, d.Dataset.String())
		}
	}
	if len(names) == 0 {
		return all, nil
	}
	for _, name := range names {
		spelt := func(text string) bool { return text == name || text == strings.ReplaceAll(name, `"`, "") }
		matches := slices.DeleteFunc(slices.Clone(all), func(d sdk.Dataset) bool { return !spelt(d.String()) })
		if len(matches) == 0 {
			matches = slices.DeleteFunc(slices.Clone(all), func(d sdk.Dataset) bool { return !spelt(d.Name) })
		}
		switch near := suggest.Nearest(name, known); {
		case len(matches) > 1:
			return nil, invalid{fmt.Errorf("%q could be %s or %s: give its schema too", name, matches[0], matches[1])}
		case len(matches) == 0 && near != "":
			return nil, invalid{fmt.Errorf("flow %s has no table %q (did you mean %q?)", f.Name, name, near)}
		case len(matches) == 0:
			return nil, invalid{fmt.Errorf("flow %s has no table %q (it has: %s)", f.Name, name, strings.Join(known, ", "))}
		}
		found = append(found, matches[0])
	}
	return found, nil
}
