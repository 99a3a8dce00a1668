package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// readPoint is the last command that was committed at some moment, by the word of the leader of Term.
type readPoint struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
}

// reads lets callers share a question to the leader. One that is under way is too old for a new caller.
type reads struct {
	mu     sync.Mutex
	asking bool
	next   *read
}

type read struct {
	done  chan struct{}
	point readPoint
	err   error
}

// Sync returns once View shows every command that any node had applied before the call. It writes nothing.
func (n *Node) Sync(ctx context.Context) error {
	if n.Err() != nil {
		return n.unavailable()
	} else if n.lone() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	_, err := n.sync(ctx)
	return err
}

func (n *Node) sync(ctx context.Context) (readPoint, error) {
	n.reads.mu.Lock()
	if n.reads.next == nil {
		n.reads.next = &read{done: make(chan struct{})}
	}
	r := n.reads.next
	if !n.reads.asking {
		n.reads.asking = true
		go n.askForReads()
	}
	n.reads.mu.Unlock()
	select {
	case <-r.done:
	case <-ctx.Done():
		return readPoint{}, errNoLeader
	}
	if r.err != nil {
		return readPoint{}, r.err
	}
	return r.point, n.catchUp(ctx, r.point.Index)
}

func (n *Node) askForReads() {
	for {
		n.reads.mu.Lock()
		r := n.reads.next
		n.reads.next, n.reads.asking = nil, r != nil
		n.reads.mu.Unlock()
		if r == nil {
			return
		}
		ctx, cancel := context.WithTimeout(n.life, requestWait)
		r.point, r.err = readCall().atLeader(ctx, n, struct{}{})
		cancel()
		close(r.done)
	}
}

// catchUp waits until this node has applied the command at index.
func (n *Node) catchUp(ctx context.Context, index uint64) error {
	for n.fsm.applied() < index {
		if n.Err() != nil {
			return n.unavailable()
		} else if err := n.store.room(); err != nil {
			return errorf(ErrDiskFull, "node %s lags behind, as the disk of %s is full: make room there, or use another node", n.Name(), n.dir)
		} else if ctx.Err() != nil {
			return errorf(ErrUnavailable, "node %s lags behind; try again, or use another node", n.Name())
		}
		short, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		_ = n.fsm.advanced.until(short, func() bool { return n.fsm.applied() >= index })
		cancel()
	}
	return nil
}

// readPoint is the leader's part of Sync.
func (n *Node) readPoint(ctx context.Context, _ struct{}) (readPoint, error) {
	e, err := n.office(ctx)
	if err != nil {
		return readPoint{}, err
	}
	committed, asked := n.raft().CommitIndex(), time.Now()
	// VerifyLeader sends heartbeats at once. But its verdict counts non-voters, and answers to heartbeats
	// from before the call, which a leader that wakes from a pause finds waiting. So they are counted here.
	n.raft().VerifyLeader()
	ctx, cancel := within(ctx, e.ctx)
	defer cancel()
	votes := n.suffrage()
	err = n.followers.updated.until(ctx, func() bool {
		return spare(votes, func(id string) bool {
			f := n.followers.get(id)
			return id == n.id || f.term == e.term && f.agreed.After(asked)
		}) >= 0
	})
	if err != nil {
		return readPoint{}, errNotLogged
	}
	index, err := n.lastCommand(committed)
	return readPoint{index, e.term}, err
}

// lastCommand passes over Raft's own entries, which the state machine never sees.
func (n *Node) lastCommand(index uint64) (uint64, error) {
	for ; index > n.fsm.applied(); index-- {
		var entry raft.Log
		if err := n.store.GetLog(index, &entry); errors.Is(err, raft.ErrLogNotFound) {
			break // compacted, and so applied
		} else if err != nil || entry.Type == raft.LogCommand {
			return index, err
		}
	}
	return min(index, n.fsm.applied()), nil
}
