package cluster

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/test/testbed"
)

func (m *member) wipe() {
	m.kill()
	m.dir = m.t.TempDir()
}

func (m *member) move() {
	m.kill()
	m.gate = m.net.Gate(m.config.Name)
}

// wantMembers checks the state and Raft's configuration alike.
func (m *member) wantMembers(want ...*member) {
	m.t.Helper()
	m.count()
	votes, roster := m.suffrage(), m.roster()
	if len(votes) != len(want) || len(roster) != len(want) {
		m.t.Fatalf("the members are %+v, and the votes %v", roster, votes)
	}
	for _, w := range want {
		node, err := m.Find(w.config.Name)
		if voter, in := votes[w.id]; err != nil || !in || node.ID != w.id || node.Address != w.gate.Address || voter != w.config.Master {
			m.t.Errorf("%s is %+v, and the votes are %v", w.config.Name, node, votes)
		}
	}
}

// wantWaiting has a node try long enough to found a cluster, if it would.
func (m *member) wantWaiting(words ...string) {
	m.t.Helper()
	testbed.Eventually(m.t, "a reason to wait", func() bool {
		err := m.tryToEnter(m.t.Context(), time.Time{})
		wantError(m.t, err, ErrUnavailable)
		return !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) })
	})
	if cluster := m.identity().Cluster; cluster != "" {
		m.t.Fatalf("%s is in cluster %s", m.config.Name, cluster)
	}
}

func TestAllNodesComeBackWithNewAddresses(t *testing.T) {
	members := three(t)
	members[0].add(0)
	for _, m := range members {
		m.move()
	}
	for _, m := range members {
		m.config.Join = []string{members[0].gate.Address}
	}
	start(members...)
	members[1].add(1)
	members[2].wantMembers(members...)

	// Without --join, a node finds the others where it last heard from them.
	members[0].move()
	members[0].config.Join = nil
	start(members[0])
	members[1].wantMembers(members...)
}

func TestANodeWithAnEmptyDiskReplacesItself(t *testing.T) {
	members := three(t)
	members[0].add(0)
	for range 2 {
		leader, _ := split(members...)
		old := leader.id
		leader.wipe()
		// It would found a cluster alone, if nobody called.
		leader.config.Join, leader.config.Expect, leader.config.listenFirst = nil, 0, testbed.Patience
		start(leader)
		if leader.wantMembers(members...); leader.id == old || leader.count() != 1 || !leader.wasRemoved(old) {
			t.Fatalf("it had the id %s, and has %s; it reads %d", old, leader.id, leader.count())
		}
	}
}

func TestANodeThatCannotBeSparedYetWaitsForTheOtherMasters(t *testing.T) {
	members := three(t)
	_, rest := split(members...)
	demoted, away := rest[0], rest[1]
	demoted.stop()
	demoted.config.Master, demoted.config.Expect = false, 0
	away.stop()
	demoted.listen()
	testbed.Eventually(t, "the reason to wait", func() bool {
		err := demoted.tryToEnter(t.Context(), time.Time{})
		wantError(t, err, ErrUnavailable)
		return strings.Contains(err.Error(), "would be no quorum")
	})
	start(away, demoted)
	demoted.sees(demoted.config.Name, "only a worker", func(n state.Node) bool { return !n.Master })
}

func TestEmptyNodesFoundNoClusterBesideOneWithoutQuorum(t *testing.T) {
	members := three(t)
	members[0].wipe()
	members[1].wipe()
	testbed.Eventually(t, "the loss of the leader", func() bool { return members[2].Leader() == "" })
	third := members[0].joiner("n4")
	third.config.Expect = 3
	for _, m := range []*member{members[0], members[1], third} {
		m.listen()
	}
	for _, m := range []*member{members[0], members[1], third} {
		m.wantWaiting("a cluster exists", "recover")
	}
}

func TestTheOnlyMasterLearnsFromItsWorkerThatThereWasACluster(t *testing.T) {
	master := plan(t, 1)[0]
	master.config.Join = nil
	worker := master.joiner("w")
	worker.config.Master = false
	start(master, worker)
	master.wipe()
	master.listen()
	testbed.Eventually(t, "the worker's call", master.book.knowsCluster)
	master.wantWaiting("a cluster exists")
}

func TestMoreFreshNodesThanExpectedFoundOneCluster(t *testing.T) {
	members := plan(t, 5)
	for i, m := range members {
		m.config.Expect, m.config.Join = 2, []string{members[(i+1)%5].gate.Address}
		m.listen()
	}
	start(members...)
	members[3].wantMembers(members...)
}

func TestAPledgeHoldsUntilItsPlanIsDropped(t *testing.T) {
	members := plan(t, 3)
	a, b, c := members[0], members[1], members[2]
	for _, m := range members {
		m.listen()
	}
	first, second := &pledge{"first", []string{a.id, b.id}}, &pledge{"second", []string{c.id, b.id}}
	must(t, a.pledgeTo(first))
	if r := a.hello(t.Context(), b.gate.Address, first); r.err != nil || r.Pledged != "first" {
		t.Fatalf("the first plan gets %+v", r)
	}
	b.kill()
	b.listen()
	if r := c.hello(t.Context(), b.gate.Address, second); r.err != nil || r.Pledged != "first" {
		t.Fatalf("the second plan gets %+v", r)
	}
	a.kill()
	b.wantWaiting("n1 is about to found")
	start(members...)
	c.wantMembers(members...)
}

