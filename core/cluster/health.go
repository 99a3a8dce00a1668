package cluster

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/runnelhq/runnel/core/state"
)

const (
	// recheck follows a check that was refused or cut off. Unlike silence, that is no sign of a node that is only slow.
	recheck = 300 * time.Millisecond
	// A check is one byte, and so is its answer.
	fit, starting, full byte = 'y', 's', 'f'
)

var errStarting = errors.New("it is starting")

// answerChecks serves the leader's connection, which stays open so that its end tells of this node's death.
func (n *Node) answerChecks(conn net.Conn, _ string) {
	defer conn.Close()
	for b := []byte{0}; ; {
		if _, err := conn.Read(b); err != nil {
			return
		}
		if b[0] = fit; n.store.room() != nil {
			b[0] = full
		} else if !n.entered.Load() {
			b[0] = starting
		}
		if _, err := conn.Write(b); err != nil {
			return
		}
	}
}

// checkHealth watches every registered node while this one leads.
func (n *Node) checkHealth(e *era) {
	var group sync.WaitGroup
	defer group.Wait()
	watched, warned := map[string]context.CancelFunc{}, ""
	for {
		changed := n.Changed()
		members := map[string]bool{}
		n.View(func(all *state.State) {
			for id := range all.Cluster.Nodes {
				members[id] = true
			}
		})
		for id := range members {
			if watched[id] == nil {
				ctx, cancel := context.WithCancel(e.ctx)
				watched[id] = cancel
				group.Go(func() { n.watch(ctx, e, id) })
			}
		}
		for id, cancel := range watched {
			if !members[id] {
				cancel()
				delete(watched, id)
			}
		}
		if warning := n.Stats().Warning; warning != warned && warning != "" {
			n.log.Warn(warning)
			warned = warning
		} else if warning == "" {
			warned = ""
		}
		select {
		case <-changed:
		case <-e.ctx.Done():
			return
		}
	}
}

// watch keeps the state's word on one node in line with its checks.
func (n *Node) watch(ctx context.Context, e *era, id string) {
	health, c := n.config.Health, checker{n: n, id: id}
	defer c.hangUp()
	for failures := 0; ctx.Err() == nil; {
		began := time.Now()
		err := c.check(ctx)
		if ctx.Err() != nil {
			return
		}
		node, _ := n.Find(id)
		if failures++; err == nil {
			failures = 0
		}
		wait := health.Interval - time.Since(began)
		switch {
		case err == nil && node.Down:
			n.log.Info("a node is up again", "node", node.Name)
			if n.decree(e, state.ClusterCommand{Up: id}) != nil {
				wait = recheck
			}
		case err == nil:
		case node.Down:
			failures, wait = 0, min(wait, time.Second)
		case failures >= health.Failures:
			n.log.Warn("a node is down", "node", node.Name, "cause", err)
			_ = n.decree(e, state.ClusterCommand{Down: id}) // if not, after the next check
			wait = min(wait, time.Second)
		case !errors.Is(err, os.ErrDeadlineExceeded) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, errStarting):
			wait = min(wait, recheck)
		}
		c.idle(ctx, wait)
	}
}

// checker holds the connection to one node.
type checker struct {
	n       *Node
	id      string
	conn    net.Conn
	unwatch func() bool
}

func (c *checker) check(ctx context.Context) (err error) {
	if c.id == c.n.id {
		if c.n.store.room() != nil {
			c.n.Resign()
		}
		return nil
	}
	deadline := time.Now().Add(c.n.config.Health.Timeout)
	if c.conn == nil {
		dialing, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		conn, err := c.n.Dial(dialing, c.id, kindHealth)
		if err != nil {
			return err
		}
		c.conn, c.unwatch = conn, context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	b := []byte{0}
	_ = c.conn.SetDeadline(deadline)
	if _, err = c.conn.Write(b); err == nil {
		_, err = io.ReadFull(c.conn, b)
	}
	switch {
	case err != nil:
		c.hangUp()
	case b[0] == full:
		err = ErrDiskFull
	case b[0] != fit:
		err = errStarting
	}
	return err
}

// idle waits for the next check, or until the connection breaks.
func (c *checker) idle(ctx context.Context, wait time.Duration) {
	if c.conn == nil {
		pause(ctx, wait)
		return
	}
	_ = c.conn.SetDeadline(time.Now().Add(wait))
	if _, err := c.conn.Read([]byte{0}); !errors.Is(err, os.ErrDeadlineExceeded) {
		c.hangUp()
	}
}

func (c *checker) hangUp() {
	if c.conn != nil {
		c.unwatch()
		_ = c.conn.Close()
		c.conn = nil
	}
}
