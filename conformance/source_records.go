package conformance

import (
	"fmt"
	"time"
)

func sourceEveryRecord(t *trial) {
	f := newSourceFlow(t, plainSchema)
	for range 2 {
		f.seed(f.records(50+t.random.IntN(50), 0))
		f.catchUp(sourceOptions{})
	}
}

func sourceEmpty(t *trial) {
	f := newSourceFlow(t, plainSchema)
	f.catchUp(sourceOptions{})
	f.catchUp(sourceOptions{})
	f.seedFew()
	f.catchUp(sourceOptions{})
}

func sourceHugeValue(t *trial) {
	f := newSourceFlow(t, plainSchema)
	for range 2 {
		f.seed(append(f.records(1, 5<<20), f.records(2, 0)...))
		f.catchUp(sourceOptions{})
	}
}

func sourceManyRows(t *trial) {
	// Twice what sdk/format gathers as a sample for types.
	const largest = 32 << 20
	f := newSourceFlow(t, plainSchema)
	f.seed(f.records(20_000, 2<<10))
	if a := f.catchUp(sourceOptions{}); a.largestBatch > largest {
		t.failf("a batch of small rows has %d MiB: cut batches at a few", a.largestBatch>>20)
	}
}

func sourceSchemaChange(t *trial) {
	f := newSourceFlow(t, plainSchema)
	seedMixed := func() {
		records := f.records(6, 0)
		for _, i := range []int{1, 2, 4} {
			records[i][sourceLateColumn] = fmt.Sprintf(`"late %d"`, t.random.Uint32())
		}
		delete(records[4], "text")
		f.seed(records)
	}
	f.seedFew()
	a := f.start(sourceOptions{unbounded: true})
	a.awaitSeeded()
	seedMixed()
	a.awaitSeeded()
	a.kill()
	seedMixed()
	f.catchUp(sourceOptions{})
}

func sourceOrder(t *trial) {
	f := newSourceFlow(t, plainSchema)
	// The second read is of a log, where the first was of a snapshot.
	for range 2 {
		for range 3 {
			f.seed(f.records(40, 0))
		}
		f.catchUp(sourceOptions{})
		f.wantOrder()
	}
}

func sourceLive(t *trial) {
	f := newSourceFlow(t, plainSchema)
	a := f.start(sourceOptions{unbounded: true})
	for range 3 {
		a.runFor(time.Duration(t.random.IntN(200))*time.Millisecond, nil)
		f.seedFew()
		a.awaitSeeded()
	}
	// Time for a record to come again.
	a.runFor(300*time.Millisecond, nil)
	a.close()
	// Such a source must not finish its split merely because a bounded run has ended.
	f.follows = true
	f.catchUp(sourceOptions{})
	f.seedFew()
	f.catchUp(sourceOptions{})
}
