package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk"
)

// setup is what every task of a pipeline is told.
type setup struct {
	opts           Options
	sinkID, flowID string
	shape          state.Shape
	bounded        bool
	// timeout bounds each call to a sink, and those that start a source. It doubles whenever it is hit, so that a
	// target that is slow, not stuck, is served in the end.
	timeout time.Duration
}

// site is one worker's share of an attempt: its plugins, and what bounds their calls.
type site struct {
	setup
	id           state.Attempt
	index, count int
	// startedOver says that the incarnation began so.
	startedOver bool
	log         hclog.Logger
	// fail ends the attempt. The first cause wins.
	fail    context.CancelCauseFunc
	workers sync.WaitGroup

	source Source
	sink   Sink
	// sinkMoved is when the sink last said that it was getting somewhere.
	sinkMoved atomic.Pointer[time.Time]
}

func (s *site) env(node string) (sdk.Env, error) {
	scratch := filepath.Join(s.opts.DataDir, FlowsFolder, s.flowID, "scratch", node)
	return sdk.Env{
		Task: sdk.Task{
			Flow: s.opts.Spec.Name, FlowID: s.flowID, Incarnation: s.id.Incarnation, Node: node,
			Generation: s.id.Generation, Epoch: s.id.Epoch, Index: s.index, Count: s.count,
		},
		Bounded: s.bounded, Fresh: s.startedOver, Scratch: scratch, DataDir: s.opts.DataDir,
		// The source and the sink share the task's budget.
		MemoryBytes: s.opts.Spec.MemoryBytes / 2,
	}, os.MkdirAll(scratch, 0o700)
}

// startSink launches the sink, and has it check its target.
func (s *site) startSink(ctx context.Context) error {
	env, err := s.env(s.sinkID)
	if err != nil {
		return err
	}
	done := s.watch("start")
	s.sink, err = s.opts.Launcher.Sink(ctx, env)
	if done(); err != nil {
		return err
	}
	defer s.watch("check")()
	return s.sink.Check(ctx)
}

// abort has the sink drop what earlier attempts staged. last must be committed.
func (s *site) abort(ctx context.Context, last sdk.Checkpoint) {
	bounded, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	if s.id.Epoch <= 1 {
		return
	} else if err := s.sink.Abort(bounded, last); err != nil && ctx.Err() == nil {
		s.log.Warn("cannot remove what an earlier attempt staged", "node", s.sinkID, "error", err)
	}
}

func (s *site) closePlugins() {
	var closing sync.WaitGroup
	if s.source != nil {
		closing.Go(s.source.Close)
	}
	if s.sink != nil {
		closing.Go(s.sink.Close)
	}
	closing.Wait()
}

// recipe says what is done to a dataset on its way into this sink.
func (s *site) recipe(d sdk.Dataset) operator.Recipe {
	if s.sinkID != flow.SinkID {
		return operator.Recipe{Dataset: d}
	}
	return s.opts.Launcher.Recipe(d)
}

func (s *site) misbehaved(err error) error {
	return sdk.Fatalf("plugin %s broke the protocol: %w", s.shape.Source.Plugin, err)
}

var errTimedOut = errors.New("timed out")

// marked is an error of a kind, whose text does not name the kind.
type marked struct {
	error
	kind error
}

func (m marked) Is(target error) bool { return target == m.kind }

func (m marked) Unwrap() error { return m.error }

func (s *site) noteProgress() { s.sinkMoved.Store(new(time.Now())) }

// watch fails the attempt unless the function that it returns is called in time after a call to the sink.
func (s *site) watch(call string) (done func()) {
	return s.watchFor(fmt.Sprintf("plugin %s: the %s's %s", s.shape.Sink.Plugin, s.sinkID, call))
}

// watchSource is watch for a call that starts the source. Reading may rightly be quiet for ever.
func (s *site) watchSource(call string) (done func()) {
	return s.watchFor(fmt.Sprintf("plugin %s: the source's %s", s.shape.Source.Plugin, call))
}

func (s *site) watchFor(call string) (done func()) {
	timeout, returned := s.timeout, make(chan struct{})
	timer := time.AfterFunc(timeout, func() {
		for moved := s.sinkMoved.Load(); moved != nil && time.Since(*moved) < timeout; moved = s.sinkMoved.Load() {
			select {
			case <-returned:
				return
			case <-time.After(timeout - time.Since(*moved)):
			}
		}
		s.fail(marked{fmt.Errorf("%s made no progress for %s; if it is just slow, raise checkpointTimeoutMs", call, timeout), errTimedOut})
	})
	return func() {
		timer.Stop()
		close(returned)
	}
}

// step logs where a checkpoint is.
func (s *site) step(name string, n uint64) {
	s.log.Debug("checkpoint", "step", name, "n", n, "node", s.sinkID)
}
