package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed"
)

// soak picks a test's full size or its everyday one.
func soak(everyday, full int) int {
	if os.Getenv("RUNNEL_SOAK") == "1" {
		return full
	}
	return everyday
}

// flow plays the hub for one flow: it keeps what the source emits, and takes a checkpoint
// after every batch that allows one.
type flow struct {
	*db
	settings          map[string]any
	id                string
	generation, epoch uint64
	needs             func(*flow, sdk.Dataset, []string, []string) (sdk.Needs, error)
	limits            func(*limits)
	log               syncBuffer

	mu sync.Mutex
	// state is the last checkpoint.
	state
	uncommitted []func()
	requests    []sdk.ReloadRequest
	lastRequest uint64
	lag         sdk.Lag
	// onEmit runs before a batch is taken. An error ends the run.
	onEmit func(sdk.SourceBatch) error
	noAcks bool
	keyed  bool
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// The needs of a replica, of one behind a filter, and of a target that appends.

func replica(_ *flow, _ sdk.Dataset, keys, all []string) (sdk.Needs, error) {
	if len(keys) == 0 {
		keys = all
	}
	return sdk.Needs{Keys: keys, Latest: true}, nil
}

func filtered(_ *flow, _ sdk.Dataset, keys, all []string) (sdk.Needs, error) {
	return sdk.Needs{Keys: keys, Whole: all, Latest: true}, nil
}

func appending(_ *flow, _ sdk.Dataset, keys, all []string) (sdk.Needs, error) {
	return sdk.Needs{Keys: keys, Whole: all, Before: len(keys) == 0}, nil
}

func (d *db) flow(tables ...string) *flow {
	f := &flow{db: d, id: fmt.Sprintf("%016d", serial.Add(1)), needs: replica, settings: map[string]any{"url": d.server.URL(d.name), "tables": tables}}
	f.state = state{targets: map[string]*target{}, statuses: map[string]sdk.DatasetStatus{}}
	d.t.Cleanup(func() {
		if d.t.Failed() {
			d.t.Logf("the source's log:\n%s", f.log.String())
		}
	})
	return f
}

func (f *flow) slot() string { return "runnel_my_flow_" + f.id }

func (f *flow) task() sdk.Task {
	return sdk.Task{Flow: "My-flow", FlowID: f.id, Generation: f.generation, Epoch: f.epoch}
}

func (f *flow) source(env sdk.Env) *source {
	f.t.Helper()
	env.Task, env.Log = f.task(), hclog.New(&hclog.LoggerOptions{Output: &f.log})
	env.KeyedTargets = map[string]bool{"": f.keyed}
	settings, _ := json.Marshal(f.settings)
	c, err := sdk.DecodeConfig[config](settings)
	if err != nil {
		f.t.Fatal(err)
	}
	s, err := newSource(&env, c)
	if err != nil {
		f.t.Fatal(err)
	}
	if s.limits.poll = 200 * time.Millisecond; f.limits != nil {
		f.limits(&s.limits)
	}
	f.t.Cleanup(func() { _ = s.Close() })
	return s
}

// attempt is one process's life.
func (f *flow) attempt(ctx context.Context, s *source) error {
	defer s.Close()
	f.mu.Lock()
	f.uncommitted = nil
	requests, position := slices.Clone(f.requests), f.position
	f.mu.Unlock()
	if err := s.Check(ctx); err != nil {
		return err
	}
	for _, req := range requests {
		_ = s.Reload(ctx, req)
	}
	found, err := s.Splits(ctx, sdk.SplitsRequest{Restored: &sdk.Restored{Initial: position == nil}})
	if err != nil {
		return err
	} else if position == nil {
		position = found.Add[0].Position
		f.locked(func() { f.position = position })
	}
	ack := func() error {
		var splits []sdk.Split
		f.locked(func() {
			if !f.noAcks && !s.env.Peek {
				splits = []sdk.Split{{ID: splitID, Position: f.position}}
			}
		})
		return s.Ack(ctx, splits)
	}
	acking, stop := context.WithCancel(ctx)
	var acker sync.WaitGroup
	acker.Go(func() {
		for _ = ack(); sleep(acking, 30*time.Millisecond) == nil; {
			_ = ack() // Acks may be lost.
		}
	})
	err = s.Read(ctx, oneSplit(position), f)
	stop()
	if acker.Wait(); err != nil {
		return err
	}
	return ack()
}

func oneSplit(position []byte) <-chan sdk.Split {
	splits := make(chan sdk.Split, 1)
	splits <- sdk.Split{ID: splitID, Position: position}
	close(splits)
	return splits
}

func (f *flow) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// trySync reads what the source holds now.
func (f *flow) trySync() error {
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	defer cancel()
	return f.attempt(ctx, f.source(sdk.Env{Bounded: true}))
}

func (f *flow) sync() *flow {
	f.t.Helper()
	if err := f.trySync(); err != nil {
		f.t.Fatal(err)
	}
	return f
}

// wantFatal expects the next run to fail for good, with all of these words.
func (f *flow) wantFatal(words ...string) {
	f.t.Helper()
	err := f.trySync()
	if !sdk.IsFatal(err) {
		f.t.Fatalf("got %v, want a fatal error", err)
	}
	wantWords(f.t, err.Error(), words...)
}

func wantWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q lacks %q", text, word)
		}
	}
}

