package schedule

import (
	"fmt"
	"maps"
	"testing"

	"github.com/runnelhq/runnel/core/state"
)

func cluster(workers ...string) *state.State {
	s := state.New()
	for _, id := range workers {
		s.Cluster.Nodes[id] = &state.Node{ID: id, Name: "node-" + id, Worker: true}
	}
	s.Cluster.Nodes["m"] = &state.Node{ID: "m", Master: true}
	return s
}

func run(s *state.State, name, worker string, among ...string) {
	s.Flows[name] = &state.Flow{LastRun: state.Run{JobID: name, Status: state.Running, Supervised: true, Worker: worker, Among: among}}
}

// settle applies the moves, and returns where each run is.
func settle(t *testing.T, s *state.State) map[string]string {
	t.Helper()
	moves := Moves(s)
	for _, move := range moves {
		if err := s.Apply(move); err != nil {
			t.Fatal(err)
		} else if s.Apply(move) == nil {
			t.Fatalf("%s moves twice", move.Flow)
		}
	}
	if again := Moves(s); len(again) > 0 {
		t.Fatalf("it does not settle: %+v", again[0].Assign)
	}
	where := map[string]string{}
	for name, f := range s.Flows {
		where[name] = f.LastRun.Worker
	}
	return where
}

func TestALostWorkersRunsAreSharedOut(t *testing.T) {
	s := cluster("a", "b", "c")
	for i := range 5 {
		run(s, fmt.Sprint(i), "a")
	}
	run(s, "stays", "b")
	s.Cluster.Nodes["a"].Down = true
	want := map[string]string{"0": "c", "1": "b", "2": "c", "3": "b", "4": "c", "stays": "b"}
	if got := settle(t, s); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if moved := s.Flows["0"].LastRun; moved.Retries != 1 || moved.Error != "lost the worker node-a" || s.Flows["stays"].LastRun.Term != 0 {
		t.Errorf("%+v", moved)
	}
}

func TestARunWaitsForAWorkerThatSeesItsFiles(t *testing.T) {
	s := cluster("a", "b")
	run(s, "f", "a", "a")
	for _, step := range []struct {
		down bool
		want string
	}{{true, ""}, {false, "a"}} {
		s.Cluster.Nodes["a"].Down = step.down
		if got := settle(t, s)["f"]; got != step.want {
			t.Errorf("it is on %q, want %q", got, step.want)
		}
	}
}

func TestALeavingWorkerKeepsItsRunAndGetsNoOther(t *testing.T) {
	s := cluster("a", "b", "c")
	s.Cluster.Nodes["a"].Drained, s.Cluster.Nodes["b"].Stopping = true, true
	run(s, "old", "a")
	run(s, "own", "c")
	run(s, "new", "")
	if got, want := settle(t, s), map[string]string{"old": "a", "own": "c", "new": "c"}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestThePreferredWorkerWinsOnlyATie(t *testing.T) {
	s := cluster("a", "b")
	if got := Pick(s, nil, "b"); got != "b" {
		t.Errorf("got %s", got)
	}
	if run(s, "f", "b"); Pick(s, nil, "b") != "a" || Pick(s, nil, "m") != "a" {
		t.Error("a busier worker, or a master, was picked")
	}
}

func TestARunThatCannotStartTriesTwoMoreWorkers(t *testing.T) {
	s := cluster("a", "b", "c", "d")
	run(s, "f", "a")
	tried := ""
	for now := &s.Flows["f"].LastRun; Instead(s, *now) != ""; tried += now.Worker {
		if err := s.Apply(state.Command{Flow: "f", Assign: &state.Assign{JobID: "f", Term: now.Term, Worker: Instead(s, *now), Unfit: true}}); err != nil {
			t.Fatal(err)
		}
	}
	if tried != "bc" {
		t.Errorf("it tried %q", tried)
	}
}