func TestStrangersAreRefusedAndChangeNothing(t *testing.T) {
	members := three(t)
	for words, spoil := range map[string]func(*member){
		"RUNNEL_JOIN_TOKEN differs": func(m *member) { m.config.Token = "the-token-of-somebody-else" },
		"master key differs":        func(m *member) { m.config.Key = keyOf(t, "the-key-of-somebody-else") },
		"pass another --node-id":    func(m *member) { m.config.Name = "n2" },
		"holds a hub of its own":    func(m *member) { must(t, open(t, m.dir).Close()) },
	} {
		stranger := members[0].joiner("stranger")
		spoil(stranger)
		stranger.listen()
		wantError(t, stranger.enter(), nil, words)
		stranger.kill()
	}
	members[1].wantMembers(members...)

	members[2].kill()
	members[2].config.Token = "the-token-of-somebody-else"
	members[2].listen()
	wantError(t, members[2].enter(), errWrongToken)
}

func TestRolesChangeAtARestart(t *testing.T) {
	members := plan(t, 2)
	start(members...)
	for _, master := range []bool{false, true, false} {
		members[1].stop()
		members[1].config.Master, members[1].config.Expect = master, 0
		start(members[1])
		members[0].wantMembers(members...)
	}
	members[0].stop()
	members[0].config.Master, members[0].config.Expect = false, 0
	members[0].listen()
	wantError(t, members[0].enter(), state.ErrConflict, "only master")
}

func TestRemovalKeepsTheQuorumAndIsForGood(t *testing.T) {
	leader, rest := split(three(t)...)
	dead, alive := rest[0], rest[1]
	id := dead.id
	dead.kill()
	wantError(t, alive.persist(func() error { return alive.Remove(t.Context(), leader.id) }), state.ErrConflict, "is running")
	wantError(t, alive.persist(func() error { return alive.Leave(t.Context()) }), state.ErrConflict, "no quorum")
	wantError(t, leader.persist(func() error { return leader.Leave(t.Context()) }), state.ErrConflict, "no quorum")
	must(t, alive.persist(func() error { return alive.Remove(t.Context(), id) }))
	alive.wantMembers(leader, alive)

	dead.listen()
	wantError(t, dead.enter(), nil, "was removed")
	dead.kill()
	_, err := Listen(dead.dir, dead.config, hclog.NewNullLogger())
	wantError(t, err, nil, "was removed")

	must(t, leader.persist(func() error { return leader.Leave(t.Context()) }))
	wantError(t, leader.Err(), ErrLeft)
	leader.kill()
	alive.add(0)
	alive.wantMembers(alive)
}

func TestANodeThatWasRemovedWhileCutOffStops(t *testing.T) {
	leader, rest := split(three(t)...)
	leader.net.Cut(rest[0].config.Name, testbed.Reset)
	must(t, leader.persist(func() error { return leader.Remove(t.Context(), rest[0].id) }))
	leader.net.Heal(rest[0].config.Name)
	<-rest[0].Done()
	wantError(t, rest[0].Err(), nil, "was removed")
}

func TestRecoveryGoesBackAndShutsTheOldMembersOut(t *testing.T) {
	members := three(t)
	survivor, old := members[0], members[1]
	survivor.add(0)
	for _, m := range members {
		m.kill()
	}
	_, err := Open(t.Context(), survivor.dir, hclog.NewNullLogger())
	wantError(t, err, ErrMember)
	dropped, err := Recover(survivor.dir, hclog.NewNullLogger())
	if slices.Sort(dropped); err != nil || !slices.Equal(dropped, []string{"n2", "n3"}) {
		t.Fatalf("dropped %v: %v", dropped, err)
	}
	start(survivor)
	survivor.add(1)
	survivor.View(func(s *state.State) {
		if s.Generation == 0 {
			t.Error("the state has its old generation")
		}
	})
	old.listen()
	wantError(t, old.enter(), nil, "was removed")
	old.wipe()
	start(old)
	if old.wantMembers(survivor, old); old.count() != 2 {
		t.Errorf("a new member reads %d", old.count())
	}
}

func TestANodeThatLostHalfOfItsFilesDoesNotStart(t *testing.T) {
	for _, lost := range []string{logFile, identityFile} {
		dir := t.TempDir()
		must(t, open(t, dir).Close())
		must(t, os.Remove(filepath.Join(dir, lost)))
		_, err := Open(t.Context(), dir, hclog.NewNullLogger())
		wantError(t, err, nil, lost, "empty data directory")
	}
}

func down(n state.Node) bool { return n.Down }

func up(n state.Node) bool { return !n.Down }

func TestADeadNodeIsDownWithoutWaitingForACheck(t *testing.T) {
	members := plan(t, 3)
	for _, m := range members {
		m.config.Health = Health{Interval: time.Hour, Timeout: time.Hour}
	}
	start(members...)
	leader, rest := split(members...)
	must(t, leader.apply(state.Command{Cluster: &state.ClusterCommand{Drain: rest[0].id}}))
	rest[0].kill()
	rest[1].sees(rest[0].config.Name, "down", down)
	start(rest[0])
	rest[1].sees(rest[0].config.Name, "up, and still drained", func(n state.Node) bool { return !n.Down && n.Drained })

	leader, rest = split(members...)
	leader.kill()
	rest[0].sees(leader.config.Name, "down for the next leader", down)
}

func TestASilentNodeIsDownAndComesBackByItself(t *testing.T) {
	leader, rest := split(three(t)...)
	name := rest[0].config.Name
	leader.net.Cut(name, testbed.Silence)
	rest[1].sees(name, "down", down)
	if stats := rest[1].Stats(); stats.Spare > 0 || stats.Warning == "" {
		t.Errorf("the stats are %+v", stats)
	}
	leader.net.Heal(name)
	rest[1].sees(name, "up", up)

	must(t, leader.apply(state.Command{Cluster: &state.ClusterCommand{Down: leader.id}}))
	leader.sees(leader.config.Name, "up", up)
}
