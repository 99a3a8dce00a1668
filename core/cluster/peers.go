package cluster

import (
	"context"
	"errors"
	"net"
	"net/http"
)

// ErrUnavailable marks a request that needs a quorum, while there is none in reach.
var ErrUnavailable = errors.New("the cluster has no quorum")

// ID names this node in the state.
func (n *Node) ID() string { return localID }

// Sync returns once View shows every command that any node had applied before the call.
func (n *Node) Sync(context.Context) error { return nil }

// Changed returns a channel that closes once the state next changes by more than a routine command.
func (n *Node) Changed() <-chan struct{} {
	n.fsm.mu.RLock()
	defer n.fsm.mu.RUnlock()
	return n.fsm.changed
}

// Leads reports whether this node is the leader, as far as it knows.
func (n *Node) Leads() bool { return true }

// Lead runs task whenever this node leads and its state is current, until ctx ends.
// The task's context ends with the leadership.
func (n *Node) Lead(ctx context.Context, task func(context.Context)) { task(ctx) }

// Dial opens a stream of a kind to another node, whose handler for that kind gets the other end.
func (n *Node) Dial(ctx context.Context, node, kind string) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

// Handle serves the streams of a kind, each in a goroutine of its own. serve must close conn.
func (n *Node) Handle(kind string, serve func(conn net.Conn, from string)) {}

// Client sends HTTP requests to other nodes, as http://ID/path. They reach those nodes' Mux.
func (n *Node) Client() *http.Client { return http.DefaultClient }

// Mux serves the requests of other nodes.
func (n *Node) Mux() *http.ServeMux { return n.mux }
