package conformance

import (
	"context"
	"time"

	"github.com/runnelhq/runnel/sdk"
)

// sinkSettle lets a Write, which is only queued, reach the plugin.
const sinkSettle = 30 * time.Millisecond

func sinkHidesUncommitted(t *trial) {
	f, a := startSinkFlow(t)
	shown := f.want
	steps, commit := sinkSplit(a.steps(a.next(f.rows(1000), f.rows(10))), "Commit")
	for _, s := range steps {
		if a.run([]sinkStep{s}); s.name == "decide" {
			shown = f.before
		} else {
			time.Sleep(sinkSettle)
			f.check(shown)
		}
	}
	a.run(commit)
	f.check(f.want)
}

// resume starts a new process after one that ended within c, and takes the flow a checkpoint further.
func (f *sinkFlow) resume(c *sinkCheckpoint) *sinkAttempt {
	a := f.start()
	// A source need not repeat itself, so what an exact sink was sent in vain must never show.
	// A plain sink may have kept any part of it, and gets it all again.
	if f.decided != c.Checkpoint && !sinkIsExact(f.plan) {
		a.deliver(append(c.batches, f.rows(5))...)
	} else {
		a.deliver(f.rows(5))
	}
	return a
}

func sinkSurvivesKills(t *trial) {
	f := newSinkFlow(t, plainSchema)
	f.open().kill()
	a := f.open()
	// The moment before one call is the moment after another.
	for _, name := range []string{"Evolve", "Write", "Flush", "Stage", "decide", "Begin", "Prepare", "Commit"} {
		c := a.next(f.rows(20), f.rows(20))
		steps, rest := sinkSplit(a.steps(c), name)
		if rest == nil {
			continue
		}
		t.step("round: kill after %s", name)
		a.run(append(steps, rest[0]))
		if name == "Write" {
			time.Sleep(sinkSettle)
		}
		a.kill()
		if name == "Flush" {
			a.run(rest[1:]) // only the decision is left
		}
		if name == "Flush" || name == "Commit" {
			f.check(f.want)
		}
		a = f.resume(c)
		t.forgetSteps()
	}
	if sinkIsExact(f.plan) {
		sinkKillRecovery(f, a)
	}
}

// sinkKillRecovery kills one process after another, each a call further into the same recovery.
func sinkKillRecovery(f *sinkFlow, a *sinkAttempt) {
	f.t.step("round: kill the processes that recover")
	c := a.next(f.rows(20))
	steps, _ := sinkSplit(a.steps(c), "Commit")
	a.run(steps)
	a.kill()
	f.open().kill()
	for _, name := range []string{"Commit", "Abort"} {
		if name == "Abort" && !f.t.can("abort") {
			continue
		}
		a = f.open()
		steps, rest := sinkSplit(a.recovery(), name)
		a.run(append(steps, rest[0]))
		a.kill()
		f.check(f.want)
	}
	f.resume(c)
}

// untilCommit takes new rows up to their last call, and returns that.
func (a *sinkAttempt) untilCommit() (*sinkCheckpoint, sinkStep) {
	c := a.next(a.flow.rows(20), a.flow.rows(20))
	steps, commit := sinkSplit(a.steps(c), "Commit")
	a.run(steps)
	return c, commit[0]
}

// timeCommit measures a commit, so that faults can be spread over later ones.
func (a *sinkAttempt) timeCommit() time.Duration {
	_, commit := a.untilCommit()
	began := time.Now()
	a.run([]sinkStep{commit})
	a.flow.pending = nil
	return time.Since(began)
}

// send makes a call that may fail, and does not wait for it.
func (a *sinkAttempt) send(s sinkStep) (ended <-chan struct{}) {
	a.t.step("send %s", s)
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = s.call(a.t.ctx)
	}()
	return done
}

func (a *sinkAttempt) await(ended <-chan struct{}) {
	a.t.must("wait for that call to end", func(context.Context) error {
		<-ended
		return nil
	})
}

func sinkCommitsAtomically(t *trial) {
	const rounds = 6
	f, a := startSinkFlow(t)
	took := a.timeCommit()
	for round := range rounds + 1 {
		t.forgetSteps()
		c, commit := a.untilCommit()
		ended := a.send(commit)
		if round < rounds {
			delay := time.Duration((float64(round) + t.random.Float64()) / rounds * float64(took))
			t.step("wait %s", delay)
			time.Sleep(delay)
		} else {
			t.eventually("the commit to show", func() bool { return f.compare(f.read(), f.before, f.schema.Fields()) != "" })
		}
		a.kill()
		a.await(ended)
		got := f.read()
		if wrong := f.compare(got, f.want, f.schema.Fields()); wrong != "" && f.compare(got, f.before, f.schema.Fields()) != "" {
			t.failf("the target holds a part of the checkpoint: %s", wrong)
		}
		a = f.resume(c)
	}
}

func sinkCancels(t *trial) {
	f, a := startSinkFlow(t)
	c := a.next(f.rows(20), f.rows(20))
	if f.plan.SinkKind == sdk.Transactional {
		steps, _ := sinkSplit(a.steps(c), "Begin")
		a.run(steps)
		for _, name := range []string{"Write", "Prepare", "Commit"} {
			steps, _ = sinkSplit(a.commit(c), name)
			a.run(steps)
			a.cancelStream()
			f.check(f.before)
		}
		a.run(a.commit(c))
		f.check(f.want)
		return
	}
	steps, _ := sinkSplit(a.steps(c), "decide")
	a.run(steps[:len(steps)-1])
	a.cancelStream()
	t.step("stop the plugin")
	a.Close()
	if sinkIsExact(f.plan) {
		f.check(f.want)
	}
	f.resume(c)
}

func (a *sinkAttempt) cancelStream() {
	time.Sleep(sinkSettle)
	a.t.step("cancel the stream")
	a.cancel()
	a.stream, a.cancel = context.WithCancel(a.t.ctx)
	time.Sleep(sinkSettle)
}
