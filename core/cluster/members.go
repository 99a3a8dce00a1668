package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/runnelhq/runnel/core/state"
)

// roster lists the members by name. A node that Raft knows may have yet to register.
func (n *Node) roster() (nodes []state.Node) {
	votes := n.suffrage()
	n.View(func(all *state.State) {
		for id, node := range all.Cluster.Nodes {
			nodes = append(nodes, *node)
			delete(votes, id)
		}
	})
	for id, voter := range votes {
		c := n.contactOf(id)
		nodes = append(nodes, state.Node{ID: id, Name: c.Name, Address: c.Address, Master: voter, Worker: !voter})
	}
	if !slices.ContainsFunc(nodes, func(node state.Node) bool { return node.ID == n.id }) {
		nodes = append(nodes, n.describe())
	}
	slices.SortFunc(nodes, func(a, b state.Node) int { return strings.Compare(a.Name+" "+a.ID, b.Name+" "+b.ID) })
	return nodes
}

// Find returns the member that has a name or an id.
func (n *Node) Find(name string) (state.Node, error) {
	var names []string
	for _, node := range n.roster() {
		if node.Name == name || node.ID == name {
			return node, nil
		}
		names = append(names, node.Name)
	}
	return state.Node{}, errorf(state.ErrMissing, "the cluster has no node %.80q; it has %s", name, strings.Join(names, ", "))
}

// admit is the leader's part of Enter. A node takes the place of a dead one of the same name.
func (n *Node) admit(ctx context.Context, a application) (none struct{}, err error) {
	n.changing.Lock()
	defer n.changing.Unlock()
	e, err := n.office(ctx)
	if err != nil {
		return none, err
	} else if n.wasRemoved(a.Node.ID) {
		return none, errRemoved(a.Node.Name)
	}
	for _, old := range n.roster() {
		if old.Name != a.Node.Name || old.ID == a.Node.ID {
			continue
		} else if _, err := n.ask(ctx, old.ID); err == nil {
			return none, errorf(state.ErrConflict, "the running node at %s is called %s already: pass another --node-id", old.Address, old.Name)
		} else if err := n.expel(ctx, e, old); err != nil {
			return none, awaitMasters(err)
		}
	}
	id, address := raft.ServerID(a.Node.ID), raft.ServerAddress(a.Node.ID)
	switch voter, member := n.suffrage()[a.Node.ID]; {
	case !member:
		n.log.Info("a node joins", "node", a.Node.Name, "address", a.Node.Address)
		err = await(ctx, n.raft().AddNonvoter(id, address, 0, requestWait))
	case a.CaughtUp && a.Node.Master && !voter:
		err = await(ctx, n.raft().AddVoter(id, address, 0, requestWait))
	case a.CaughtUp && !a.Node.Master && voter:
		if err := n.CanSpare(ctx, a.Node); err != nil {
			return none, awaitMasters(err)
		}
		err = await(ctx, n.raft().DemoteVoter(id, 0, requestWait))
	}
	return none, raftError(err)
}

// errTooFewUp refuses what would lose the quorum.
var errTooFewUp = errorf(state.ErrConflict, "too few masters are up")

// awaitMasters lets a node that starts try again, and not exit, since a master may only have been slow to answer.
func awaitMasters(err error) error {
	if errors.Is(err, errTooFewUp) {
		return errorf(ErrUnavailable, "%v", err)
	}
	return err
}

// CanSpare refuses if the masters that answer would be no quorum without node.
func (n *Node) CanSpare(ctx context.Context, node state.Node) error {
	votes := n.suffrage()
	if !votes[node.ID] {
		return nil
	}
	delete(votes, node.ID)
	if spare(votes, func(string) bool { return true }) < 0 {
		return errorf(state.ErrConflict, "node %s is the only master: add another first", node.Name)
	}
	reports := n.askAll(ctx, n.roster())
	if spare(votes, func(id string) bool { return reports[id] != nil && !reports[id].Full }) < 0 {
		return errorf(errTooFewUp, "without node %s, the masters that are up would be no quorum: first start or remove those that are down", node.Name)
	}
	return nil
}

// expel takes the vote first: a node that learns of its removal exits, and must not be needed by then.
func (n *Node) expel(ctx context.Context, e *era, node state.Node) error {
	if err := n.CanSpare(ctx, node); err != nil {
		return err
	} else if err := await(ctx, n.raft().RemoveServer(raft.ServerID(node.ID), 0, requestWait)); err != nil {
		return raftError(err)
	}
	n.log.Info("a node is removed", "node", node.Name, "id", node.ID)
	return n.decree(e, state.ClusterCommand{Remove: node.ID})
}

type removal struct {
	ID string `json:"id"`
	// Willing says that the node itself asks.
	Willing bool `json:"willing"`
}

// remove is the leader's part of Remove and Leave.
func (n *Node) remove(ctx context.Context, r removal) (none struct{}, err error) {
	n.changing.Lock()
	defer n.changing.Unlock()
	e, err := n.office(ctx)
	if err != nil || n.wasRemoved(r.ID) {
		return none, err
	}
	node, err := n.Find(r.ID)
	if err != nil {
		return none, err
	}
	if !r.Willing {
		if _, err := n.ask(ctx, r.ID); err == nil {
			return none, errorf(state.ErrConflict, "node %s is running: stop it first, or let it hand on its work with `runnel cluster leave %[1]s`", node.Name)
		}
	} else if r.ID == n.id {
		if err := n.CanSpare(ctx, node); err != nil {
			return none, err
		}
		n.Resign()
		return none, errNotLogged
	}
	return none, n.expel(ctx, e, node)
}

// Remove ends the membership of a node that is dead.
func (n *Node) Remove(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestWait)
	defer cancel()
	if _, err := removeCall().atLeader(ctx, n, removal{ID: id}); err != nil {
		return err
	}
	return n.Sync(ctx)
}

// Leave ends this node's membership. Then it is done, with [ErrLeft].
func (n *Node) Leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestWait)
	defer cancel()
	n.leaving.Store(true)
	_, err := removeCall().atLeader(ctx, n, removal{ID: n.id, Willing: true})
	if err == nil || errors.Is(n.Err(), ErrLeft) {
		n.retire()
		return nil
	}
	return err
}

// retire ends a node that is no member any more, also for later starts.
func (n *Node) retire() {
	err := n.amend(func(i *identity) bool {
		i.Removed = true
		return true
	})
	if err != nil {
		n.log.Warn("cannot note that this node was removed", "error", err)
	}
	if n.leaving.Load() {
		n.end(ErrLeft)
	} else {
		n.end(errRemoved(n.Name()))
	}
}

func errRemoved(name string) error {
	return fmt.Errorf("this node, %s, was removed from its cluster; %s", name, startAfresh)
}
