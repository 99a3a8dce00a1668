package conformance

import (
	"slices"
	"time"
)

// sourceMostCuts bounds the resumptions of one read, for a source that emits row by row.
const sourceMostCuts = 10

func sourceResume(t *trial) {
	f := newSourceFlow(t, plainSchema)
	// The first round is more than one batch, so that some cuts fall inside a file or a snapshot.
	for _, n := range []int{11_000, 4, 4} {
		t.forgetSteps()
		f.seed(f.records(n, 256))
		f.seedFew()
		cuts := f.catchUp(sourceOptions{noAcks: true}).cuts
		for len(cuts) > sourceMostCuts {
			at := 1 + t.random.IntN(len(cuts)-2)
			cuts = slices.Delete(cuts, at, at+1)
		}
		// In rising order, since Splits hears of what has finished.
		for _, cut := range cuts {
			f.rewind(cut)
			f.catchUp(sourceOptions{noAcks: true})
		}
	}
}

func sourceKillPoints(t *trial) (points []string) {
	for _, step := range []string{"Open", "Check", "Splits", "Propose", "Emit", "Ack"} {
		if capability, optional := map[string]string{"Check": "check", "Splits": "splits", "Ack": "ack"}[step]; !optional || t.can(capability) {
			points = append(points, "before "+step, "after "+step)
		}
	}
	return points
}

// crash runs a bounded attempt as far as a point. A source that never comes there is killed at its end.
func (f *sourceFlow) crash(point string) {
	f.t.step("kill the next process %s", point)
	a := f.start(sourceOptions{killAt: point})
	a.awaitEnd()
	a.kill()
	f.discard()
}

func sourceKillNew(t *trial) {
	for _, point := range sourceKillPoints(t) {
		t.forgetSteps()
		f := newSourceFlow(t, plainSchema)
		f.seedFew()
		f.crash(point)
		f.seedFew()
		f.catchUp(sourceOptions{})
		f.release(t.config(f.settings))
	}
}

func sourceKillRunning(t *trial) {
	f := newSourceFlow(t, plainSchema)
	f.seedFew()
	f.catchUp(sourceOptions{})
	for _, point := range sourceKillPoints(t) {
		t.forgetSteps()
		f.seedFew()
		f.crash(point)
		f.catchUp(sourceOptions{})
	}
}

func sourceAck(t *trial) {
	f := newSourceFlow(t, plainSchema)
	for range 2 {
		f.seedFew()
		a := f.start(sourceOptions{noAcks: true})
		a.ack()
		a.awaitEnd()
		a.ack()
		a.close()
		f.wantAll(f.saved.rows)
		f.discard()
	}
	f.catchUp(sourceOptions{})
}

func sourceLostAck(t *trial) {
	f := newSourceFlow(t, plainSchema)
	t.step("send no acks")
	f.seedFew()
	f.catchUp(sourceOptions{noAcks: true})
	a := f.start(sourceOptions{unbounded: true, noAcks: true})
	for range 3 {
		f.seedFew()
		a.awaitSeeded()
	}
	a.kill()
	f.seedFew()
	f.catchUp(sourceOptions{})
}

func sourceRepeatedAck(t *trial) {
	f := newSourceFlow(t, plainSchema)
	for range 2 {
		a := f.start(sourceOptions{unbounded: true})
		a.ack()
		f.seedFew()
		a.awaitSeeded()
		// Records beyond the checkpoint are what a repeated ack could wrongly release.
		a.readAhead()
		for range 3 {
			a.ack()
		}
		a.kill()
		f.discard()
		f.catchUp(sourceOptions{})
	}
}

// readAhead has the source emit records that no checkpoint will hold. It does not
// insist, since a split may rightly wait for a checkpoint.
func (a *sourceAttempt) readAhead() {
	a.t.step("take no more checkpoints")
	a.ahead = true
	a.seedFew()
	a.runFor(3*time.Second, func() bool { return len(a.now.rows) == len(a.seeded) })
}

func sourceDiscard(t *trial) {
	f := newSourceFlow(t, plainSchema)
	for range 2 {
		f.seedFew()
		t.step("send no acks")
		cuts := f.catchUp(sourceOptions{noAcks: true}).cuts
		f.discard()
		f.rewind(cuts[0])
		f.catchUp(sourceOptions{})
	}

	t.forgetSteps()
	a := f.start(sourceOptions{unbounded: true, noAcks: true})
	f.seedFew()
	a.awaitSeeded()
	a.readAhead()
	t.step("ack the checkpoint with %d rows, while %d are read", len(f.saved.rows), len(a.now.rows))
	a.ack()
	// A source may pass an ack on in its own time.
	a.runFor(300*time.Millisecond, nil)
	f.discard()
	a.kill()
	f.catchUp(sourceOptions{})
}

func sourcePrevious(t *trial) {
	if t.Previous == "" {
		t.notChecked("give the binary of the last release as the previous one")
	}
	for _, point := range []string{"before Emit", "after Emit", "at its end"} {
		t.forgetSteps()
		f := newSourceFlow(t, plainSchema)
		t.step("run the previous version")
		f.binary = t.Previous
		f.seedFew()
		f.catchUp(sourceOptions{})
		f.seedFew()
		f.crash(point)
		t.step("run this version")
		f.binary = t.Binary
		f.seedFew()
		f.catchUp(sourceOptions{})
		f.release(t.config(f.settings))
	}
}
