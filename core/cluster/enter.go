package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/runnelhq/runnel/core/state"
)

const enterPause = 200 * time.Millisecond

// Enter finds the node's cluster or founds it, and returns once the node is a member whose state is
// current. It waits for as long as there is no quorum, and says in the log what it waits for.
func (n *Node) Enter(ctx context.Context) error {
	if n.entered.Load() {
		return nil
	}
	ctx, cancel := within(ctx, n.life)
	defer cancel()
	began := time.Now()
	var said string
	var saidAt time.Time
	for {
		err := n.tryToEnter(ctx, began)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err == nil {
			break
		} else if !errors.Is(err, ErrUnavailable) {
			return err
		}
		if since := time.Since(saidAt); err.Error() != said && since > 2*time.Second || since > time.Minute {
			said, saidAt = err.Error(), time.Now()
			n.log.Info("waiting for the cluster", "cause", said)
		}
		pause(ctx, enterPause)
	}
	n.tasks.Go(func() {
		n.survey(n.life) // so that every member has this node's address first-hand
		n.keepInTouch()
	})
	return nil
}

// tryToEnter fails with ErrUnavailable if it is worth another try.
func (n *Node) tryToEnter(ctx context.Context, began time.Time) error {
	pledged := n.identity().Pledge
	replies := n.survey(ctx)
	if err := n.unwelcome(replies); err != nil {
		return err
	}
	var err error
	if n.raft() == nil {
		if err = n.chooseCluster(ctx, replies, pledged, began); err == nil {
			err = n.startMember()
		}
	}
	if err == nil {
		err = n.enrol(ctx, replies)
	}
	if i := slices.IndexFunc(replies, func(r reply) bool { return r.err != nil }); i >= 0 && errors.Is(err, ErrUnavailable) {
		worst := slices.MinFunc(replies, func(a, b reply) int { return cmp.Or(b.gravity()-a.gravity(), cmp.Compare(a.address, b.address)) })
		return fmt.Errorf("%w; %w", err, worst.problem())
	}
	return err
}

func (r reply) gravity() int {
	switch {
	case errors.Is(r.err, errWrongToken), errors.Is(r.err, otherKey), errors.Is(r.err, errWireVersion):
		return 2
	case r.err != nil:
		return 1
	}
	return 0
}

// unwelcome returns a refusal that shows this node to be the odd one out. One stray node must not stop the others.
func (n *Node) unwelcome(replies []reply) error {
	var odd []reply
	var welcomed bool
	for _, r := range replies {
		switch {
		case r.err == nil:
			welcomed = true
		case errors.Is(r.err, otherKey) && r.card != nil && r.Leader != "":
			return r.problem()
		case errors.Is(r.err, otherCluster) && n.alone() && slices.Contains(n.config.Join, r.address):
			return fmt.Errorf("%w, and this data directory holds a hub of its own; %s", r.problem(), startAfresh)
		case r.gravity() == 2:
			odd = append(odd, r)
		}
	}
	onlyJoins := n.raft() == nil && n.config.Expect == 0
	if len(odd) > 0 && !welcomed && !n.alone() && (onlyJoins || 2*len(odd) > len(replies)) && (n.raft() != nil || len(n.config.Join) > 0) {
		return odd[0].problem()
	}
	return nil
}

// enrol has the leader take the node in: first without a vote, until it has caught up.
func (n *Node) enrol(ctx context.Context, replies []reply) error {
	leader := n.Leader()
	for _, r := range replies {
		if r.err == nil && r.Cluster != "" {
			leader = cmp.Or(leader, r.Leader)
		}
	}
	if leader == "" {
		return errorf(ErrUnavailable, "there is no leader yet, which takes more than half of the masters")
	}
	ask := func(caughtUp bool) error {
		ctx, cancel := context.WithTimeout(ctx, 2*requestWait)
		defer cancel()
		_, err := admitCall().at(ctx, n, leader, application{n.describe(), caughtUp})
		return err
	}
	if err := ask(false); err != nil {
		return err
	} else if err := n.Sync(ctx); err != nil {
		return err
	} else if err := ask(true); err != nil {
		return err
	}
	return n.register()
}

type application struct {
	Node     state.Node `json:"node"`
	CaughtUp bool       `json:"caughtUp"`
}
