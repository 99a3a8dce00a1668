package engine

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/sdk"
)

func byKey() *sdk.Keyed { return &sdk.Keyed{Keys: []string{"k"}} }

func noFault(string) error { return nil }

func (w *topic) arrived() (ids []int) {
	for _, row := range w.rows(flow.SinkID) {
		id, _ := strconv.Atoi(row)
		ids = append(ids, id)
	}
	return ids
}

func (w *topic) mustReplay(last *Run) checkpoint.Tally {
	w.t.Helper()
	tally, err := w.replayStopped(last)
	if err != nil {
		w.t.Fatal(err)
	}
	return tally
}

func (w *topic) wantArrived(want ...int) {
	w.t.Helper()
	if got := w.arrived(); !slices.Equal(got, want) {
		w.t.Fatalf("the target got %v, want %v", got, want)
	}
}

// The flow reads, is mended a little and replays, in turns, while any call may fail.
// Some replays are given up half way, so that new rows and later fixes fall into them.
func TestARejectIsReplayedOnceAndNeverOverANewerValue(t *testing.T) {
	defer func(was int) { windowRecords = was }(windowRecords)
	windowRecords = 5
	seeds := uint64(32)
	if os.Getenv("RUNNEL_SOAK") != "" {
		seeds = 2000
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, keyed, running := rand.New(rand.NewPCG(seed, 1)), seed%4 != 0, seed/4%2 == 1
			w := newTopic(t, nil, randomRecords(random, 120, keyed)...)
			if keyed {
				w.keyed = byKey()
			}
			w.spooled, w.extra, w.visible = seed/8%2 == 1, "errorSink: {type: out}", 0
			if !keyed {
				w.refuses = func(id int64) bool { return id%9 == 0 && w.level < mended }
			}
			var rejected []string
			for round := range 6 {
				w.failAtRandom(seed*10+uint64(round), 8)
				w.level = round / 2
				for id := w.visible; id < w.visible+20; id++ {
					if w.records[id].needs > w.level || w.refuses(int64(id)) {
						rejected = append(rejected, strconv.Itoa(id))
					}
				}
				w.visible += 20
				if running {
					w.replayRunning()
					continue
				}
				r := w.run()
				if random.IntN(2) == 0 {
					w.giveUpAfter(random.IntN(60))
				}
				_, _ = w.replayStopped(r)
			}
			w.fault = noFault
			r := w.run()
			w.mustReplay(r)
			before := w.arrived()
			if again := w.mustReplay(r); !again.IsZero() || again.Superseded > 0 {
				t.Fatalf("a second replay: %+v", again)
			}
			w.wantArrived(before...)

			got, want := map[int]int{}, map[int]int{}
			keyOf := func(id int) int { return map[bool]int{true: w.records[id].key, false: id}[keyed] }
			for _, id := range before {
				if newer, known := got[keyOf(id)]; known && newer >= id {
					t.Fatalf("record %d came after record %d of its key", id, newer)
				}
				got[keyOf(id)] = id
			}
			for id := range w.records {
				want[keyOf(id)] = id
			}
			if !maps.Equal(got, want) {
				t.Fatalf("the newest record of each key:\n got %v\nwant %v", got, want)
			}

			var reported []string
			for _, payload := range w.rows(flow.ErrorSinkID) {
				_, rest, _ := strings.Cut(payload, `"id":`)
				id, _, _ := strings.Cut(rest, ",")
				reported = append(reported, id)
			}
			slices.Sort(reported)
			slices.Sort(rejected)
			same(t, "error sink", reported, rejected)
			if files := w.files(rejectsFolder); len(files) > 0 || len(w.state.Flows["f"].Rejects) > 0 {
				t.Fatalf("left in the log: %v", files)
			}
			if c := w.state.Flows["f"].Pipelines[flow.SinkID].Counts; c.Processed != int64(len(before)) || c.TotalRejected() != int64(len(rejected)) {
				t.Fatalf("the flow counts %+v for %d rows and %d rejects", c, len(before), len(rejected))
			}
		})
	}
}

