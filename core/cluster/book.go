package cluster

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/runnelhq/runnel/core/state"
)

// contact is what a node says of itself whenever it calls or answers.
type contact struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// book holds what other nodes last said of themselves. The state has addresses too, but
// it changes only with a quorum, and a quorum may need the new addresses first.
type book struct {
	mu       sync.Mutex
	contacts map[string]contact
	// doubted holds the nodes for which the state's address is tried next.
	doubted map[string]bool
	// sawCluster says that some node belongs to a cluster, so that a fresh one must not found another.
	sawCluster bool
	// stranger is when a node with another token last called, and warned when that was last logged.
	stranger, warned time.Time
}

func (b *book) load(saved map[string]contact) {
	b.contacts, b.doubted = map[string]contact{}, map[string]bool{}
	maps.Copy(b.contacts, saved)
}

func (b *book) all() map[string]contact {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.contacts)
}

// doubt turns to a node's other address, after one has failed.
func (b *book) doubt(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, known := b.contacts[id]; known {
		b.doubted[id] = !b.doubted[id]
	}
}

func (b *book) knowsCluster() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sawCluster
}

// heard notes what a node said of itself, and keeps it for the next start if that is a member.
func (n *Node) heard(id, cluster string, c contact) {
	if id == n.id || n.wasRemoved(id) {
		return
	}
	b := &n.book
	b.mu.Lock()
	before, known := b.contacts[id]
	b.contacts[id], b.sawCluster = c, b.sawCluster || cluster != ""
	delete(b.doubted, id)
	b.mu.Unlock()
	if known && before.Address != c.Address {
		n.client.CloseIdleConnections()
	}
	if self := n.identity(); cluster == "" || cluster != self.Cluster || self.Peers[id] == c {
		return
	}
	err := n.amend(func(i *identity) bool {
		peers := map[string]contact{}
		maps.Copy(peers, i.Peers)
		maps.DeleteFunc(peers, func(id string, _ contact) bool { return n.wasRemoved(id) })
		peers[id], i.Peers = c, peers
		return true
	})
	if err != nil {
		n.log.Debug("cannot save a node's address", "node", c.Name, "error", err)
	}
}

// contactOf returns a node's name, and the address to try now.
func (n *Node) contactOf(id string) contact {
	n.book.mu.Lock()
	c, heard := n.book.contacts[id]
	doubted := n.book.doubted[id]
	n.book.mu.Unlock()
	n.View(func(all *state.State) {
		if known := all.Cluster.Nodes[id]; known != nil && (!heard || doubted && known.Address != "") {
			c = contact{known.Name, known.Address}
		}
	})
	if id == n.id {
		c.Name = n.Name()
	} else if c.Name == "" {
		c.Name = id
	}
	return c
}

// addresses lists every place at which another node was last known to be.
func (n *Node) addresses() (list []string) {
	contacts := n.book.all()
	n.View(func(all *state.State) {
		for id, c := range contacts {
			if !slices.Contains(all.Cluster.Removed, id) {
				list = append(list, c.Address)
			}
		}
		for id, node := range all.Cluster.Nodes {
			if id != n.id && node.Address != "" {
				list = append(list, node.Address)
			}
		}
	})
	slices.Sort(list)
	return slices.Compact(list)
}

func (n *Node) wasRemoved(id string) (gone bool) {
	n.View(func(all *state.State) { gone = slices.Contains(all.Cluster.Removed, id) })
	return gone
}
