package state

import (
	"errors"
	"testing"
)

func TestAMovedRunsOldWorkerCanDoNothing(t *testing.T) {
	s := newScript(t)
	s.must(Command{Assign: &Assign{JobID: "j", Worker: "b"}})
	for _, c := range []Command{decide("a", 1, 0), {Begin: &Begin{Sink: "sink", Shape: shape, JobID: "j"}}} {
		if err := s.try(c); !errors.Is(err, ErrDeposed) {
			t.Errorf("got %v", err)
		}
	}
	s.must(Command{EndRun: &Run{JobID: "j", Status: Failed}})
	if run := s.state.Flows["f"].LastRun; !run.Is("j", 1) {
		t.Errorf("%+v", run)
	}
}

func TestABeginThatComesLateDeposesNobody(t *testing.T) {
	s := newScript(t)
	late := Command{Begin: &Begin{Sink: "sink", Shape: shape, Epoch: 2, Holder: "late"}}
	s.must(late)
	s.must(late)
	s.must(Command{Begin: &Begin{Sink: "sink", Shape: shape}})
	if err := s.try(late); !errors.Is(err, ErrConflict) {
		t.Errorf("got %v", err)
	}
	s.must(decide("a", 3, 0))
}

func TestAnAttemptFromBeforeARestoreDecidesNothing(t *testing.T) {
	s := newScript(t)
	s.state.GoBack(5, "restored")
	if err := s.try(decide("a", 1, 0)); !errors.Is(err, ErrDeposed) || s.state.Flows["f"].LastRun.Status != Stopped {
		t.Errorf("%v, %+v", err, s.state.Flows["f"].LastRun)
	}
}

func TestAClaimKeepsOtherNodesOffAFlowWhileItsNodeLives(t *testing.T) {
	s := newScript(t)
	s.state.Cluster.Nodes["a"] = &Node{ID: "a"}
	s.must(Command{From: "a", Claim: new(true)})
	start := Command{From: "b", StartRun: &StartRun{Run: Run{Revision: 1, JobID: "k", Status: Running, Supervised: true}}}
	for _, c := range []Command{start, {From: "b", Claim: new(true)}, {From: "b", Delete: &Delete{FlowID: "id"}}} {
		if err := s.try(c); !errors.Is(err, ErrConflict) {
			t.Errorf("got %v", err)
		}
	}
	s.state.Cluster.Nodes["a"].Down = true
	s.must(start)
}
