package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/test/testbed"
)

func wantError(t *testing.T, err, class error, words ...string) {
	t.Helper()
	if err == nil || class != nil && !errors.Is(err, class) {
		t.Fatalf("got %v, want an error of the class %v", err, class)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

func TestAnyNodeWritesAndEveryNodeReadsIt(t *testing.T) {
	members := three(t)
	for i := range 30 {
		writer := members[i%3]
		if writer.add(i); count(writer.Node) != i+1 {
			t.Fatalf("write %d is not in its own node's view", i+1)
		} else if got := members[(i+1+i/15)%3].count(); got != i+1 {
			t.Fatalf("after write %d, another node reads %d", i+1, got)
		}
	}
	leader, rest := split(members...)
	err := rest[0].apply(counter(3))
	if _, ok := errors.AsType[*state.Refusal](err); !ok || !errors.Is(err, state.ErrConflict) {
		t.Errorf("a forwarded refusal is %#v", err)
	}
	last, term := leader.raft().LastIndex(), leader.raft().CurrentTerm()
	var group sync.WaitGroup
	for i := range 60 {
		group.Go(func() { _ = members[i%3].Sync(t.Context()) })
	}
	group.Wait()
	if leader.raft().LastIndex() != last && leader.raft().CurrentTerm() == term {
		t.Error("reads wrote to the log")
	}
}

func TestWritesTakeEffectOnceThroughTheLossOfLeaders(t *testing.T) {
	members := three(t)
	for round, lose := range []func(*member){
		(*member).kill, (*member).stop,
		func(m *member) { m.net.Cut(m.config.Name, testbed.Silence) },
		func(m *member) { m.net.Cut(m.config.Name, testbed.Reset) },
	} {
		leader, rest := split(members...)
		rest[0].count()
		before := rest[0].Stats().Entries
		var acked, unknown atomic.Int64
		ctx, cancel := context.WithCancel(t.Context())
		var group sync.WaitGroup
		for i := range 8 {
			group.Go(func() {
				for j := 0; ctx.Err() == nil; j++ {
					c := counter(1)
					c.Keys.Add.Key = fmt.Sprint("k", round, "-", i, "-", j)
					if err := rest[i%2].Apply(c); err == nil {
						acked.Add(1)
					} else if unknown.Add(1); !errors.Is(err, ErrUnavailable) {
						t.Error(err)
					}
				}
			})
		}
		testbed.Eventually(t, "writes", func() bool { return acked.Load() > 20 })
		lose(leader)
		split(rest...)
		then := acked.Load()
		testbed.Eventually(t, "writes under the next leader", func() bool { return acked.Load() > then+20 })
		cancel()
		group.Wait()
		rest[0].count()
		var made int64
		rest[0].View(func(s *state.State) {
			for key := range s.Keys.Versions {
				if strings.HasPrefix(key, fmt.Sprint("k", round, "-")) {
					made++
				}
			}
		})
		// The leader's verdicts are entries too.
		if entries := rest[0].Stats().Entries - before; made < acked.Load() || made > acked.Load()+unknown.Load() || entries > made+3 {
			t.Fatalf("round %d: %d writes were acknowledged and %d left open; %d took effect, in %d entries", round, acked.Load(), unknown.Load(), made, entries)
		}
		leader.net.Heal(leader.config.Name)
		start(leader)
		leader.count()
	}
}

func TestACutOffLeaderNeitherReadsNorWrites(t *testing.T) {
	members := three(t)
	leader, rest := split(members...)
	led := make(chan context.Context, 100)
	go leader.Lead(t.Context(), func(ctx context.Context) { led <- ctx })
	term := <-led
	leader.net.Cut(leader.config.Name, testbed.Silence)
	wantError(t, leader.Sync(t.Context()), ErrUnavailable)
	<-term.Done()
	wantError(t, leader.Apply(counter(1)), ErrUnavailable, "no quorum", "nothing was done")
	if seen := leader.Topology(t.Context()); seen.Spare != -1 || len(seen.Members) != 3 || !strings.Contains(seen.Warning, "1 of 3") {
		t.Errorf("without a quorum, the topology is %+v", seen)
	}
	rest[0].add(0)
	leader.net.Heal(leader.config.Name)
	if got := leader.count(); got != 1 {
		t.Errorf("the former leader reads %d", got)
	}
}

func TestWorkersMakeNoQuorum(t *testing.T) {
	members := plan(t, 2)
	worker := members[0].joiner("w")
	worker.config.Master = false
	start(append(members, worker)...)
	worker.add(0)
	leader, rest := split(members...)
	if votes := leader.suffrage(); len(votes) != 3 || votes[worker.id] {
		t.Fatalf("the votes are %v", votes)
	}
	rest[0].kill()
	// Raft's own VerifyLeader would pass this, on the worker's word.
	wantError(t, leader.Sync(t.Context()), ErrUnavailable)
	wantError(t, worker.Apply(counter(2)), ErrUnavailable)
}

func TestALeaderHandsOn(t *testing.T) {
	leader, rest := split(three(t)...)
	testbed.Eventually(t, "the leader to resign", func() bool { return leader.Resign() || !leader.Leads() })
	if next, _ := split(append(rest, leader)...); next == leader {
		t.Error("it leads again")
	}
}

func TestAFollowerThatMissedASnapshotCatchesUp(t *testing.T) {
	members := plan(t, 3)
	for _, m := range members {
		m.config.snapshotEvery = 8
	}
	start(members...)
	leader, rest := split(members...)
	rest[0].kill()
	for i := range 30 {
		leader.add(i)
	}
	for _, m := range []*member{leader, rest[1]} {
		m.count()
		m.compact()
		if first, _ := m.store.FirstIndex(); m.raft().LastIndex()-first > 10 || first == 0 {
			t.Fatalf("the log holds entries %d to %d", first, m.raft().LastIndex())
		}
	}
	start(rest[0])
	if got, stats := rest[0].count(), rest[0].Stats(); got != 30 || stats.Entries >= 30 {
		t.Errorf("it reads %d, after %d entries", got, stats.Entries)
	}
}

func TestAMemberThatCannotReadTheLogStops(t *testing.T) {
	leader, rest := split(three(t)...)
	// While the members lack its level, a newer command is only refused, whatever its form.
	newKind := &raft.Log{Index: rest[0].fsm.applied(), Data: fmt.Appendf(nil, `{"version":%d,"level":%d,"claim":"new"}`, state.Version, state.Level+1)}
	refusal, _ := rest[0].fsm.Apply(newKind).(error)
	if wantError(t, refusal, state.ErrConflict, "upgrade it first"); rest[0].Err() != nil {
		t.Fatal(rest[0].Err())
	}
	rest[0].fsm.mu.Lock()
	for _, n := range rest[0].fsm.state.Cluster.Nodes {
		n.Level++
	}
	rest[0].fsm.mu.Unlock()
	rest[0].fsm.Apply(newKind)
	<-rest[0].Done()
	wantError(t, rest[0].Sync(t.Context()), ErrUnavailable, "upgrade Runnel")
	wantError(t, rest[0].Apply(counter(1)), ErrUnavailable, "upgrade Runnel")
	leader.add(0)
	leader.sees(rest[0].config.Name, "down", down)

	newer := fmt.Sprintf(snapshotHead, snapshotFormat, 1, state.Level+1) + "{}"
	wantError(t, rest[1].fsm.Restore(io.NopCloser(strings.NewReader(newer))), nil, "upgrade Runnel")
	wantError(t, rest[1].Err(), nil, "upgrade Runnel")
}
