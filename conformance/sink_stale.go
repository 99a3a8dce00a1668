package conformance

import (
	"sync"
	"time"

	"github.com/runnelhq/runnel/sdk"
)

// sinkLockWait is how long a successor may wait for a frozen process, which may hold a lock, before that is woken.
const sinkLockWait = 2 * time.Second

func sinkFences(t *trial) {
	f, a := startSinkFlow(t)
	took := a.timeCommit()

	t.step("round: freeze before Commit")
	_, commit := a.untilCommit()
	a.freeze()
	a = a.overtake(a.send(commit), true)

	const rounds = 3
	for round := range rounds {
		t.forgetSteps()
		t.step("round: freeze during Commit")
		_, commit := a.untilCommit()
		ended := a.send(commit)
		time.Sleep(time.Duration((float64(round) + t.random.Float64()) / rounds * float64(took)))
		a.freeze()
		a = a.overtake(ended, true)
	}

	if f.plan.SinkKind == sdk.Staging {
		t.forgetSteps()
		t.step("round: freeze before Stage, and wake when the successor has staged the same checkpoint")
		steps, stage := sinkSplit(a.steps(a.next(f.rows(20))), "Stage")
		a.run(steps)
		a.freeze()
		a.overtake(a.send(stage[0]), false)
	}
}

// overtake has a successor recover and go through a checkpoint, with or without its commit.
// Then the frozen process wakes to end its call, and the successor goes on.
func (a *sinkAttempt) overtake(staleCall <-chan struct{}, commits bool) *sinkAttempt {
	f, wake := a.flow, sync.OnceFunc(a.wake)
	impatience := time.AfterFunc(sinkLockWait, wake)
	defer impatience.Stop()

	next := f.open()
	c := next.next(f.rows(20))
	steps, rest := append(next.recovery(), next.steps(c)...), []sinkStep(nil)
	if !commits {
		steps, rest = sinkSplit(steps, "decide")
	}
	var err error
	for i := 0; i < len(steps) && err == nil; i++ {
		impatience.Reset(sinkLockWait)
		err = next.try(steps[i : i+1])
	}
	wake()
	a.await(staleCall)
	a.t.step("stop the stale process")
	a.Close()

	switch {
	case sdk.IsFatal(err):
		a.t.failf("the successor gave up for good: %v", err)
	case err != nil:
		// It could not get the lock, or lost the race. The hub would try again.
		a.t.step("the successor failed: %v", err)
		next.kill()
		next = f.start()
	default:
		next.run(rest)
		f.check(f.want)
		// A marker that was set back would let this through.
		next.run(next.commit(c))
	}
	next.deliver(f.rows(5))
	return next
}
