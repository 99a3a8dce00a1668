package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/link"
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
	"github.com/runnelhq/runnel/sdk/key"
)

func init() { probeEvery = time.Millisecond }

// fleet is a world with the workers a, b and c. Split p holds the ids from p*1000 on.
type fleet struct {
	*world
	keyed   bool
	workers map[string]*Worker

	// These are under the world's lock.
	handlers map[[2]string]func(net.Conn, string)
	conns    []net.Conn
	changed  chan struct{}
	// wrote notes each task that wrote, as "index/count".
	wrote map[string]bool
}

const splitsOfFleet = 5

func newFleet(t *testing.T, idsEach int64) *fleet {
	f := &fleet{
		world: newWorld(t), workers: map[string]*Worker{}, handlers: map[[2]string]func(net.Conn, string){},
		changed: make(chan struct{}), wrote: map[string]bool{},
	}
	for p := range int64(splitsOfFleet) {
		f.splits = append(f.splits, fakeSplit{id: fmt.Sprint(p), first: p * 1000, end: p*1000 + idsEach})
	}
	for _, id := range []string{"a", "b", "c"} {
		f.state.Cluster.Nodes[id] = &state.Node{ID: id, Name: "node-" + id, Worker: true}
		f.workers[id] = NewWorker(t.Context(), wire{f, id}, func(context.Context, link.Assignment, hclog.SinkAdapter) (Options, func(), error) {
			opts := f.options()
			opts.Launcher = f
			return opts, func() {}, nil
		})
	}
	return f
}

func (f *fleet) start(spec string) *Run {
	if f.keyed {
		spec += "\noperations: [{type: SELECT, value: 'id, id - id % 1000 + id % 10 AS k'}]"
	}
	r := f.world.start(spec, false)
	r.opts.Launcher, r.opts.Worker, r.opts.Keyed = f, f.workers["a"], f.keyed
	return r
}

func (f *fleet) change(id string, edit func(*state.Node)) {
	f.locked(func() {
		edit(f.state.Cluster.Nodes[id])
		close(f.changed)
		f.changed = make(chan struct{})
	})
}

func (f *fleet) awaitAll() {
	f.await("all acked", func() (all bool) {
		f.locked(func() { all = !slices.ContainsFunc(f.splits, func(s fakeSplit) bool { return f.acked[s.id] < s.end }) })
		return all
	})
}

func (f *fleet) awaitWorkers(r *Run, want ...string) {
	f.await(fmt.Sprint("tasks on ", want), func() bool { s := r.Status(); return s.Phase == PhaseReading && slices.Equal(s.Workers, want) })
}

func (f *fleet) awaitIdle() {
	f.await("idle workers", func() bool { return !f.workers["b"].Busy() && !f.workers["c"].Busy() })
}

