package main

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

const (
	// The two rates of events differ a hundredfold.
	slowRate, fastRate = 500, 50_000
	// countedCheckpoints follow those that make the table.
	countedCheckpoints = 5
	// maxTrafficGrowth leaves room for longer numbers.
	maxTrafficGrowth = 0.05
)

// traffic is what the average checkpoint costs.
type traffic struct{ rows, entries, bytes float64 }

// raftLoad measures what a real flow's checkpoints put through Raft, and then how many such Raft can take.
func (b *bench) raftLoad(s *servers) error {
	broker, c := kafkabed.New(s, kfake.SeedTopics(partitions, "append0", "append1", "upsert0", "upsert1")), b.startTrio(s)
	var largest float64
	for _, mode := range []string{"append", "upsert"} {
		var at [2]traffic
		for i, rate := range []int{slowRate, fastRate} {
			at[i] = b.measureTraffic(c, broker, fmt.Sprint(mode, i), rate, mode == "upsert")
			fmt.Printf("A checkpoint of two workers, %s: %.0f rows, %.1f entries, %.0f bytes\n", mode, at[i].rows, at[i].entries, at[i].bytes)
			largest = max(largest, at[i].bytes)
		}
		growth := at[1].bytes/at[0].bytes - 1
		fmt.Printf("Raft traffic: %+.1f%% for %.0f times the rows. Target no more entries, and under %+.0f%%: %s\n",
			100*growth, at[1].rows/at[0].rows, 100*maxTrafficGrowth, verdict(at[1].entries <= at[0].entries && growth < maxTrafficGrowth))
	}
	c.close()
	measureCapacity(s, b.seed, int(largest))
	return nil
}

func (b *bench) measureTraffic(c *trio, broker *kafkabed.Broker, name string, rate int, keyed bool) traffic {
	s := c.s
	e, err := loadEvents(b.dir, rate*(countedCheckpoints+5), b.seed, keyed)
	s.must(err)
	c.create(name, broker.Addr, name, shortInterval, 2, keyed)
	coordinator := c.start(name, 2)
	finish := (&producer{rate: rate}).start(s, broker, name, e.Path)
	// Right after a checkpoint, the next is nearly an interval away.
	after := func(checkpoint uint64) (uint64, traffic) {
		f := c.await(coordinator, name, "a checkpoint", func(f client.Flow) bool {
			return f.LastCompletedCheckpointID >= checkpoint || f.TotalProcessedRows == int64(e.Rows)
		})
		return f.LastCompletedCheckpointID, traffic{
			float64(f.TotalProcessedRows), coordinator.Metric("runnel_raft_applied_entries_total"), coordinator.Metric("runnel_raft_applied_bytes_total"),
		}
	}
	s.sleep(shortInterval + 200*time.Millisecond)
	now, _ := after(0)
	first, before := after(now + 1)
	last, since := after(first + countedCheckpoints)
	finish()
	c.drain(coordinator, name, e.Rows)
	_, err = b.check(s.ctx, e.Latest, c.catalog, tableOf(name))
	if s.must(err); last == first {
		s.Fatalf("flow %s took too few checkpoints; is the machine busy?", name)
	}
	n := float64(last - first)
	return traffic{(since.rows - before.rows) / n, (since.entries - before.entries) / n, (since.bytes - before.bytes) / n}
}
