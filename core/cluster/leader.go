package cluster

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/runnelhq/runnel/core/state"
)

// electionWait is how long after the loss of a leader requests still wait for the next.
const electionWait = 3 * time.Second

// An era lasts as long as this node sees the same leader in the same term, or sees none.
type era struct {
	leader string
	term   uint64
	since  time.Time
	ctx    context.Context
	cancel context.CancelCauseFunc
	// current is closed once this node, as the leader, has applied all that earlier terms committed.
	current chan struct{}
}

func (n *Node) newEra(leader string, term uint64) *era {
	e := &era{leader: leader, term: term, since: time.Now(), current: make(chan struct{})}
	e.ctx, e.cancel = context.WithCancelCause(n.life)
	return e
}

func (n *Node) watchLeader() {
	r, events := n.raft(), make(chan raft.Observation, 1)
	r.RegisterObserver(raft.NewObserver(events, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	for {
		_, id := r.LeaderWithID()
		if old, leader, term := n.era.Load(), string(id), r.CurrentTerm(); leader != old.leader || leader != "" && term != old.term {
			e := n.newEra(leader, term)
			n.era.Store(e)
			old.cancel(errorf(ErrUnavailable, "the leader was lost"))
			n.announce(e)
			if leader == n.id {
				n.tasks.Go(func() { n.takeOffice(e) })
			}
		}
		select {
		case <-events:
		case <-n.life.Done():
			return
		}
	}
}

func (n *Node) announce(e *era) {
	if n.lone() {
		return
	} else if e.leader == "" {
		n.log.Info("the cluster has no leader in reach")
		n.client.CloseIdleConnections() // they may lead nowhere now
	} else {
		n.log.Info("the cluster has a leader", "leader", n.contactOf(e.leader).Name, "term", e.term)
	}
}

func (n *Node) takeOffice(e *era) {
	for await(e.ctx, n.raft().Barrier(time.Second)) != nil || n.raft().CurrentTerm() != e.term {
		if !pause(e.ctx, 20*time.Millisecond) {
			return
		}
	}
	close(e.current)
	if !n.lone() {
		n.checkHealth(e)
	}
}

// office waits until this node's state is current as the leader's. It fails at once if the node does not lead.
func (n *Node) office(ctx context.Context) (*era, error) {
	e := n.era.Load()
	if e.leader != n.id {
		return nil, errNotLogged
	}
	select {
	case <-e.current:
		return e, nil
	case <-e.ctx.Done():
	case <-ctx.Done():
	}
	return nil, errNotLogged
}

// awaitLeader waits out an election, but fails promptly once there has been no leader for longer than one takes.
func (n *Node) awaitLeader(ctx context.Context) (*era, error) {
	for {
		e := n.era.Load()
		if err := n.Err(); err != nil {
			return nil, n.unavailable()
		} else if e.leader != "" {
			return e, nil
		}
		select {
		case <-e.ctx.Done():
		case <-time.After(max(time.Until(e.since.Add(electionWait)), 100*time.Millisecond)):
			return nil, errNoLeader
		case <-ctx.Done():
			return nil, errNoLeader
		}
	}
}

// unavailable is the error of a node that is done.
func (n *Node) unavailable() error { return errorf(ErrUnavailable, "%v", n.Err()) }

// Leader returns the id of the leader that this node hears from, if any.
func (n *Node) Leader() string { return n.era.Load().leader }

// Serves reports whether requests can succeed here, as far as the node knows.
func (n *Node) Serves() bool {
	return n.Err() == nil && (n.lone() || n.Leader() != "" && n.store.room() == nil)
}

// Leads reports whether this node is the leader, as far as it knows.
func (n *Node) Leads() bool {
	e := n.era.Load()
	select {
	case <-e.current:
		return e.ctx.Err() == nil
	default:
		return false
	}
}

// Lead runs task whenever this node leads and its state is current, until ctx ends.
// The task's context ends with the leadership.
func (n *Node) Lead(ctx context.Context, task func(context.Context)) {
	if n.lone() {
		task(ctx)
		return
	}
	for ctx.Err() == nil && n.Err() == nil {
		e := n.era.Load()
		leading, cancel := within(ctx, e.ctx)
		select {
		case <-e.current:
			task(leading)
		case <-leading.Done():
		}
		<-leading.Done()
		cancel()
	}
}

// Resign hands the leadership to another master, if this node has it and one is fit. It reports whether it did.
func (n *Node) Resign() bool {
	e := n.era.Load()
	if e.leader != n.id || n.Err() != nil {
		return false
	}
	votes := n.suffrage()
	var heirs []string
	n.View(func(all *state.State) {
		for id, node := range all.Cluster.Nodes {
			if f := n.followers.get(id); id != n.id && votes[id] && !node.Stopping && !f.full && time.Since(f.agreed) < electionTimeout {
				heirs = append(heirs, id)
			}
		}
	})
	for _, id := range heirs {
		ctx, cancel := context.WithTimeout(e.ctx, 3*electionTimeout)
		if await(ctx, n.raft().LeadershipTransferToServer(raft.ServerID(id), raft.ServerAddress(id))) == nil {
			<-ctx.Done()
		}
		cancel()
		if e.ctx.Err() != nil {
			// The heir may still need this node's vote.
			_, _ = n.awaitLeader(n.life)
			return true
		}
	}
	return false
}
