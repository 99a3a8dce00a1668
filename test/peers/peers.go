// Package peers stands in for a cluster where a test must decide what each node knows, and
// who answers. Its nodes apply commands to one real state machine, and talk over loopback.
package peers

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/runnelhq/runnel/core/state"
)

// Cluster is some nodes with one state.
type Cluster struct {
	t     *testing.T
	mu    sync.Mutex
	state *state.State
	nodes map[string]*Node
}

// Node is a member.
type Node struct {
	cluster *Cluster
	id      string
	mux     *http.ServeMux
	server  *httptest.Server
	// stale, if set, is what it sees until it syncs. cut keeps it from the others.
	stale *state.State
	cut   bool
}

var errCut = errors.New("the node is cut off")

// New returns a cluster whose nodes have these ids, which are their names too.
func New(t *testing.T, ids ...string) *Cluster {
	c := &Cluster{t: t, state: state.New(), nodes: map[string]*Node{}}
	for _, id := range ids {
		n := &Node{cluster: c, id: id, mux: http.NewServeMux()}
		n.server = httptest.NewServer(n.mux)
		t.Cleanup(n.server.Close)
		c.nodes[id], c.state.Cluster.Nodes[id] = n, &state.Node{ID: id, Name: id, Level: state.Level, Worker: true}
	}
	return c
}

// Node returns a member.
func (c *Cluster) Node(id string) *Node { return c.nodes[id] }

// Edit changes the state directly.
func (c *Cluster) Edit(edit func(*state.State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(c.state)
}

// Lag keeps the node's view as it is now, until the node syncs.
func (n *Node) Lag() {
	n.cluster.Edit(func(s *state.State) {
		snapshot, err := s.Snapshot()
		if err == nil {
			n.stale, err = state.Restore(snapshot)
		}
		if err != nil {
			n.cluster.t.Error(err)
		}
	})
}

// Cut takes the node off the network, or puts it back.
func (n *Node) Cut(cut bool) { n.cluster.Edit(func(*state.State) { n.cut = cut }) }

func (n *Node) ID() string { return n.id }

func (n *Node) Mux() *http.ServeMux { return n.mux }

func (n *Node) Client() *http.Client { return &http.Client{Transport: n} }

func (n *Node) RoundTrip(r *http.Request) (*http.Response, error) {
	to, cut := n.cluster.nodes[r.URL.Host], false
	n.cluster.Edit(func(*state.State) { cut = n.cut || to == nil || to.cut })
	if cut {
		return nil, errCut
	}
	r = r.Clone(r.Context())
	r.URL.Host = to.server.Listener.Addr().String()
	return to.server.Client().Transport.RoundTrip(r)
}

func (n *Node) View(read func(*state.State)) {
	n.cluster.Edit(func(s *state.State) {
		if n.stale != nil {
			s = n.stale
		}
		read(s)
	})
}

func (n *Node) Sync(context.Context) (err error) {
	n.cluster.Edit(func(*state.State) {
		if n.cut {
			err = errCut
		} else {
			n.stale = nil
		}
	})
	return err
}

func (n *Node) Apply(c state.Command) error {
	err := n.Sync(context.Background())
	if c.From = n.id; err == nil {
		n.cluster.Edit(func(s *state.State) {
			if refused := s.Apply(c); refused != nil {
				err = &state.Refusal{Cause: refused}
			}
		})
	}
	return err
}
