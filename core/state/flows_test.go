package state

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
)

// apply sends a command twice, as a sender may that did not hear the outcome, and through a snapshot.
func apply(t *testing.T, s *State, c Command) error {
	t.Helper()
	before, _ := s.Snapshot()
	err := s.Apply(c)
	once, _ := s.Snapshot()
	again := s.Apply(c)
	twice, _ := s.Snapshot()
	restored, unreadable := Restore(twice)
	if unreadable != nil {
		t.Fatal(unreadable)
	}
	thrice, _ := restored.Snapshot()
	if fmt.Sprint(err) != fmt.Sprint(again) || !reflect.DeepEqual(once, twice) || !reflect.DeepEqual(once, thrice) || err != nil && !reflect.DeepEqual(before, once) {
		t.Fatalf("%+v gives %v and then %v, and the states\n%s\n%s\n%s\n%s", c, err, again, before, once, twice, thrice)
	}
	return err
}

func TestEditsStartsAndDeletionsMeetTheStateThatTheyWereMadeFor(t *testing.T) {
	s, kafka := New(), ResourceKey(Connection, "k")
	save := func(id string, revision uint64, at int64) Command {
		return Command{Flow: "f", Save: &Save{FlowID: id, Revision: revision, Definition: Definition{Updated: at, Uses: []string{kafka}}}}
	}
	run := func(job int64, revision uint64) Run {
		return Run{JobID: JobID(1e12 + job), Flow: "f", Revision: revision, Status: Running, Supervised: true}
	}
	stopped := run(1, 2)
	stopped.Status = Stopped
	for i, step := range []struct {
		Command
		refused bool
	}{
		{save("a", 1, 1), true}, // its connection is not there
		{Command{PutResource: &Resource{Kind: Connection, Name: "k", Revision: 1, Updated: 1}}, false},
		{Command{PutResource: &Resource{Kind: Connection, Name: "k", Revision: 1, Updated: 2}}, true},
		{Command{PutResource: &Resource{Kind: Connection, Name: "k", Revision: 1, Updated: 1, Sealed: []byte("in the same millisecond")}}, true},
		{save("a", 1, 1), false},
		{save("b", 1, 1), true},
		{save("a", 2, 2), false},
		{save("a", 2, 3), true},
		{Command{Flow: "f", Save: &Save{FlowID: "a", Revision: 2, Definition: Definition{Updated: 2, Spec: []byte("in the same millisecond")}}}, true},
		{Command{Flow: "f", StartRun: &StartRun{Run: run(1, 1)}}, true},
		{Command{Flow: "f", StartRun: &StartRun{Run: run(1, 2)}}, false},
		{Command{Flow: "f", StartRun: &StartRun{Run: run(2, 2)}}, true},
		{save("a", 3, 4), true},
		{Command{Flow: "f", Delete: &Delete{FlowID: "a"}}, true},
		{Command{Flow: "f", EndRun: &stopped}, false},
		{Command{DropResource: kafka}, true},
		{Command{Flow: "f", Delete: &Delete{FlowID: "a"}}, false},
		{Command{DropResource: kafka}, false},
	} {
		if err := apply(t, s, step.Command); errors.Is(err, ErrConflict) != step.refused || err != nil && !step.refused {
			t.Fatalf("step %d gives %v", i, err)
		}
	}
	if job, _ := s.Job(stopped.JobID); job.Status != Stopped || len(s.Flows)+len(s.Resources) != 0 || len(s.History) != 1 {
		t.Errorf("the state is %+v, want only the run", s)
	}
}

func TestTheHistoryIsBoundedAndTakesItsJobsAlong(t *testing.T) {
	s := New()
	runOnce := func(i int, name string) {
		run := Run{JobID: JobID(1e12 + int64(i)), Flow: name, Revision: 1, Status: Running}
		ended := run
		ended.Status = Completed
		for _, c := range []Command{{Save: &Save{FlowID: name, Revision: 1, Definition: Definition{Job: name != "busy"}}}, {StartRun: &StartRun{Run: run}}, {EndRun: &ended}} {
			if c.Flow = name; s.Apply(c) != nil {
				t.Fatalf("%+v is refused", c)
			}
		}
	}
	runOnce(0, "first")
	for i := range 2 * runsOfFlow {
		runOnce(1+i, "busy")
	}
	if len(s.History) != runsOfFlow+1 || s.History[0].Flow != "first" {
		t.Fatalf("a busy flow leaves %d runs, from %+v", len(s.History), s.History[0])
	}
	for i := range runsInAll - runsOfFlow {
		runOnce(1000+i, fmt.Sprint("job", i))
	}
	if len(s.History) != runsInAll || s.Flows["first"] != nil || s.Flows["busy"] == nil {
		t.Errorf("there are %d runs, and the oldest job is %v", len(s.History), s.Flows["first"])
	}
}
