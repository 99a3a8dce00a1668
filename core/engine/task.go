package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/reject"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// task takes a source's batches to a sink's writer.
//
// It has no queue of its own: a batch is handled in the call that delivers it, and
// the plugins' connections, whose windows are bounded in bytes, hold those before
// and after. A barrier is a turn between two batches. Since each batch carries the
// positions that follow it, whatever was counted up to there is a consistent cut.
type task struct {
	*attempt
	writer   Writer
	plan     sdk.Plan
	keeper   *keeper
	statuses *statuses
	// urgent asks the coordinator for a checkpoint now.
	urgent chan struct{}
	// awaited says that some split waits for others to finish.
	awaited atomic.Bool
	// holding says that the reader has kept the turn between two batches.
	holding bool

	// turn guards all below. It is a channel so that waiters are served in order.
	turn     chan struct{}
	datasets map[sdk.Dataset]*datasetState
	// n is the number of the next checkpoint.
	n uint64
	// at holds the last position of each split, and moved those since the last cut.
	at     map[string][]byte
	moved  map[string]sdk.Position
	counts checkpoint.Counts
	trail  *reject.Trail
	// replayed is how far a replay has come since the last cut.
	replayed *checkpoint.Replay
	// seq is the place of the next record.
	seq         int64
	reloadTaken uint64
	wrote       bool
	unflushed   int64
	ended       bool
}

// errLastCut ends a reader whose rows would follow the attempt's last checkpoint.
var errLastCut = errors.New("the last checkpoint is cut")

func newTask(ctx context.Context, a *attempt) (*task, error) {
	t := &task{
		attempt: a, plan: a.sink.Planned(), urgent: make(chan struct{}, 1), turn: make(chan struct{}, 1),
		datasets: map[sdk.Dataset]*datasetState{}, n: a.restored.Decided,
		at: map[string][]byte{}, moved: map[string]sdk.Position{},
	}
	// A flow that is made again may append to the same table, so its numbers start from the clock.
	t.keeper, t.statuses, t.seq = newKeeper(a), newStatuses(a), cmp.Or(a.restored.Seq, time.Now().UnixMicro())
	replies := host.Replies{
		Console: a.opts.Console,
		Refuse: func(r sdk.Reject) error {
			t.statuses.rejected(r.Dataset, 1)
			return t.keeper.refused(r)
		},
		Progress: a.noteProgress,
	}
	var err error
	if t.trail, err = reject.OpenTrail(filepath.Join(a.dir, "trail", a.sinkID), a.restored.Trail, a.id.Epoch, a.opts.Spec.RejectLogBytes); err != nil {
		return nil, err
	}
	if a.shape.Sink.Spooled {
		t.writer = &spooler{attempt: a, ctx: ctx, hurry: t.hurry}
		a.committer.refused = func(byDataset map[string]int64) {
			t.keeper.rejectsInHub.Store(true)
			t.statuses.refused(byDataset)
		}
	} else if t.writer, err = a.sink.Writer(ctx, replies); err != nil {
		return nil, err
	}
	// An idle flow too must notice that its sink has gone.
	a.workers.Go(func() {
		a.fail(t.writer.Wait())
		t.keeper.discard()
	})
	return t, nil
}