// check holds that each row arrived once, and after the earlier ones of its key.
func (f *fleet) check(rejected func(int64) bool) {
	f.t.Helper()
	var want []string
	for _, s := range f.splits {
		want = append(want, idsIn(s.first, s.end, func(id int64) bool { return !rejected(id) })...)
	}
	got, newest := f.rows(flow.SinkID), map[int]int{}
	for _, text := range got {
		id, _ := strconv.Atoi(text)
		if k := id - id%1000 + id%10; f.keyed && id < newest[k] {
			f.t.Fatalf("%d came after %d", id, newest[k])
		} else {
			newest[k] = id
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	same(f.t, "rows", got, want)
}

func (f *fleet) Recipe(d sdk.Dataset) operator.Recipe {
	recipe := f.world.Recipe(d)
	if f.keyed {
		recipe.Keyed = &sdk.Keyed{Keys: []string{"k"}}
	}
	return recipe
}

func (f *fleet) Sink(ctx context.Context, env sdk.Env) (Sink, error) {
	s, err := f.world.Sink(ctx, env)
	return &ownedSink{s.(*fakeSink), f}, err
}

// ownedSink fails on a key that is another writer's.
type ownedSink struct {
	*fakeSink
	fleet *fleet
}

func (s *ownedSink) Writer(ctx context.Context, replies host.Replies) (Writer, error) {
	_, err := s.fakeSink.Writer(ctx, replies)
	return s, err
}

func (s *ownedSink) Write(rows host.Rows, n uint64, target *arrow.Schema) error {
	if s.task.Node == flow.SinkID {
		s.locked(func() { s.fleet.wrote[fmt.Sprint(s.task.Index, "/", s.task.Count)] = true })
		rec, _ := rows.Record()
		keys, _ := key.New(rec, []string{"k"})
		for row := 0; s.fleet.keyed && row < int(rows.Count); row++ {
			if owner := key.Owner(keys.Append(nil, row), s.task.Count); owner != s.task.Index {
				return sdk.Fatalf("writer %d got a key of writer %d", s.task.Index, owner)
			}
		}
	}
	return s.fakeSink.Write(rows, n, target)
}

type wire struct {
	*fleet
	id string
}

func (w wire) ID() string { return w.id }

func (w wire) Handle(kind string, serve func(net.Conn, string)) {
	w.handlers[[2]string{w.id, kind}] = serve
}

func (w wire) Changed() (changed <-chan struct{}) {
	w.locked(func() { changed = w.changed })
	return changed
}

func (w wire) Dial(_ context.Context, node, kind string) (net.Conn, error) {
	near, far := net.Pipe()
	err := w.do("dial "+node, func() error {
		w.conns = append(w.conns, near)
		go w.handlers[[2]string{node, kind}](far, w.id)
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, near.Close())
	}
	return near, nil
}

func TestEachRowArrivesOnceAndInItsKeysOrderWhateverBefallsTheWorkers(t *testing.T) {
	seeds := uint64(16)
	if os.Getenv("RUNNEL_SOAK") != "" {
		seeds = 1000
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFleet(t, 150)
			f.keyed, f.spooled = seed%2 == 1, seed%4 >= 2
			f.bad, f.refuses = func(id int64) bool { return id%7 == 0 }, func(id int64) bool { return id%31 == 0 }
			f.failAtRandom(seed, 10)
			r := f.start("")
			stop := f.background(r)

			random := rand.New(rand.NewPCG(seed, 1))
			for range 12 {
				time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond)
				switch node := []string{"b", "c"}[random.IntN(2)]; random.IntN(4) {
				case 0:
					f.change(node, func(n *state.Node) { n.Down = true })
				case 1:
					f.change(node, func(n *state.Node) { n.Drained = true })
				case 2:
					f.locked(func() {
						if n := len(f.conns); n > 0 {
							_ = f.conns[n-1-random.IntN(min(n, 4))].Close()
						}
					})
				default:
					f.change(node, func(n *state.Node) { n.Down, n.Drained = false, false })
				}
			}
			f.awaitAll()
			f.locked(func() { f.fault = func(string) error { return nil } })
			if err := stop(); err != nil {
				t.Fatal(err)
			}
			f.awaitIdle()

			rejected := func(id int64) bool { return f.bad(id) || f.refuses(id) }
			f.check(rejected)
			logged, total := payloads(t, r), int64(splitsOfFleet*150)
			slices.Sort(logged)
			if c := r.Status().Counts; len(slices.Compact(logged)) != int(c.TotalRejected()) || c.Processed != int64(len(f.rows(flow.SinkID))) ||
				c.Processed+c.TotalRejected() != total {
				t.Fatalf("%+v, with %d rejects in the log", c, len(logged))
			}
		})
	}
}

func TestSplitsGoRoundTheTasksAndAnotherCountResumesExactly(t *testing.T) {
	for _, keyed := range []bool{false, true} {
		f := newFleet(t, 0)
		f.keyed = keyed
		for _, workers := range []int{1, 3, 2, 9} {
			for i := range f.splits {
				f.splits[i].end += 200
			}
			clear(f.wrote)
			r := f.start(fmt.Sprint("numWorkers: ", workers))
			stop := f.background(r)
			f.awaitAll()
			if err := stop(); err != nil || r.Status().Retries > 0 || len(f.wrote) != min(workers, 3) {
				t.Fatalf("%d workers: %v, %+v, written by %v", workers, err, r.Status(), f.wrote)
			}
			f.awaitIdle()
		}
		f.check(func(int64) bool { return false })
	}
}

func TestADrainedWorkerLeavesAndComesBackWithoutARetry(t *testing.T) {
	f := newFleet(t, 1000)
	r := f.start("")
	stop := f.background(r)
	f.awaitWorkers(r, "a", "b", "c")
	f.change("b", func(n *state.Node) { n.Drained = true })
	f.awaitWorkers(r, "a", "c")
	f.await("b to be idle", func() bool { return !f.workers["b"].Busy() })
	f.change("b", func(n *state.Node) { n.Drained = false })
	f.awaitWorkers(r, "a", "b", "c")
	f.awaitAll()
	if err := stop(); err != nil || r.Status().Retries > 0 {
		t.Fatalf("%v, %+v", err, r.Status())
	}
	f.check(func(int64) bool { return false })
}

func TestAWorkerThatOnlyTheLeaderReachesIsLeftOutUntilItAnswers(t *testing.T) {
	f := newFleet(t, 50)
	cut := true
	f.fault = func(step string) error {
		if cut && step == "before dial b" {
			return errOutage
		}
		return nil
	}
	r := f.start("")
	stop := f.background(r)
	f.awaitWorkers(r, "a", "c")
	f.awaitAll()
	f.locked(func() { cut = false })
	f.awaitWorkers(r, "a", "b", "c")
	if err := stop(); err != nil || r.Status().Retries != 1 {
		t.Fatalf("%v, %+v", err, r.Status())
	}
	f.check(func(int64) bool { return false })
}

func TestAWorkerThatTheLeaderTakesBackWaitsForNoProbe(t *testing.T) {
	defer func(was time.Duration) { probeEvery = was }(probeEvery)
	probeEvery = time.Hour
	f := newFleet(t, 50)
	r := f.start("")
	stop := f.background(r)
	for range 3 {
		f.awaitWorkers(r, "a", "b", "c")
		f.change("b", func(n *state.Node) { n.Down = true })
		f.awaitWorkers(r, "a", "c")
		f.change("b", func(n *state.Node) { n.Down = false })
	}
	f.awaitWorkers(r, "a", "b", "c")
	f.awaitAll()
	if err := stop(); err != nil {
		t.Fatal(err)
	}
	f.check(func(int64) bool { return false })
}

