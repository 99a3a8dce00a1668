package e2e

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

// trickle produces ids to all partitions until end is called. sent counts them.
func (c *spread) trickle() (sent *atomic.Int64, end func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	sent, outcome := new(atomic.Int64), make(chan error, 1)
	go func() {
		var err error
		for round := 0; ctx.Err() == nil && err == nil; round++ {
			err = c.broker.Produce(topic, kafkabed.Values(int32(round%3), ids(10*round, 10*round+10)...)...)
			sent.Add(10)
			time.Sleep(20 * time.Millisecond)
		}
		outcome <- err
	}()
	return sent, func() {
		cancel()
		must(c.t, <-outcome)
	}
}

// These are the steps of docs/operations.md.
func TestARollingRestartUnderLoadIsExactAndNoRetry(t *testing.T) {
	c := newSpread(t, "--health-interval", "10s", "--health-timeout", "5s")
	c.want(c.Nodes[0], http.StatusOK, "POST "+storagePath, obj{"path": t.TempDir()})
	sent, end := c.trickle()
	job := c.begin(c.Nodes[0]).text("jobId")
	c.awaitTasks(c.Nodes[0], 3)

	leader := c.Leader()
	for _, n := range append(c.Others(leader), leader) {
		other := c.Others(n)[0]
		c.awaitTotal(other, sent.Load()+1)
		if code := n.Stop(); code != 0 {
			t.Errorf("%s exits with %d", n.Name, code)
		}
		if f := c.awaitTotal(other, sent.Load()+1); slices.Contains(f.Workers, n.Name) {
			t.Errorf("%s has stopped, and the tasks are on %v", n.Name, f.Workers)
		}
		n.Start()
		testbed.Eventually(t, "all nodes to be up", func() bool {
			var all client.Topology
			c.want(other, http.StatusOK, "GET /admin/cluster", nil).into(&all)
			return all.Warning == "" && !slices.ContainsFunc(all.Nodes, func(n client.Node) bool { return n.Status != client.NodeUp })
		})
	}

	c.awaitTasks(leader, 3)
	end()
	if f := c.awaitTotal(leader, sent.Load()); f.RetryCount != 0 || f.JobID != job || f.AssignedWorkerID == leader.Name {
		t.Errorf("after the restarts: %+v", f.JobStatus)
	}
	wantRows(t, c.stopAndRead(leader), ids(0, int(sent.Load()))...)
}
