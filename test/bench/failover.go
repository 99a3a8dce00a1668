package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	_ "modernc.org/sqlite" // for the catalog

	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

const (
	maxWithoutWrites = 3 * time.Second
	maxAfterKill     = 10 * time.Second
	maxAfterSilence  = 45 * time.Second

	// The events last a minute a round, and some more for the silences.
	failoverRate = 200
	// silences is few, since each takes up to 40 seconds.
	silences = 2
)

// failover takes nodes away under a flow with three tasks, and times the cluster's recovery.
func (b *bench) failover(s *servers) error {
	e, err := loadEvents(b.dir, failoverRate*60*(b.rounds+10), b.seed, false)
	s.must(err)
	broker, c := kafkabed.New(s, kfake.SeedTopics(partitions, topic)), b.startTrio(s)
	c.create(topic, broker.Addr, topic, shortInterval, 3, false)
	c.start(topic, 3)
	feed, landed := &producer{rate: failoverRate}, c.watchRows()
	finish := feed.start(s, broker, topic, e.Path)
	// No checkpoint from before the call can satisfy this.
	awaitNewRows := func() {
		sent := feed.sent.Load()
		c.poll("new rows in the table", func() bool { return landed() > sent })
	}
	leader := func([]*testbed.Node) *testbed.Node { return c.Leader() }
	coordinator := func(workers []*testbed.Node) *testbed.Node { return workers[0] }
	// The loss of one that leads would be noticed sooner.
	plain := func(workers []*testbed.Node) *testbed.Node { return c.Others(workers[0], c.Leader())[0] }
	writes := func(lost *testbed.Node) { c.awaitWrite(c.Others(lost)) }
	rows := func(*testbed.Node) { awaitNewRows() }
	kill, pause := (*testbed.Node).Kill, (*testbed.Node).Pause

	for _, fault := range []struct {
		what      string
		trials    int
		victim    func(workers []*testbed.Node) *testbed.Node
		strike    func(*testbed.Node)
		recovered func(lost *testbed.Node)
		target    time.Duration
	}{
		{"Writes after the leader's kill", b.rounds, leader, kill, writes, maxWithoutWrites},
		{"Rows after the coordinator's kill", b.rounds, coordinator, kill, rows, maxAfterKill},
		{"Rows after another worker's kill", b.rounds, plain, kill, rows, maxAfterKill},
		{"Rows after the coordinator's silence", min(b.rounds, silences), coordinator, pause, rows, maxAfterSilence},
		{"Rows after another worker's silence", min(b.rounds, silences), plain, pause, rows, maxAfterSilence},
	} {
		var took series
		led := 0
		for range fault.trials {
			c.awaitTasks(topic, 3)
			awaitNewRows()
			victim := fault.victim(c.awaitTasks(topic, 3))
			if victim == c.Leader() {
				led++
			}
			began := time.Now()
			fault.strike(victim)
			fault.recovered(victim)
			took = append(took, time.Since(began).Seconds())
			c.bringBack(victim)
		}
		fmt.Printf("%s: %v s in %d trials, of which %d hit the leader; load %s. Target at most %v: %s\n",
			fault.what, took, len(took), led, loadAverage(), fault.target, verdict(slices.Max(took) <= fault.target.Seconds()))
	}
	finish()
	c.drain(c.Nodes[0], topic, e.Rows)
	_, err = b.check(s.ctx, e.contents, c.catalog, tableOf(topic))
	return err
}

// awaitWrite returns once each of the nodes has taken a change.
func (c *trio) awaitWrite(nodes []*testbed.Node) {
	name := fmt.Sprint("group", time.Now().UnixNano())
	for _, n := range nodes {
		c.poll("a write", func() bool {
			name += "x" // a write that failed may yet take effect
			_, err := c.clients[n].Groups().Create(c.s.ctx, client.NewGroup{GroupName: name})
			return err == nil
		})
	}
}

// bringBack returns once a node that was killed or paused is up again, and the flow has taken it in.
func (c *trio) bringBack(n *testbed.Node) {
	c.await(c.Others(n)[0], topic, "the flow to go on", func(f client.Flow) bool { return f.Phase == "reading" && len(f.Workers) == 2 })
	if n.Running() {
		n.Resume()
	} else {
		n.Start()
	}
	c.await(c.Others(n)[0], topic, n.Name+"'s return", func(f client.Flow) bool { return f.Phase == "reading" && len(f.Workers) == 3 })
}

// watchRows returns a function that counts the rows in the catalog's only table, by its current snapshot.
func (c *trio) watchRows() func() int64 {
	db, err := sql.Open("sqlite", "file:"+c.catalogFile+"?mode=ro&_pragma=busy_timeout(1000)")
	c.s.must(err)
	c.s.Cleanup(func() { _ = db.Close() })
	var known string
	var rows int64
	return func() int64 {
		var location string
		if db.QueryRowContext(c.s.ctx, "SELECT metadata_location FROM iceberg_tables").Scan(&location) != nil || location == known {
			return rows // there may be no table yet
		}
		var table struct {
			Current   int64 `json:"current-snapshot-id"`
			Snapshots []struct {
				ID      int64 `json:"snapshot-id"`
				Summary struct {
					Rows int64 `json:"total-records,string"`
				}
			}
		}
		text, err := os.ReadFile(strings.TrimPrefix(location, "file://"))
		c.s.must(err)
		c.s.must(json.Unmarshal(text, &table))
		for _, snapshot := range table.Snapshots {
			if snapshot.ID == table.Current {
				known, rows = location, snapshot.Summary.Rows
			}
		}
		return rows
	}
}
