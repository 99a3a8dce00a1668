package engine

import (
	"context"
	"errors"
	"net"
	"runtime/debug"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/exchange"
	"github.com/runnelhq/runnel/core/link"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// task takes a source's batches to a sink's writer: its own, or that of the task which owns their keys.
//
// It has no queue of its own: a batch is handled in the call that delivers it, and
// the plugins' connections, whose windows are bounded in bytes, hold those before
// and after. A barrier is a turn between two batches. Since each batch carries the
// positions that follow it, whatever was reported up to there is a consistent cut.
type task struct {
	*site
	desk   desk
	output *output
	// mesh is nil unless rows are exchanged, with the tasks on nodes.
	mesh  *exchange.Mesh
	nodes []string
	// given is nil until the reader has started.
	given     chan link.Splits
	mayReject atomic.Bool
	// holding says that the reader has kept the turn between two batches.
	holding bool

	// turn guards all below. It is a channel so that waiters are served in order.
	turn     chan struct{}
	datasets map[sdk.Dataset]*routes
	standing link.Standing
	// seq is the place of the next record, had the other tasks read none since the last barrier.
	seq   int64
	ended bool
}

// errLastCut ends a reader whose rows would follow the attempt's last checkpoint.
var errLastCut = errors.New("the last checkpoint is cut")

// newTask returns one that is paused.
func newTask(ctx context.Context, s *site, d desk, a link.Assignment) (*task, error) {
	t := &task{site: s, desk: d, nodes: a.Workers, turn: make(chan struct{}, 1), datasets: map[sdk.Dataset]*routes{}}
	t.turn <- struct{}{}
	var err error
	if t.output, err = newOutput(ctx, s, d, a.N); err == nil && a.Keyed && s.count > 1 {
		t.mesh = s.opts.Worker.post.Open(ctx, a, t.output.deliver, s.fail)
	}
	return t, err
}

func (t *task) connect(ctx context.Context) error {
	if t.mesh == nil {
		return nil
	}
	return t.mesh.Connect(func(to int) (net.Conn, error) { return t.opts.Worker.dial(ctx, t.nodes[to], exchangeStream) })
}

func (t *task) give(ctx context.Context, splits link.Splits) error {
	if t.given == nil {
		t.given = make(chan link.Splits)
		t.workers.Go(func() { t.fail(t.read(ctx, splits)) })
		return nil
	}
	select {
	case t.given <- splits:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// read runs the source into the task, and feeds it its splits, until the attempt ends.
func (t *task) read(ctx context.Context, queue link.Splits) error {
	splits, ended := make(chan sdk.Split), make(chan error, 1)
	t.workers.Go(func() { ended <- t.source.Read(ctx, splits, t) })
	for open := true; ; {
		var next sdk.Split
		var take chan<- sdk.Split
		if len(queue.Splits) > 0 {
			next, take = queue.Splits[0], splits
		} else if queue.Last && open {
			close(splits)
			open = false
		}
		select {
		case take <- next:
			queue.Splits = queue.Splits[1:]
		case more := <-t.given:
			queue = link.Splits{Splits: append(queue.Splits, more.Splits...), Last: more.Last}
		case err := <-ended:
			switch {
			case errors.Is(err, errLastCut):
			case err != nil:
				return err
			case t.holding:
				return t.misbehaved(errors.New("its last batch asked to be held for another"))
			case open:
				return t.misbehaved(errors.New("it stopped reading before it had all its splits"))
			default:
				if err := t.desk.ended(ctx); err != nil {
					return err
				}
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *task) pause(ctx context.Context, p link.Pause) (sdk.Token, error) {
	if err := t.take(ctx); err != nil {
		return nil, err
	}
	if t.mesh != nil {
		if err := t.mesh.Align(); err != nil {
			return nil, err
		}
	}
	token, err := t.output.barrier()
	if t.ended = p.Last; err == nil && p.Last {
		<-t.turn
	}
	return token, err
}

func (t *task) resume(_ context.Context, r link.Resume) error {
	t.seq = r.Seq
	t.hear(r.Standing)
	<-t.turn
	return nil
}

func (t *task) hear(s link.Standing) {
	if t.standing = s; s.MayReject {
		t.mayReject.Store(true)
	}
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

// Propose implements host.Output.
func (t *task) Propose(ctx context.Context, d sdk.Dataset, s *arrow.Schema) (layout sdk.Layout, err error) {
	var refusal *sdk.Refusal
	err = t.inTurn(ctx, t.holding, func() error {
		if layout, err = t.settle(ctx, d, s, true); errors.As(err, &refusal) {
			return nil
		}
		return err
	})
	if refusal != nil {
		return layout, refusal
	}
	return layout, err
}

// Emit implements host.Output.
func (t *task) Emit(ctx context.Context, b host.SourceBatch) error {
	if !t.holding && (len(b.Rejects) > 0 || t.mayReject.Load() && b.Count > 0) {
		if err := t.desk.awaitRoom(ctx); err != nil {
			return err
		}
	}
	return t.inTurn(ctx, b.Hold, func() error { return t.handle(ctx, b) })
}

// contain is deferred. Checking every offset of every batch would cost more than the
// operators do. So a damaged one can make them panic, which must cost this flow alone.
func (s *site) contain(err *error, batchOf any) {
	if p := recover(); p != nil {
		s.log.Debug("panic", "stack", string(debug.Stack()))
		*err = sdk.Fatalf("cannot handle a batch of %s from plugin %s: %v", batchOf, s.shape.Source.Plugin, p)
	}
}
