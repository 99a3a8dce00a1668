package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const helloWait = 2 * time.Second

// card is a node's answer to a hello.
type card struct {
	ID string `json:"id"`
	contact
	Cluster string `json:"cluster,omitempty"`
	Leader  string `json:"leader,omitempty"`
	// Others lists where it knows nodes to be.
	Others []string `json:"others,omitempty"`

	// These matter while it is fresh.
	Master     bool   `json:"master,omitempty"`
	Expect     int    `json:"expect,omitempty"`
	Pledged    string `json:"pledged,omitempty"`
	SawCluster bool   `json:"sawCluster,omitempty"`
}

func (n *Node) card() *card {
	self := n.identity()
	c := &card{
		ID: n.id, contact: contact{self.Name, n.config.Advertise}, Cluster: self.Cluster, Leader: n.Leader(), Others: slices.Concat(n.config.Join, n.addresses()),
		Master: n.config.Master, Expect: n.config.Expect, SawCluster: n.book.knowsCluster(),
	}
	if self.Pledge != nil {
		c.Pledged = self.Pledge.Cluster
	}
	return c
}

// A reply is what came of a hello. It may have both a card and an error.
type reply struct {
	address string
	*card
	err error
}

func (r reply) problem() error { return fmt.Errorf("cannot join the node at %s: %w", r.address, r.err) }

func (n *Node) hello(ctx context.Context, address string, ask *pledge) reply {
	ctx, cancel := context.WithTimeout(ctx, helloWait)
	defer cancel()
	conn, a, err := n.connect(ctx, address, preamble{Kind: kindHello, Ask: ask})
	if err == nil {
		_ = conn.Close()
		if a.Card == nil {
			err = errors.New("it sent no card")
		} else {
			n.heard(a.Card.ID, a.Card.Cluster, a.Card.contact)
		}
	}
	return reply{address, a.Card, err}
}

// survey greets every node that this one knows of, and those that they know of. It leaves out itself, and former members.
func (n *Node) survey(ctx context.Context) (replies []reply) {
	var mu sync.Mutex
	var group sync.WaitGroup
	greeted := map[string]bool{n.config.Advertise: true}
	var greet func([]string)
	greet = func(addresses []string) {
		for _, address := range addresses {
			if greeted[address] {
				continue
			}
			greeted[address] = true
			group.Go(func() {
				r := n.hello(ctx, address, nil)
				if r.card != nil && (r.ID == n.id || n.wasRemoved(r.ID)) {
					return
				}
				mu.Lock()
				defer mu.Unlock()
				if replies = append(replies, r); r.err == nil {
					greet(r.Others)
				}
			})
		}
	}
	mu.Lock()
	greet(slices.Concat(n.config.Join, n.addresses()))
	mu.Unlock()
	group.Wait()
	return replies
}

// keepInTouch greets the others whenever there is no leader. So addresses that have changed become known,
// a former member learns that it is one, and a node that has lost its disk learns that there is a cluster.
func (n *Node) keepInTouch() {
	for pause(n.life, electionTimeout) {
		if n.Leader() == "" {
			n.survey(n.life)
		}
	}
}
