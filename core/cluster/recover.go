package cluster

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// Recover makes the stopped member in dir a cluster of its own, and returns the names of the members
// that it drops. What they decided without it is lost, so its flows are stopped as after a restore.
// The caller must hold the lock on the data directory.
func Recover(dir string, log hclog.Logger) (dropped []string, err error) {
	n, err := load(dir, Config{}, log)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	if fresh, err := empty(n.store, n.snapshots); err != nil {
		return nil, err
	} else if fresh {
		return nil, fmt.Errorf("%s holds no state to recover: use the data directory of a node that was a member", dir)
	}
	_, transport := raft.NewInmemTransport(raft.ServerAddress(n.id))
	members, err := raft.GetConfiguration(n.raftConfig(), newFSM(n.end), n.store, n.store, n.snapshots, transport)
	if err != nil {
		return nil, err
	} else if len(members.Servers) == 1 && string(members.Servers[0].ID) == n.id {
		return nil, errors.New("this node is its cluster's only member, so no quorum is lost: just start it")
	}
	r := &recovery{fsm: n.fsm, n: n, members: members}
	err = raft.RecoverCluster(n.raftConfig(), r, n.store, n.store, n.snapshots, transport, votersOf(n.id))
	return r.dropped, err
}

// recovery changes the state between Raft's replay of the log, and the snapshot that replaces that.
type recovery struct {
	*fsm
	n       *Node
	members raft.Configuration
	dropped []string
}

func (r *recovery) Snapshot() (raft.FSMSnapshot, error) {
	if r.broken != nil {
		return nil, r.broken
	}
	others := map[string]bool{}
	for _, s := range r.members.Servers {
		others[string(s.ID)] = true
	}
	for id := range r.state.Cluster.Nodes {
		others[id] = true
	}
	delete(others, r.n.id)
	for id := range others {
		r.dropped = append(r.dropped, r.n.contactOf(id).Name)
		r.state.RemoveNode(id)
	}
	if self := r.state.Cluster.Nodes[r.n.id]; self != nil {
		self.Drained, self.Leaving = false, false
	}
	r.state.GoBack(time.Now().UnixMilli(), "the cluster was recovered from a lost quorum")
	// This comes first. After a crash the node is then of no use to the old cluster, and can be recovered again.
	err := r.n.amend(func(i *identity) bool {
		i.Cluster, i.Pledge, i.Peers = newID(), nil, nil
		return true
	})
	if err != nil {
		return nil, err
	}
	return r.fsm.Snapshot()
}
