package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk"
)

// pipeline is what the attempts to fill one sink share.
type pipeline struct {
	opts        Options
	sinkID      string
	flowID, dir string
	control     *control
	meter       *meter
	shape       state.Shape
	source      func(context.Context, sdk.Env) (Source, error)
	// rejects is nil for the error sink, whose own rejects would have nowhere to go.
	rejects *Rejects
	// incarnation is used if the pipeline is new, or if fresh.
	incarnation    string
	fresh, bounded bool
	stop           <-chan struct{}
	// timeout bounds each call to a sink, and those that start a source. It doubles whenever it is hit, so that a
	// target that is slow, not stuck, is served in the end.
	timeout time.Duration
	// flowing says that the source has emitted something in this run.
	flowing bool
	// replay is set if the attempts read the log of rejects, and yieldsTo if the last one ended to let such attempts in.
	replay   *replay
	yieldsTo replayRequest
}

// attempt is one epoch of a pipeline.
type attempt struct {
	*pipeline
	id         state.Attempt
	generation uint64
	restored   state.Pipeline
	log        hclog.Logger
	// fail ends the attempt. The first cause wins.
	fail    context.CancelCauseFunc
	workers sync.WaitGroup

	source    Source
	sink      Sink
	committer *committer
	// recovered closes once the last decided checkpoint is committed.
	recovered chan struct{}
	// progressed says that a checkpoint got through.
	progressed bool
	// sinkMoved is when the sink last said that it was getting somewhere.
	sinkMoved atomic.Pointer[time.Time]
}

type timeoutError struct {
	call  string
	after time.Duration
}

func (e timeoutError) Error() string {
	return fmt.Sprintf("%s made no progress for %s; if it is just slow, raise checkpointTimeoutMs", e.call, e.after)
}

var errStoppedEarly = errors.New("stopped before any row was read")

// attempt runs one epoch, and ends all that it started before it returns.
func (p *pipeline) attempt(ctx context.Context) (progressed bool, err error) {
	a := &attempt{pipeline: p, log: p.opts.Log, recovered: make(chan struct{})}
	ctx, a.fail = context.WithCancelCause(ctx)
	if err = a.run(ctx); err != nil {
		a.fail(err)
		err = context.Cause(ctx)
	}
	a.fail(nil)
	a.workers.Wait()
	a.closePlugins()
	if _, timedOut := errors.AsType[timeoutError](err); timedOut {
		p.timeout = min(2*p.timeout, max(p.timeout, time.Hour))
	}
	if errors.Is(err, errStoppedEarly) {
		err = nil
	}
	return a.progressed, err
}

