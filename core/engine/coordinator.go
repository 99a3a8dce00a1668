package engine

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk"
)

// coordinator hands out an attempt's splits and takes its checkpoints. It is one
// goroutine, so one checkpoint is in flight at a time, while rows keep flowing.
type coordinator struct {
	*attempt
	tracker *checkpoint.Tracker
	task    *task
	acks    *acker
	// queue holds splits that the task has yet to take.
	queue []sdk.Split
	// waiting says that some split waits for its predecessors.
	waiting bool
	// poll fires when the enumerator is due. It is nil while it is being asked, and
	// once it has said all.
	poll       <-chan time.Time
	enumerated bool
	// reloadSent is the last reload request that the source has had.
	reloadSent uint64
}

// enumeration is one question to the enumerator and its answer.
type enumeration struct {
	request sdk.SplitsRequest
	result  sdk.SplitsResult
}

// start finds the first splits, and decides them before any row is read: only so
// does "latest" mean the same after a crash.
func (c *coordinator) start(ctx context.Context) error {
	var err error
	if c.task, err = newTask(ctx, c.attempt); err != nil || c.replay != nil {
		return err
	}
	c.acks = &acker{attempt: c.attempt, next: make(chan []sdk.Split, 1), done: make(chan struct{})}
	c.workers.Go(func() { c.acks.run(ctx) })

	if err := c.sendReloads(ctx); err != nil {
		return err
	}
	initial := c.restored.Decided == 0
	e := enumeration{request: c.tracker.FirstRequest(initial)}
	done := c.watchSource("search for splits")
	e.result, err = c.source.Splits(ctx, e.request)
	if done(); err != nil {
		return err
	}
	if err := c.found(e); err != nil {
		return err
	}
	if !initial {
		c.meter.update(func(s *Status) { s.Checkpoint = c.restored.Decided - 1 })
		c.acks.send(c.tracker.Splits())
		return nil
	}
	err = c.checkpoint(ctx, always)
	c.progressed = false
	return err
}

func (c *coordinator) found(e enumeration) error {
	if err := c.tracker.Enumerated(e.request, e.result); err != nil {
		return c.misbehaved(err)
	}
	if c.bounded || e.result.Again <= 0 {
		c.enumerated = true
	} else {
		c.poll = time.After(e.result.Again)
	}
	c.assign()
	return nil
}

func (c *coordinator) assign() {
	var ready []sdk.Split
	ready, c.waiting = c.tracker.Assign()
	c.queue = append(c.queue, ready...)
	c.task.awaited.Store(c.waiting)
}

func (a *attempt) misbehaved(err error) error {
	return sdk.Fatalf("plugin %s broke the protocol: %w", a.shape.Source.Plugin, err)
}

func (c *coordinator) loop(ctx context.Context) error {
	c.meter.update(func(s *Status) { s.Phase, s.Error = PhaseReading, "" })
	splits, read := make(chan sdk.Split), make(chan struct{})
	c.read(ctx, splits, read)
	answers := make(chan enumeration, 1)
	due := time.NewTicker(c.opts.Spec.CheckpointInterval)
	defer due.Stop()

	for {
		var next sdk.Split
		var take chan<- sdk.Split
		if len(c.queue) > 0 {
			next, take = c.queue[0], splits
		} else if c.enumerated && !c.waiting && splits != nil {
			close(splits)
			splits = nil
		}
		var err error
		select {
		case take <- next:
			c.queue = c.queue[1:]
		case <-c.poll:
			c.poll = nil
			c.enumerate(ctx, answers)
		case e := <-answers:
			err = c.found(e)
		case <-due.C:
			err = c.checkpoint(ctx, ifChanged)
		case <-c.task.urgent:
			err = c.checkpoint(ctx, ifChanged)
		case outcome := <-c.control.commits:
			err = c.checkpoint(ctx, ifChanged)
			outcome <- err
		case <-c.control.reloads:
			err = c.sendReloads(ctx)
		case c.yieldsTo = <-c.control.replays:
			return c.finish(ctx)
		case <-c.stop:
			return c.finish(ctx)
		case <-read:
			if splits != nil && len(c.queue) > 0 || !c.enumerated || c.waiting {
				return c.misbehaved(errors.New("it stopped reading before it had all its splits"))
			}
			return c.finish(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// read runs the source into the task, and closes done if it ends well.
func (c *coordinator) read(ctx context.Context, splits <-chan sdk.Split, done chan<- struct{}) {
	c.workers.Go(func() {
		switch err := c.source.Read(ctx, splits, c.task); {
		case errors.Is(err, errLastCut):
		case err != nil:
			c.fail(err)
		case c.task.holding:
			c.fail(c.misbehaved(errors.New("its last batch asked to be held for another")))
		default:
			close(done)
		}
	})
}

// enumerate asks for splits on the side, since a listing can take long.
func (c *coordinator) enumerate(ctx context.Context, answers chan<- enumeration) {
	e := enumeration{request: c.tracker.Request()}
	c.workers.Go(func() {
		var err error
		if e.result, err = c.source.Splits(ctx, e.request); err != nil {
			c.fail(err)
			return
		}
		answers <- e
	})
}

func (c *coordinator) finish(ctx context.Context) error {
	if err := c.checkpoint(ctx, last); err != nil {
		return err
	}
	c.acks.drain()
	return nil
}

// when says whether a checkpoint is taken if nothing has changed, and whether rows follow it.
type when uint8

const (
	ifChanged when = iota
	always
	last
)

func (c *coordinator) checkpoint(ctx context.Context, w when) error {
	began := time.Now()
	cut, err := c.task.barrier(ctx, w == always || c.tracker.Changed(), w == last)
	if err != nil || cut == nil {
		return err
	}
	if err := c.tracker.Advance(cut.positions); err != nil {
		return c.misbehaved(err)
	}
	cut.Source = c.tracker.TakeDelta()

	c.step("decide", cut.N)
	decide := &state.Decide{Attempt: c.id, Checkpoint: cut.Checkpoint, JobID: c.meter.read().JobID}
	if err := c.apply(state.Command{Decide: decide}); err != nil {
		return err
	}
	if len(cut.Rejects) > 0 {
		c.rejects.changed()
	}
	for _, file := range cut.stale {
		_ = os.Remove(file) // else the next attempt does
	}
	if len(cut.Tokens) > 0 {
		if err := c.committer.commit(ctx, sdk.Checkpoint{Generation: c.generation, Epoch: c.id.Epoch, N: cut.N}, cut.Tokens); err != nil {
			return err
		}
	}
	c.progressed = c.progressed || len(cut.positions) > 0
	c.meter.update(func(s *Status) { s.Checkpoint, s.CheckpointTook = cut.N, time.Since(began) })
	if c.replay != nil {
		return nil
	}

	c.step("ack", cut.N)
	c.acks.send(c.tracker.Splits())
	c.step("done", cut.N)
	c.assign()
	return nil
}
