package conformance

import (
	"errors"
	"maps"

	"github.com/runnelhq/runnel/sdk"
)

func sinkCommitsOnce(t *trial) {
	f, a := startSinkFlow(t)
	c := a.next(f.rows(20))
	a.run(a.steps(c))
	t.step("repeat the commit")
	a.run(a.commit(c))
	f.check(f.want)
	for range 2 {
		a.kill()
		a = f.open()
		a.run(a.commit(c))
		f.check(f.want)
	}
	a.deliver(f.rows(5))
}

func sinkTakesGaps(t *trial) {
	f := newSinkFlow(t, plainSchema)
	a := f.start()
	// As text, 10 sorts before 9.
	for _, n := range []uint64{3, 9, 10, 1<<32 + 2} {
		c := a.next(f.rows(5))
		c.N = n
		a.run(a.steps(c))
		a.run(a.commit(c))
		f.check(f.want)
	}
}

func sinkKeepsMarkersApart(t *trial) {
	f, a := startSinkFlow(t)
	task := &f.env.Task
	for _, round := range []struct {
		what   string
		change func()
	}{
		{"the flow is started fresh", func() { task.Incarnation, task.Epoch = newID(), 0 }},
		{"another of its sinks writes to the target", func() { task.Node = "other" }},
		{"the hub is restored from a backup", f.restore},
	} {
		a.Close()
		t.step("%s, and counts from 1", round.what)
		round.change()
		f.decided = sdk.Checkpoint{Generation: task.Generation}
		// Nothing was left staged, so there is no recovery.
		a = f.open()
		a.deliver(f.rows(5))
	}
}

func sinkRefusesThePast(t *trial) {
	f, a := startSinkFlow(t)
	old, c := f.decided, a.next(f.rows(5))
	c.N = 5
	a.run(a.steps(c))
	a.Close()

	t.step("the hub's state goes back to checkpoint %d", old.N)
	held := maps.Clone(f.want)
	f.decided, f.pending = old, nil
	a = f.open()
	a.wantAhead(sdk.Marker{N: c.N}, a.next(f.rows(5)), held)
}

// wantAhead takes a checkpoint to a target that is further on, and holds these rows.
func (a *sinkAttempt) wantAhead(marker sdk.Marker, c *sinkCheckpoint, held sinkRows) {
	t := a.t
	// Without it, the hub could count up to the marker unawares, and have a checkpoint taken for done.
	if a.Evolves() {
		if got := a.describe().Marker; got != marker {
			t.failf("Target returned the marker %+v, and should return %+v", got, marker)
		}
	}
	if err := a.try(a.steps(c)); err == nil {
		t.failf("checkpoint %d met no error, though the target holds checkpoint %d: ask Checkpoint.In", c.N, marker.N)
	} else if !errors.Is(err, sdk.ErrAhead) {
		t.failf("the error is not ErrAhead (OUT_OF_RANGE), so the hub cannot offer the ways to go on: %v", err)
	}
	a.flow.check(held)
}

// restore begins a generation at the last checkpoint decided. Its epochs have been used before.
func (f *sinkFlow) restore() {
	f.restored, f.pending = sdk.Marker{Generation: f.decided.Generation, N: f.decided.N}, nil
	f.env.Task.Generation++
	f.env.Task.Epoch = f.decided.Epoch
}

func sinkSurvivesRestore(t *trial) {
	f, a := startSinkFlow(t)
	restart := func() {
		a.kill()
		f.restore()
		a = f.start()
	}
	a.kill()
	a = f.start()
	steps, _ := sinkSplit(a.steps(a.next(f.rows(5))), "decide")
	a.run(steps)
	t.step("the hub is restored from a backup that has the last commit, and stages the same epoch and number again")
	restart()
	a.deliver(f.rows(5))

	backup := f.decided
	a.kill()
	a = f.start()
	a.deliver(f.rows(5))
	marker, held := sdk.Marker{Generation: f.decided.Generation, N: f.decided.N}, maps.Clone(f.want)
	t.step("the hub is restored from a backup that lacks the last commit")
	f.decided = backup
	restart()
	a.wantAhead(marker, a.next(f.rows(5)), held)

	t.step("it tries again, and has counted beyond the marker")
	a.kill()
	f.decided, f.pending = backup, nil
	a = f.start()
	c := a.next(f.rows(5))
	c.N = marker.N + 1
	a.wantAhead(marker, c, held)
}

func sinkReadsPrevious(t *trial) {
	if t.Previous == "" {
		t.notChecked("the test names no binary of the previous release")
	}
	for _, committed := range []bool{true, false} {
		f := newSinkFlow(t, plainSchema)
		t.step("run the previous release")
		f.binary = t.Previous
		a := f.start()
		a.deliver(f.rows(10))
		c, commit := a.untilCommit()
		if committed {
			a.run([]sinkStep{commit})
		}
		a.kill()
		t.step("upgrade")
		f.binary = t.Binary
		f.resume(c).Close()
	}
}