func (a *attempt) run(ctx context.Context) error {
	if err := a.begin(); err != nil {
		return err
	}
	reading := make(chan struct{})
	a.workers.Go(func() { a.stopEarly(ctx, reading) })
	if err := a.open(ctx); err != nil {
		return err
	}
	c := &coordinator{attempt: a, tracker: checkpoint.NewTracker(a.restored.Source)}
	if err := c.start(ctx); err != nil {
		return err
	}
	select {
	case reading <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if a.replay != nil {
		return c.replayLog(ctx)
	}
	return c.loop(ctx)
}

// stopEarly serves a stop until reading begins. Such a stop has nothing to save
// but a decided checkpoint, so it need not wait for a system that does not answer.
func (a *attempt) stopEarly(ctx context.Context, reading <-chan struct{}) {
	if len(a.restored.Uncommitted) > 0 {
		select {
		case <-a.recovered:
		case <-ctx.Done():
		}
	}
	select {
	case <-a.stop:
		a.fail(errStoppedEarly)
	case <-reading:
	case <-ctx.Done():
	}
}

func (a *attempt) apply(c state.Command) error {
	c.Flow = a.opts.Spec.Name
	err := a.opts.Store.Apply(c)
	if _, refused := errors.AsType[*state.Refusal](err); refused {
		return sdk.Fatalf("%w", err)
	}
	return err
}

// begin takes a new epoch, after which no earlier attempt can decide anything.
func (a *attempt) begin() error {
	var before state.Shape
	view := func(read func(*state.State, *state.Pipeline)) {
		a.opts.Store.View(func(s *state.State) {
			if p := s.Flows[a.opts.Spec.Name].Pipelines[a.sinkID]; p != nil {
				read(s, p)
			}
		})
	}
	view(func(_ *state.State, p *state.Pipeline) { before = p.Shape })
	err := a.apply(state.Command{Begin: &state.Begin{Sink: a.sinkID, Shape: a.shape, Incarnation: a.incarnation, Fresh: a.fresh}})
	if err != nil {
		return err
	}
	view(func(s *state.State, p *state.Pipeline) { a.generation, a.restored = s.Generation, p.Clone() })
	a.id = state.Attempt{Sink: a.sinkID, Incarnation: a.restored.Incarnation, Epoch: a.restored.Epoch}

	// A source that reloads has each of its datasets judged by itself.
	if a.restored.Counts.Processed > 0 && !a.shape.Source.Reloads && !slices.Equal(before.Sink.Resources, a.shape.Sink.Resources) {
		a.log.Warn("the flow has a new target, which gets only rows not read before; to fill it from the start, run with --fresh",
			"before", strings.Join(before.Sink.Resources, ","), "now", strings.Join(a.shape.Sink.Resources, ","))
	}
	if a.rejects != nil {
		return a.rejects.sweep()
	}
	return nil
}

func (a *attempt) env(node string) (sdk.Env, error) {
	scratch := filepath.Join(a.dir, "scratch", node)
	return sdk.Env{
		Task: sdk.Task{
			Flow: a.opts.Spec.Name, FlowID: a.flowID, Incarnation: a.id.Incarnation, Node: node,
			Generation: a.generation, Epoch: a.id.Epoch, Count: 1,
		},
		Bounded: a.bounded, Fresh: a.restored.Fresh, Scratch: scratch, DataDir: a.opts.DataDir,
		// The source and the sink share the task's budget.
		MemoryBytes: a.opts.Spec.MemoryBytes / 2,
	}, os.MkdirAll(scratch, 0o700)
}

// open starts both plugins at once. The sink finishes the last checkpoint even if
// the source is down, since those rows are decided.
func (a *attempt) open(ctx context.Context) error {
	var sourceErr error
	var opening sync.WaitGroup
	opening.Go(func() { sourceErr = a.openSource(ctx) })
	err := a.openSink(ctx)
	if err != nil {
		a.fail(err)
	}
	opening.Wait()
	if err != nil {
		return err
	}
	return sourceErr
}

func (a *attempt) openSource(ctx context.Context) error {
	env, err := a.env(flow.SourceID)
	if err != nil {
		return err
	}
	defer a.watchSource("check")()
	env.Peek = a.replay != nil
	if a.source, err = a.pipeline.source(ctx, env); err != nil || a.replay != nil {
		return err
	}
	if err := a.source.Check(ctx); err != nil {
		return err
	}
	if spec := a.opts.Spec; a.sinkID == flow.SinkID && spec.NamesDatasets() {
		// Only a warning: a pattern may match the dataset later.
		if found, err := a.source.Discover(ctx); err == nil && len(found) > 0 {
			if err := spec.UnknownDatasets(found); err != nil {
				a.log.Warn(err.Error())
			}
		}
	}
	return nil
}

func (a *attempt) openSink(ctx context.Context) error {
	env, err := a.env(a.sinkID)
	if err != nil {
		return err
	}
	done := a.watch("start")
	a.sink, err = a.opts.Launcher.Sink(ctx, env)
	if done(); err != nil {
		return err
	}
	a.committer = &committer{attempt: a, staged: a.restored.Staged}
	return a.committer.recover(ctx)
}

func (a *attempt) closePlugins() {
	var closing sync.WaitGroup
	if a.source != nil {
		closing.Go(a.source.Close)
	}
	if a.sink != nil {
		closing.Go(a.sink.Close)
	}
	closing.Wait()
}

func (a *attempt) noteProgress() { a.sinkMoved.Store(new(time.Now())) }

// watch fails the attempt unless the function that it returns is called in time after a call to the sink.
func (a *attempt) watch(call string) (done func()) {
	return a.watchFor(fmt.Sprintf("plugin %s: the %s's %s", a.shape.Sink.Plugin, a.sinkID, call))
}

// watchSource is watch for a call that starts the source. Reading may rightly be quiet for ever.
func (a *attempt) watchSource(call string) (done func()) {
	return a.watchFor(fmt.Sprintf("plugin %s: the source's %s", a.shape.Source.Plugin, call))
}

func (a *attempt) watchFor(call string) (done func()) {
	timeout, returned := a.timeout, make(chan struct{})
	timer := time.AfterFunc(timeout, func() {
		for moved := a.sinkMoved.Load(); moved != nil && time.Since(*moved) < timeout; moved = a.sinkMoved.Load() {
			select {
			case <-returned:
				return
			case <-time.After(timeout - time.Since(*moved)):
			}
		}
		a.fail(timeoutError{call, timeout})
	})
	return func() {
		timer.Stop()
		close(returned)
	}
}

// step logs where a checkpoint is.
func (a *attempt) step(name string, n uint64) {
	a.log.Debug("checkpoint", "step", name, "n", n, "node", a.sinkID)
}
