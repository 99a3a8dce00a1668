package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// listenFirst is how long a node that could found a cluster alone waits for calls from members of an earlier one.
const listenFirst = 3 * time.Second

// chooseCluster gives a fresh node a cluster: one that exists or, if nobody knows of any, a new one.
//
// The fresh master with the lowest id makes a plan, and asks the others to pledge themselves to it.
// It founds the cluster only if all do. A pledge is durable and exclusive, and holds until the
// planner is seen to have dropped the plan. So no node is counted for two clusters.
// pledged is this node's pledge from before the replies were fetched.
func (n *Node) chooseCluster(ctx context.Context, replies []reply, pledged *pledge, began time.Time) error {
	var cards []*card
	for _, r := range replies {
		if r.err == nil {
			cards = append(cards, r.card)
		}
	}
	own := n.identity().Pledge
	if i := slices.IndexFunc(cards, func(c *card) bool {
		return c.Cluster != "" && (c.Leader != "" || own != nil && c.Cluster == own.Cluster)
	}); i >= 0 {
		return n.adopt(cards[i].Cluster)
	}
	if pledged != nil {
		planner := n.contactOf(pledged.Founders[0]).Name
		if !slices.ContainsFunc(cards, func(c *card) bool {
			return (c.ID == pledged.Founders[0] || c.Name == planner) && c.Pledged != pledged.Cluster
		}) {
			return errorf(ErrUnavailable, "node %s is about to found the cluster", planner)
		} else if err := n.release(pledged); err != nil {
			return err
		}
	}
	if n.book.knowsCluster() || slices.ContainsFunc(cards, func(c *card) bool { return c.SawCluster }) {
		return errorf(ErrUnavailable, "a cluster exists, but has no leader: start more than half of its masters, or run `runnel cluster recover` on one")
	} else if n.config.Expect == 0 {
		return errorf(ErrUnavailable, "no node of --join belongs to a cluster yet; to found one, pass --bootstrap-expect")
	}
	founders, err := n.plan(cards, replies, began)
	if err != nil {
		return err
	}
	return n.found(ctx, founders)
}

// plan returns the founders, with this node first, if it is for this node to found the cluster now.
func (n *Node) plan(cards []*card, replies []reply, began time.Time) ([]*card, error) {
	founders := []*card{n.card()}
	for _, c := range cards {
		if c.Expect == n.config.Expect && c.ID < n.id || c.Expect > n.config.Expect {
			return nil, errorf(ErrUnavailable, "node %s will found the cluster once %d fresh masters have met", c.Name, c.Expect)
		} else if c.Master && !slices.ContainsFunc(founders, func(f *card) bool { return f.ID == c.ID || f.Name == c.Name }) {
			founders = append(founders, c)
		}
	}
	if len(founders) < n.config.Expect {
		return nil, errorf(ErrUnavailable, "%d of %d fresh masters have met, each with a --node-id of its own", len(founders), n.config.Expect)
	}
	if n.config.Expect == 1 {
		n.book.mu.Lock()
		quiet := min(time.Since(began), time.Since(n.book.stranger))
		n.book.mu.Unlock()
		if slices.ContainsFunc(replies, func(r reply) bool { return r.err != nil && slices.Contains(n.config.Join, r.address) }) {
			return nil, errorf(ErrUnavailable, "a node of --join may belong to a cluster")
		} else if quiet < cmp.Or(n.config.listenFirst, listenFirst) {
			return nil, errorf(ErrUnavailable, "listening for members of an earlier cluster, before founding one")
		}
	}
	return founders, nil
}

func (n *Node) found(ctx context.Context, founders []*card) error {
	plan := &pledge{Cluster: newID()}
	for _, f := range founders {
		plan.Founders = append(plan.Founders, f.ID)
	}
	if err := n.pledgeTo(plan); err != nil {
		return err
	}
	agreed := n.identity().Pledge == plan
	for _, f := range founders[1:] {
		if agreed {
			r := n.hello(ctx, f.Address, plan)
			agreed = r.err == nil && r.Pledged == plan.Cluster
		}
	}
	if !agreed || n.book.knowsCluster() {
		return cmp.Or(n.release(plan), errorf(ErrUnavailable, "the fresh masters do not agree yet"))
	}
	n.log.Info("founding a cluster", "masters", len(founders))
	return n.adopt(plan.Cluster)
}

// pledgeTo binds the node to a plan, unless it is bound to another node's, or knows of a cluster.
func (n *Node) pledgeTo(plan *pledge) error {
	return n.amend(func(i *identity) bool {
		free := i.Cluster == "" && (i.Pledge == nil || i.Pledge.Founders[0] == plan.Founders[0])
		i.Pledge, i.Peers = plan, n.book.all()
		return free && slices.Contains(plan.Founders, n.id) && !n.book.knowsCluster()
	})
}

func (n *Node) release(plan *pledge) error {
	return n.amend(func(i *identity) bool {
		same := i.Pledge == plan
		i.Pledge = nil
		return same
	})
}

func (n *Node) adopt(cluster string) error {
	return n.amend(func(i *identity) bool {
		i.Cluster, i.Peers = cluster, n.book.all()
		return true
	})
}