// run is a flow that goes on until it is killed.
type run struct {
	*flow
	source *source
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (f *flow) start() *run {
	ctx, cancel := context.WithCancel(context.Background())
	r := &run{flow: f, source: f.source(sdk.Env{}), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.err = f.attempt(ctx, r.source)
	}()
	f.t.Cleanup(r.kill)
	return r
}

func (r *run) kill() {
	r.cancel()
	<-r.done
}

// until waits for a condition, which may read the flow's state.
func (r *run) until(what string, ok func() bool) {
	r.t.Helper()
	testbed.Eventually(r.t, what, func() (reached bool) {
		r.t.Helper()
		r.locked(func() { reached = ok() })
		select {
		case <-r.done:
			if !reached {
				r.t.Fatalf("the run ended while waiting for %s: %v", what, r.err)
			}
		default:
		}
		return reached
	})
}

// catchUp waits until the source has seen the catalog and the log as they are now, and loads nothing.
func (r *run) catchUp() *run {
	r.t.Helper()
	for _, after := range []time.Duration{2 * r.source.limits.poll, 0} {
		since := time.Now().Add(after)
		r.until("the flow to catch up", func() bool {
			loading := func(s sdk.DatasetStatus) bool { return s.State == sdk.Loading }
			return r.lag.Complete.After(since) && len(r.requests) == 0 && !slices.ContainsFunc(slices.Collect(maps.Values(r.statuses)), loading)
		})
	}
	return r
}

// resnapshot asks for tables of the public schema, or for all.
func (f *flow) resnapshot(names ...string) (req sdk.ReloadRequest) {
	for _, name := range names {
		req.Datasets = append(req.Datasets, sdk.Dataset{Namespace: "public", Name: name})
	}
	f.locked(func() {
		f.lastRequest++
		req.ID = f.lastRequest
		f.requests = append(f.requests, req)
	})
	return req
}

func (r *run) resnapshot(names ...string) {
	_ = r.source.Reload(context.Background(), r.flow.resnapshot(names...))
}

var errCrash = errors.New("crash")

// crashAfter ends the next run at the first checkpoint after so many rows, and lets nothing more through.
func (f *flow) crashAfter(rows int) {
	f.t.Helper()
	due := false
	f.onEmit = func(b sdk.SourceBatch) error {
		if due {
			return errCrash
		}
		rows -= len(b.Kinds)
		due = rows <= 0 && !b.Hold
		return nil
	}
	if err := f.trySync(); !errors.Is(err, errCrash) {
		f.t.Fatalf("got %v, want the crash", err)
	}
	f.onEmit = nil
}

func tinyBatches(l *limits) { l.batchBytes = 300 }
