package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/runnelhq/runnel/core/state"
)

// reportWait is how long a node may take to say how it is.
const reportWait = 1500 * time.Millisecond

// report is what a node says of itself just now.
type report struct {
	Node    state.Node `json:"node"`
	Applied uint64     `json:"applied"`
	Entered bool       `json:"entered,omitempty"`
	Full    bool       `json:"full,omitempty"`
}

func (n *Node) report(context.Context, struct{}) (report, error) {
	return report{n.describe(), n.fsm.applied(), n.entered.Load(), n.store.room() != nil}, nil
}

func (n *Node) ask(ctx context.Context, id string) (report, error) {
	ctx, cancel := context.WithTimeout(ctx, reportWait)
	defer cancel()
	return reportCall().at(ctx, n, id, struct{}{})
}

// askAll returns the reports of those that answer.
func (n *Node) askAll(ctx context.Context, nodes []state.Node) map[string]*report {
	reports := map[string]*report{}
	var mu sync.Mutex
	var group sync.WaitGroup
	for _, node := range nodes {
		group.Go(func() {
			if r, err := n.ask(ctx, node.ID); err == nil {
				mu.Lock()
				defer mu.Unlock()
				reports[node.ID] = &r
			}
		})
	}
	group.Wait()
	return reports
}

// Topology is the cluster as one node sees it.
type Topology struct {
	// Cluster is empty until one is founded or joined, and Leader while there is none in reach.
	Cluster, Self, Leader string
	Members               []Member
	Maintenance           bool
	// Spare is how many more masters may fail. It is negative without a quorum.
	Spare   int
	Warning string
}

// Member is a node's record, and what it says of itself.
type Member struct {
	state.Node
	// The rest is known only if it has Answered.
	Answered, Starting, DiskFull bool
	// Lag is how many entries of the log it has yet to apply.
	Lag uint64
}

// Topology asks every member how it is. It needs no quorum.
func (n *Node) Topology(ctx context.Context) Topology {
	nodes := n.roster()
	reports := n.askAll(ctx, nodes)
	t := Topology{Cluster: n.identity().Cluster, Self: n.id, Leader: n.Leader()}
	var applied uint64
	for _, r := range reports {
		applied = max(applied, r.Applied)
	}
	for _, node := range nodes {
		m := Member{Node: node}
		if r := reports[node.ID]; r != nil {
			m.Address, m.Version, m.Master, m.Worker = r.Node.Address, r.Node.Version, r.Node.Master, r.Node.Worker
			m.Answered, m.Starting, m.DiskFull, m.Lag = true, !r.Entered, r.Full, applied-r.Applied
		}
		t.Members = append(t.Members, m)
	}
	n.View(func(all *state.State) { t.Maintenance = all.Cluster.Maintenance })
	t.Spare, t.Warning = n.margin(func(id string) bool { return reports[id] != nil && !reports[id].Full })
	for _, m := range t.Members {
		if m.DiskFull && t.Spare <= 0 {
			t.Warning = fmt.Sprintf("the disk of node %s is full, and the cluster has no master to spare: make room there", m.Name)
		}
	}
	return t
}

// margin says how far the cluster is from losing its quorum. A cluster of one needs no telling.
func (n *Node) margin(fine func(id string) bool) (left int, warning string) {
	votes := n.suffrage()
	left = spare(votes, fine)
	var voters int
	for _, voter := range votes {
		if voter {
			voters++
		}
	}
	switch up := left + voters/2 + 1; {
	case len(votes) == 0:
		return left, "this node has yet to join a cluster; its log says what it waits for"
	case left < 0:
		return left, fmt.Sprintf("the cluster has no quorum: %d of %d masters are up. Start the others or, if they are lost for good, run `runnel cluster recover`", up, voters)
	case left > 0 || len(votes) == 1:
		return left, ""
	case up < voters:
		return left, fmt.Sprintf("one more failure would lose the quorum: %d of %d masters are up. Start or replace the others", up, voters)
	}
	return left, fmt.Sprintf("one more failure would lose the quorum: it takes 3 masters to outlast one, and the cluster has %d", voters)
}

// Stats is what a node knows without asking another.
type Stats struct {
	Leads, HasLeader, DiskFull bool
	Term                       uint64
	Nodes                      []state.Node
	// Spare and Warning go by the leader's checks.
	Spare   int
	Warning string
	// Entries and Bytes count the commands that this process has applied.
	Entries, Bytes int64
}

// Stats returns the figures for metrics.
func (n *Node) Stats() Stats {
	e := n.era.Load()
	s := Stats{Leads: e.leader == n.id, HasLeader: e.leader != "", DiskFull: n.store.room() != nil, Term: e.term, Nodes: n.roster()}
	down := map[string]bool{}
	for _, node := range s.Nodes {
		// Without a leader, nobody keeps the verdicts true.
		down[node.ID] = node.Down || !s.HasLeader && node.ID != n.id
	}
	s.Spare, s.Warning = n.margin(func(id string) bool { return !down[id] })
	n.fsm.mu.RLock()
	defer n.fsm.mu.RUnlock()
	s.Entries, s.Bytes = n.fsm.entries, n.fsm.bytes
	return s
}
