package engine

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/exchange"
	"github.com/runnelhq/runnel/core/link"
)

// Network is a node's way to the others.
type Network interface {
	ID() string
	Dial(ctx context.Context, node, kind string) (net.Conn, error)
	Handle(kind string, serve func(conn net.Conn, from string))
	// Changed returns a channel that closes when the nodes may have changed.
	Changed() <-chan struct{}
}

// The kinds of stream between workers.
const (
	taskStream     = "task"
	exchangeStream = "exchange"
)

const dialWait = 5 * time.Second

// Prepare makes a worker ready for a task of another's run, whose log takes the lines
// of log. Of the options, a task uses Spec, Launcher, DataDir, Files and Log.
// If it fails, the run goes on without this worker for a while.
type Prepare func(ctx context.Context, a link.Assignment, log hclog.SinkAdapter) (opts Options, done func(), err error)

// Worker is what the runs of one node share. It also does the tasks that other nodes' runs give it.
type Worker struct {
	network Network
	prepare Prepare
	post    exchange.Post

	mu sync.Mutex
	// occupants is keyed by flow id and sink.
	occupants map[[2]string]*occupant
}

type occupant struct {
	*site
	gone chan struct{}
}

// NewWorker takes tasks until ctx ends.
func NewWorker(ctx context.Context, network Network, prepare Prepare) *Worker {
	w := &Worker{network: network, prepare: prepare, occupants: map[[2]string]*occupant{}}
	network.Handle(taskStream, func(conn net.Conn, _ string) { w.host(ctx, conn) })
	network.Handle(exchangeStream, func(conn net.Conn, _ string) { w.post.Serve(conn) })
	return w
}

// Busy reports whether any attempt has plugins on this worker.
func (w *Worker) Busy() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.occupants) > 0
}

func (w *Worker) dial(ctx context.Context, node, kind string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	return w.network.Dial(ctx, node, kind)
}

var errSuperseded = errors.New("a later attempt has begun on this worker")

// occupy ends an earlier attempt's share of this worker, and waits until that has left the
// flow's scratch folders. Call vacate in any case.
func (w *Worker) occupy(ctx context.Context, s *site) (vacate func(), err error) {
	place, own := [2]string{s.flowID, s.sinkID}, &occupant{s, make(chan struct{})}
	for {
		w.mu.Lock()
		other := w.occupants[place]
		if other == nil {
			w.occupants[place] = own
		}
		w.mu.Unlock()
		switch {
		case other == nil:
			return func() {
				w.mu.Lock()
				defer w.mu.Unlock()
				delete(w.occupants, place)
				close(own.gone)
			}, nil
		case slices.Compare([]uint64{other.id.Generation, other.id.Epoch}, []uint64{s.id.Generation, s.id.Epoch}) >= 0:
			return func() {}, errSuperseded
		}
		other.fail(errSuperseded)
		select {
		case <-other.gone:
		case <-ctx.Done():
			return func() {}, ctx.Err()
		}
	}
}