func TestAWorkerThatCannotStartItsTaskFailsNoFlow(t *testing.T) {
	f := newFleet(t, 50)
	var mended atomic.Bool
	prepare := f.workers["b"].prepare
	f.workers["b"].prepare = func(ctx context.Context, a link.Assignment, log hclog.SinkAdapter) (Options, func(), error) {
		if !mended.Load() {
			return Options{}, nil, sdk.Fatalf("no such plugin")
		}
		return prepare(ctx, a, log)
	}
	r := f.start("")
	stop := f.background(r)
	f.awaitAll()
	mended.Store(true)
	f.awaitWorkers(r, "a", "b", "c")
	if err := stop(); err != nil {
		t.Fatal(err)
	}
	f.check(func(int64) bool { return false })
}

func TestAFailureOnAnotherWorkerKeepsItsCause(t *testing.T) {
	f := newFleet(t, 50)
	f.acked["1"] = 1010
	r := f.start("")
	if err := r.Execute(t.Context()); !NeedsPerson(err) || !strings.Contains(err.Error(), "on the worker node-b: 1000 was discarded") {
		t.Fatalf("got %v", err)
	}
}

func TestAnObserverSeesTheRowsOfEveryWorker(t *testing.T) {
	for _, keyed := range []bool{false, true} {
		f := newFleet(t, 20)
		f.keyed = keyed
		r := f.start("")
		var mu sync.Mutex
		seen := int64(0)
		r.Observe(func(rows host.Rows) {
			mu.Lock()
			defer mu.Unlock()
			rec, _ := rows.Record()
			seen += rec.NumRows()
		})
		stop := f.background(r)
		f.awaitAll()
		if err := stop(); err != nil || seen != 20*splitsOfFleet {
			t.Fatalf("%v, %d rows", err, seen)
		}
	}
}

func TestADeposedRunEndsWithoutAWord(t *testing.T) {
	w := newWorld(t, fakeSplit{id: "a", end: 100_000})
	r := w.start("", false)
	ended := make(chan error, 1)
	go func() { ended <- r.Execute(t.Context()) }()
	w.await("some rows", func() bool { return len(w.rows(flow.SinkID)) > 0 })
	if err := w.Apply(state.Command{Flow: "f", Assign: &state.Assign{JobID: r.jobID, Worker: "b"}}); err != nil {
		t.Fatal(err)
	}
	if err := <-ended; !errors.Is(err, state.ErrDeposed) || !w.state.Flows["f"].LastRun.Is(r.jobID, 1) {
		t.Fatalf("%v, %+v", err, w.state.Flows["f"].LastRun)
	}
}

func TestALostReplyRestartsNothing(t *testing.T) {
	w := newWorld(t, fakeSplit{id: "a", end: 200})
	calls := 0
	w.fault = func(step string) error {
		if strings.HasSuffix(step, " apply") {
			if calls++; calls%3 == 0 {
				return errOutage
			}
		}
		return nil
	}
	r := w.start("", true)
	if err := r.Execute(t.Context()); err != nil || r.Status().Retries > 0 || w.state.Flows["f"].Pipelines[flow.SinkID].Epoch != 1 {
		t.Fatalf("%v, %+v", err, r.Status())
	}
	same(t, "rows", w.rows(flow.SinkID), idsIn(0, 200, nil))
}

func TestATargetAheadOfARestoredStateIsNeverWrittenInSilence(t *testing.T) {
	for _, uncommitted := range []bool{false, true} {
		w := newWorld(t, fakeSplit{id: "a", end: 5})
		var backup []byte
		w.fault = func(step string) error {
			if step == "before sink commit" && backup == nil && uncommitted {
				backup, _ = w.state.Snapshot()
			}
			return nil
		}
		run := func(accept bool) error {
			r := w.start("", true)
			r.meter.status.AcceptDuplicates = accept
			return r.Execute(t.Context())
		}
		err := run(false)
		if !uncommitted {
			backup, _ = w.state.Snapshot()
		}
		w.splits[0].end = 10
		if err := errors.Join(err, run(false)); err != nil {
			t.Fatal(err)
		}
		w.state, _ = state.Restore(backup)
		w.state.GoBack(1, "restored")
		w.acked = map[string]int64{}
		if err := run(false); !errors.Is(err, sdk.ErrAhead) || !strings.Contains(err.Error(), "--accept-duplicates") {
			t.Fatalf("got %v", err)
		}
		same(t, "refused", w.rows(flow.SinkID), idsIn(0, 10, nil))
		if err := run(true); err != nil {
			t.Fatal(err)
		}
		same(t, "accepted", w.rows(flow.SinkID), slices.Concat(idsIn(0, 10, nil), idsIn(5, 10, nil)))
	}
}
