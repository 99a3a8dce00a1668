package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/cluster"
	"github.com/runnelhq/runnel/core/secret"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
	"github.com/runnelhq/runnel/test/testbed"
)

const (
	simulatedFlows    = 1000
	simulatedInterval = 10 * time.Second
	// capacitySpan is long enough for several snapshots.
	capacitySpan = 20 * time.Second
	maxRaftShare = 0.1
)

// A simulated flow sends a real flow's commands, and moves no rows.
type simulated struct {
	name    string
	node    *cluster.Node
	attempt state.Attempt
	// next is sent for each checkpoint, under a new N.
	next checkpoint.Checkpoint
	took series
}

// measureCapacity has three real nodes in this process take checkpoints of so many bytes: at an interval, and then without a pause.
func measureCapacity(s *servers, seed uint64, bytes int) {
	nodes := startRaft(s)
	flows := make([]*simulated, simulatedFlows)
	for i := range flows {
		flows[i] = newSimulated(nodes[i%len(nodes)], i, seed, bytes)
	}
	inAll := func(do func(i int, f *simulated) error) {
		var group errgroup.Group
		for i, f := range flows {
			group.Go(func() error { return do(i, f) })
		}
		s.must(group.Wait())
	}
	inAll(func(_ int, f *simulated) error { return f.begin() })
	defer host.Profile("raft", hclog.Default())()

	run := func(how string, interval time.Duration) (perSecond float64) {
		before, cpu, began := nodes[0].Stats(), ownCPU(), time.Now()
		inAll(func(i int, f *simulated) error {
			f.took = nil
			for due := began.Add(interval * time.Duration(i) / simulatedFlows); max(due.Sub(began), time.Since(began)) < capacitySpan; due = due.Add(interval) {
				time.Sleep(time.Until(due))
				if err := f.checkpoint(s.ctx); err != nil {
					return err
				}
			}
			return nil
		})
		seconds := time.Since(began).Seconds()
		var took series
		for _, f := range flows {
			took = append(took, f.took...)
		}
		s.must(nodes[0].Sync(s.ctx))
		after := nodes[0].Stats()
		fmt.Printf("%d flows %s: %.0f checkpoints, %.0f entries and %.2f MB a second, in %.2f cores; a checkpoint takes %.0f ms, p99 %.0f, most %.0f; %d elections; load %s\n",
			len(flows), how, float64(len(took))/seconds, float64(after.Entries-before.Entries)/seconds, float64(after.Bytes-before.Bytes)/seconds/1e6,
			(ownCPU()-cpu)/seconds, took.median(), took.percentile(99), slices.Max(took), after.Term-before.Term, loadAverage())
		return float64(len(took)) / seconds
	}
	share := run(fmt.Sprint("every ", simulatedInterval), simulatedInterval) / run("without a pause", 0)
	for _, n := range nodes {
		s.must(n.Sync(s.ctx))
		n.View(func(all *state.State) {
			for _, f := range flows {
				if p := all.Flows[f.name].Pipelines[f.attempt.Sink]; p.Decided != f.next.N || len(p.Uncommitted) > 0 {
					s.Fatalf("node %s has %d checkpoints of flow %s, want %d, all committed", n.Name(), p.Decided, f.name, f.next.N)
				}
			}
		})
	}
	fmt.Printf("Raft load: %.3f of what it can take. Target under %v: %s\n", share, maxRaftShare, verdict(share < maxRaftShare))
}

// startRaft returns three masters that talk over TLS on loopback, and sync their logs to disk.
func startRaft(s *servers) (nodes []*cluster.Node) {
	key, err := secret.Load(testbed.MasterKey, "")
	s.must(err)
	var addresses []string
	for _, port := range testbed.FreePorts(s, 3) {
		addresses = append(addresses, "127.0.0.1:"+port)
	}
	var entering errgroup.Group
	for _, address := range addresses {
		config := cluster.Config{Listen: address, Join: addresses, Expect: len(addresses), Master: true, Worker: true, Token: testbed.JoinToken, Key: key}
		n, err := cluster.Listen(s.TempDir(), config, hclog.NewNullLogger())
		s.must(err)
		s.Cleanup(func() { _ = n.Close() })
		nodes = append(nodes, n)
		entering.Go(func() error { return n.Enter(s.ctx) })
	}
	s.must(entering.Wait())
	return nodes
}

// newSimulated returns a flow of four partitions and two writers, whose tokens bring a checkpoint to about so many bytes.
func newSimulated(node *cluster.Node, i int, seed uint64, bytes int) *simulated {
	noise := rand.NewChaCha8([32]byte{byte(seed), byte(i), byte(i >> 8)})
	fill := func(size int) []byte {
		data := make([]byte, size)
		_, _ = io.ReadFull(noise, data)
		return data
	}
	f := &simulated{name: fmt.Sprint("flow", i), node: node, attempt: state.Attempt{Sink: "sink", Incarnation: fmt.Sprintf("%016d", i), Epoch: 1}}
	f.next.Counts.Processed, f.next.Source.Splits = 10_000, map[string]*checkpoint.Split{}
	for p := range partitions {
		id := fmt.Sprint(topic, "/", p)
		f.next.Source.Splits[id] = &checkpoint.Split{Split: sdk.Split{ID: id, Position: fill(80)}, Order: uint64(p)}
	}
	for _, c := range f.commands() {
		c.From = node.ID()
		encoded, _ := c.Encode()
		bytes -= len(encoded)
	}
	size := max(bytes, 8) * 3 / 4 / 2 // in base64
	f.next.Tokens = []sdk.Token{fill(size), fill(size)}
	return f
}

func (f *simulated) begin() error {
	if err := f.apply(state.Command{Flow: f.name, Save: &state.Save{FlowID: f.attempt.Incarnation, Revision: 1, Definition: state.Definition{Spec: make([]byte, 1000)}}}); err != nil {
		return err
	}
	return f.apply(state.Command{Flow: f.name, Begin: &state.Begin{Sink: f.attempt.Sink, Incarnation: f.attempt.Incarnation, Epoch: 1, Holder: f.name}})
}

func (f *simulated) commands() []state.Command {
	return []state.Command{
		{Flow: f.name, Decide: &state.Decide{Attempt: f.attempt, Checkpoint: f.next}},
		{Flow: f.name, Committed: &state.Committed{Attempt: f.attempt, N: f.next.N}},
	}
}

func (f *simulated) checkpoint(ctx context.Context) error {
	began := time.Now()
	for _, c := range f.commands() {
		if err := f.apply(c); err != nil {
			return err
		}
	}
	f.next.N, f.took = f.next.N+1, append(f.took, time.Since(began).Seconds()*1000)
	return ctx.Err()
}

// apply sends a command again while its outcome is unknown, as the engine does.
func (f *simulated) apply(c state.Command) error {
	for began := time.Now(); ; time.Sleep(pollEvery) {
		if err := f.node.Apply(c); !errors.Is(err, cluster.ErrUnavailable) || time.Since(began) > testbed.Patience {
			return err
		}
	}
}