func (t *task) take(ctx context.Context) error {
	select {
	case t.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if t.ended {
		<-t.turn
		return errLastCut
	}
	return nil
}

// inTurn runs one of the reader's calls. With hold, the turn is kept for the next.
func (t *task) inTurn(ctx context.Context, hold bool, call func() error) error {
	if !t.holding {
		if err := t.take(ctx); err != nil {
			return err
		}
	}
	// A failed call keeps the turn too: what it left half done must reach no checkpoint.
	if err := call(); err != nil {
		return err
	}
	if t.holding = hold; !hold {
		<-t.turn
	}
	return nil
}

func (t *task) hurry() {
	select {
	case t.urgent <- struct{}{}:
	default:
	}
}

// Propose implements host.Output.
func (t *task) Propose(ctx context.Context, d sdk.Dataset, s *arrow.Schema) (layout sdk.Layout, err error) {
	var refusal error
	err = t.inTurn(ctx, t.holding, func() error {
		if layout, err = t.settle(ctx, d, s); t.mayPark(d, err) {
			delete(t.datasets, d)
			refusal = &sdk.Refusal{Reason: err.Error()}
			return nil
		}
		return err
	})
	return layout, cmp.Or(err, refusal)
}

// mayPark reports whether the source may go on without a dataset. A parked one must
// be reloaded, so what may be a slip in the spec stops a run that is only starting.
func (t *task) mayPark(d sdk.Dataset, err error) bool {
	unfit, ok := errors.AsType[unfitError](err)
	return ok && t.shape.Source.Reloads && (!unfit.inSpec || t.flowing || t.statuses.get(d).State == sdk.Parked || t.hasWorked(d))
}

// hasWorked reports whether the spec has run as it is now: for d or, if that is new, for another dataset.
func (t *task) hasWorked(d sdk.Dataset) bool {
	same := func(known checkpoint.Dataset) bool {
		return known.Recipe == t.opts.Launcher.Recipe(known.Dataset).Digest()
	}
	if known := t.restored.Datasets.Get(d); known.Recipe != "" {
		return same(known)
	}
	return slices.ContainsFunc(t.restored.Datasets, same)
}

// Emit implements host.Output.
func (t *task) Emit(ctx context.Context, b host.SourceBatch) error {
	if !t.holding && (len(b.Rejects) > 0 || t.keeper.rejectsInHub.Load() && b.Count > 0) {
		if err := t.keeper.awaitRoom(ctx, t.hurry); err != nil {
			return err
		}
	}
	return t.inTurn(ctx, b.Hold, func() error { return t.handle(ctx, b) })
}

// contain is deferred. Checking every offset of every batch would cost more than the
// operators do. So a damaged one can make them panic, which must cost this flow alone.
func (t *task) contain(err *error, batchOf any) {
	if p := recover(); p != nil {
		t.log.Debug("panic", "stack", string(debug.Stack()))
		*err = sdk.Fatalf("cannot handle a batch of %s from plugin %s: %v", batchOf, t.shape.Source.Plugin, p)
	}
}

func (t *task) handle(ctx context.Context, b host.SourceBatch) (err error) {
	defer t.contain(&err, b.Dataset)
	if n := len(b.Rejects); n > 0 && b.Rejects[n-1].Continues && !b.Hold {
		return t.misbehaved(errors.New("it left a rejected record unfinished"))
	}
	t.flowing, t.reloadTaken = true, max(t.reloadTaken, b.ReloadTaken)
	for _, status := range b.Statuses {
		t.statuses.report(status)
	}
	counts := checkpoint.Counts{Skipped: b.Skipped, DataLossEvents: b.DataLossEvents}
	if b.Event != sdk.NoEvent {
		if err := t.passEvent(b.Rows, &counts); err != nil {
			return err
		}
		b.Event = sdk.NoEvent
	}
	o := t.place(b)
	if err := t.keep(b.Dataset, sourceRejects(b, o), o); err != nil {
		return err
	}
	if b.Count > 0 {
		if err := t.passRows(ctx, b, o, &counts); err != nil {
			return err
		}
	}
	t.counts = t.counts.Plus(counts)
	t.meter.count(counts)

	t.advance(b.Positions)
	if b.Lag != nil {
		t.meter.update(func(s *Status) { s.Lag = *b.Lag })
	}
	return nil
}

func (t *task) advance(positions []sdk.Position) {
	for _, p := range positions {
		if before, known := t.at[p.Split]; known && !p.Finished && bytes.Equal(before, p.Value) {
			continue
		}
		t.at[p.Split], t.moved[p.Split] = p.Value, p
		if p.Finished {
			delete(t.at, p.Split)
			if t.awaited.Load() {
				t.hurry()
			}
		}
	}
}

func (t *task) write(rows host.Rows, target *arrow.Schema, counts *checkpoint.Counts) error {
	if rows.Count == 0 && rows.Event == sdk.NoEvent {
		return nil
	}
	counts.Processed += rows.Count
	for _, kind := range rows.Kinds {
		if kind == sdk.UpdateBefore {
			counts.Processed-- // an update is one change
		}
	}
	// Deletes alone may rightly leave a target as it was.
	if rows.Count > 0 && (len(rows.Kinds) == 0 || slices.ContainsFunc(rows.Kinds, func(k sdk.RowKind) bool { return k != sdk.Delete })) {
		t.statuses.written(rows.Dataset)
	}
	t.control.show(rows)
	defer t.watch("write")()
	if err := t.writer.Write(rows, t.n, target); err != nil {
		return err
	}
	t.wrote = true
	if t.unflushed += rows.Count; t.plan.SinkKind == sdk.Plain && t.unflushed >= t.opts.Spec.FlushRows {
		_, err := t.stage()
		return err
	}
	return nil
}

func (t *task) stage() (sdk.Token, error) {
	t.unflushed = 0
	return t.writer.Stage(sdk.Checkpoint{Generation: t.generation, Epoch: t.id.Epoch, N: t.n})
}

// cut is a task's part of a checkpoint.
type cut struct {
	checkpoint.Checkpoint
	positions map[string]sdk.Position
	// stale lists files that are of no use once it is decided.
	stale []string
}

// barrier stages all that the task has handled. It returns nil if that is nothing,
// unless forced. After a last barrier the task takes no more.
func (t *task) barrier(ctx context.Context, force, last bool) (*cut, error) {
	if err := t.take(ctx); err != nil {
		return nil, err
	}
	c, err := t.cut(force)
	if err != nil {
		return nil, err
	}
	t.ended = last
	<-t.turn
	return c, nil
}

func (t *task) cut(force bool) (*cut, error) {
	if !force && !t.wrote && len(t.moved) == 0 && t.counts.IsZero() && t.keeper.isEmpty() && t.statuses.isEmpty() && t.reloadTaken == 0 && t.replayed == nil {
		return nil, nil
	}
	t.step("stage", t.n)
	c := &cut{Checkpoint: checkpoint.Checkpoint{N: t.n}, positions: t.moved}
	if t.wrote {
		done := t.watch("stage")
		token, err := t.stage()
		done()
		if err != nil {
			return nil, err
		}
		if len(token) > 0 {
			c.Tokens = []sdk.Token{token}
		}
	}
	var rejected checkpoint.Counts
	var err error
	if c.Rejects, rejected, err = t.keeper.seal(); err != nil {
		return nil, err
	}
	if c.Schemas, err = t.changedSchemas(); err != nil {
		return nil, err
	}
	if err := t.sealTrail(c); err != nil {
		return nil, err
	}
	c.Counts, c.Replay, t.replayed = t.counts.Plus(rejected), t.replayed, nil
	c.Datasets, c.ReloadTaken, c.Seq = t.statuses.take(), t.reloadTaken, t.seq
	t.n, t.reloadTaken = t.n+1, 0
	t.moved, t.counts, t.wrote = map[string]sdk.Position{}, checkpoint.Counts{}, false
	return c, nil
}