// giveUpAfter lets some calls through, and fails the others as a killed hub would.
func (w *topic) giveUpAfter(calls int) {
	w.fault = func(string) error {
		if calls--; calls < 0 {
			return sdk.Fatalf("killed")
		}
		return nil
	}
}

// replayRunning replays beside the reading of what is visible.
func (w *topic) replayRunning() {
	r := w.start(false)
	stop := w.background(r)
	for read := false; !read; {
		w.locked(func() {
			if p := w.state.Flows["f"].Pipelines[flow.SinkID]; p != nil {
				read = positionOf(p.Source.Splits["0"].Split) == int64(w.visible)
			}
		})
		if _, err := r.Replay(w.t.Context()); errors.Is(err, ErrEnded) {
			w.t.Fatal(stop())
		}
		time.Sleep(2 * time.Millisecond)
	}
	if err := stop(); err != nil {
		w.t.Log(err)
	}
}

func TestAReplaySaysWhatBecameOfEachRecord(t *testing.T) {
	w := newTopic(t, byKey(),
		topicRecord{key: 0}, topicRecord{key: 0, needs: 1}, // an update of an older row
		topicRecord{key: 1, needs: 1, inDecoder: true}, topicRecord{key: 1}, // a newer value, in the same batch
		topicRecord{key: 2, needs: 1}, topicRecord{key: 2, deletes: true}, // a newer delete
		topicRecord{key: 3, needs: 2}, topicRecord{key: 3, needs: 1, inDecoder: true}, // the newer is mended first
		topicRecord{key: 4, needs: 1, inDecoder: true}, topicRecord{key: 4, needs: 2}, // the older is
	)
	r := w.run()
	w.wantArrived(0, 3, 5)
	if tally := w.mustReplay(r); tally.Processed != 0 || tally.TotalRejected() != 7 || len(payloads(t, r)) != 7 {
		t.Fatalf("before a fix: %+v", tally)
	}
	w.level = 1
	if tally := w.mustReplay(r); tally.Processed != 3 || tally.Superseded != 2 || tally.Rejected[sdk.ReasonExpression] != 2 || len(payloads(t, r)) != 2 {
		t.Fatalf("after one fix: %+v", tally)
	}
	w.level = mended
	if tally := w.mustReplay(r); tally.Processed != 1 || tally.Superseded != 1 {
		t.Fatalf("after both: %+v", tally)
	}
	w.wantArrived(0, 3, 5, 1, 7, 8, 9)

	w.records, w.visible = append(w.records, topicRecord{key: 9}), len(w.records)+1
	w.run()
	if files := w.files(trailFolder, "*"); len(files) > 0 {
		t.Fatalf("keys are recorded though no reject is kept: %v", files)
	}
}

func TestARecordWhoseOrderIsUnknownStaysInTheLog(t *testing.T) {
	for name, c := range map[string]struct {
		before *sdk.Keyed
		then   func(w *topic)
		why    string
	}{
		"the target appended": {nil, func(w *topic) { w.keyed = byKey() }, heldUnordered},
		"the key has changed": {byKey(), func(w *topic) { w.keyed.Keys = []string{"k2"} }, heldUnordered},
		"the key has changed and back": {byKey(), func(w *topic) {
			w.keyed.Keys, w.visible = []string{"k2"}, 3
			w.run()
			w.keyed = byKey()
		}, heldUnordered},
		"too many keys since": {byKey(), func(w *topic) {
			w.visible = len(w.records)
			r := w.start(true)
			r.opts.Spec.RejectLogBytes, r.opts.Spec.DropRejects = 200, true
			if err := r.Execute(w.t.Context()); err != nil {
				w.t.Fatal(err)
			}
		}, heldUnordered},
		"a keyed target refused it": {byKey(), nil, heldRefused},
		"a history has a newer version": {&sdk.Keyed{Keys: []string{"k"}, History: true}, func(w *topic) {
			w.visible = 3
			w.run()
		}, heldHistory},
		"the flow has started over": {nil, func(w *topic) {
			w.level, w.extra, w.acked = mended, "startFrom: fresh", map[string]int64{}
			w.run()
		}, heldStartedOver},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTopic(t, c.before, append([]topicRecord{{key: 0, needs: 1, inDecoder: true}, {key: 1}}, make([]topicRecord, 50)...)...)
			w.visible = 2
			if c.then == nil {
				w.records[0], w.refuses, c.then = topicRecord{}, func(id int64) bool { return id == 0 }, func(*topic) {}
			}
			r := w.run()
			c.then(w)
			before := w.arrived()
			w.level = mended
			if tally := w.mustReplay(r); tally.Held[c.why] != 1 {
				t.Fatalf("%+v", tally)
			}
			w.wantArrived(before...)
			same(t, "the log", payloads(t, r), []string{string(w.payload(0))})
		})
	}
}

func TestAnIgnoredDeleteSupersedesNothing(t *testing.T) {
	w := newTopic(t, &sdk.Keyed{Keys: []string{"k"}, IgnoresDeletes: true}, topicRecord{needs: 1}, topicRecord{deletes: true})
	r := w.run()
	w.level = mended
	w.mustReplay(r)
	w.wantArrived(1, 0)
}

func TestAnErrorSinkThatWasDownOrAbsentGetsEachRecordOnce(t *testing.T) {
	for name, c := range map[string]struct {
		spec string
		want []int
	}{"down": {"errorSink: {type: out}", []int{0, 1}}, "absent": {"", []int{1}}} {
		t.Run(name, func(t *testing.T) {
			w := newTopic(t, nil, topicRecord{needs: 1, inDecoder: true}, topicRecord{needs: 2, inDecoder: true})
			w.extra, w.fault = c.spec, func(step string) error {
				if strings.Contains(step, flow.ErrorSinkID) {
					return errOutage
				}
				return nil
			}
			r := w.run()
			w.level = 1
			w.mustReplay(r)
			w.wantArrived(0)
			same(t, "the log", payloads(t, r), []string{string(w.payload(1))})

			w.extra, w.fault = "errorSink: {type: out}", noFault
			w.run()
			var want []string
			for _, id := range c.want {
				want = append(want, strings.TrimSpace(string(w.payload(id))))
			}
			same(t, "error sink", w.rows(flow.ErrorSinkID), want)
		})
	}
}

func TestAReplayFreesAFlowThatAFullLogHasPaused(t *testing.T) {
	w := newTopic(t, nil, slices.Repeat([]topicRecord{{needs: 1, inDecoder: true}}, 30)...)
	r := w.start(true)
	r.opts.Spec.RejectLogBytes = 100
	stop := w.background(r)
	w.await("the pause", func() bool { return r.Status().Phase == PhasePaused })
	w.level = mended // as a table is, beside a running flow
	tally, err := r.Replay(t.Context())
	<-r.Ended()
	if err := errors.Join(err, stop()); err != nil || tally.Processed != 7 || r.Status().Retries > 0 {
		t.Fatalf("%+v, %v, %+v", tally, err, r.Status())
	}
	same(t, "rows", w.rows(flow.SinkID), idsIn(0, 30, nil))
}

func TestASourceThatCannotDecodeAgainIsNamed(t *testing.T) {
	w := newWorld(t, fakeSplit{id: "a", end: 5})
	w.bad = func(id int64) bool { return id == 2 }
	r := w.start("", true)
	err := r.Execute(t.Context())
	tally, replayErr := Replay(t.Context(), r.opts, r.id, r.Status().Run)
	if err := errors.Join(err, replayErr); err != nil || tally.Held[heldUndecodable+" (plugin source)"] != 1 {
		t.Fatalf("%+v, %v", tally, err)
	}
	same(t, "the log", payloads(t, r), []string{"2"})
}
