package conformance

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
)

// sourceOptions say how an attempt differs from a bounded one that acks each checkpoint.
type sourceOptions struct {
	unbounded bool
	noAcks    bool
	// elsewhere gives all splits to a second task.
	elsewhere bool
	// killAt is a point such as "before Emit".
	killAt string
}

// A sourceAttempt plays the hub for one process. Read's calls are handed to the
// case's goroutine, so nothing happens but while the case waits in until or beside.
// It checkpoints wherever the hub could.
type sourceAttempt struct {
	*sourceFlow
	sourceOptions
	// p is the first task, and reader the one that has the splits.
	p, reader *process
	// now is what a checkpoint would hold, and cuts are those that were taken.
	now  sourceCheckpoint
	cuts []sourceCheckpoint
	// ahead stops checkpoints, and stalls leaves the next batch of rows unanswered.
	ahead, stalls, stalled    bool
	changed, holding, unacked bool

	seen         map[int]bool
	layouts      map[sdk.Dataset][]arrow.Field
	events       []sdk.Event
	largestBatch int
	notes        int
	progressed   time.Time

	assigned map[string]bool
	queue    []sdk.Split
	waiting  bool
	// poll is when the enumerator is due. It is zero once that has said all.
	poll   time.Time
	splits chan sdk.Split

	calls       sourceCalls
	returned    chan error
	cancel      context.CancelFunc
	ended, dead bool
}

// start goes from the last checkpoint as far as calling Read.
func (f *sourceFlow) start(o sourceOptions) *sourceAttempt {
	t := f.t
	ctx, cancel := context.WithCancel(t.ctx)
	a := &sourceAttempt{
		sourceFlow: f, sourceOptions: o, p: t.launch(f.binary), now: f.saved.clone(), cancel: cancel,
		seen: map[int]bool{}, layouts: map[sdk.Dataset][]arrow.Field{}, assigned: map[string]bool{},
	}
	for _, row := range a.now.rows {
		a.seen[row.id] = true
	}
	f.env.Task.Epoch++
	env, config := f.env, t.config(f.settings)
	env.Bounded = !o.unbounded
	if a.reader = a.p; o.elsewhere {
		env.Task.Count = 2
		a.reader = a.openSecondTask(config, env)
	}
	a.beside("Open", func(ctx context.Context) error {
		plan, err := a.p.Plan(ctx, config)
		if err != nil {
			return err
		}
		f.changes = len(plan.RowKinds) > 0
		return a.p.Open(ctx, config, env)
	})
	a.beside("Check", a.p.Check)
	for _, req := range f.reloads {
		if req.ID > f.saved.reloadTaken {
			a.beside("Reload", func(ctx context.Context) error { return a.p.Reload(ctx, req) })
		}
	}
	saved := f.saved.clone()
	a.enumerate(&sdk.Restored{Initial: !saved.decided, State: saved.state, Active: saved.list(false)})
	if a.dead {
		return a
	}
	t.step("Read (bounded: %t) with %d rows in the target, at %s", env.Bounded, len(a.now.rows), a.now.describe())
	splits, calls, returned := make(chan sdk.Split), make(sourceCalls), make(chan error, 1)
	a.splits, a.calls, a.returned = splits, calls, returned
	go func() { returned <- a.reader.Read(ctx, splits, calls) }()
	return a
}

// note is trial.step for what may happen thousands of times.
func (a *sourceAttempt) note(format string, args ...any) {
	const most = 20
	if a.notes++; a.notes <= most {
		a.t.step(format, args...)
	} else if a.notes == most+1 {
		a.t.step("and so on")
	}
}

// reached kills the process if this is its point, and reports whether it is dead.
func (a *sourceAttempt) reached(point string) bool {
	if point == a.killAt {
		a.kill()
	}
	return a.dead
}

func (a *sourceAttempt) kill() {
	if !a.dead {
		a.dead = true
		a.p.kill()
		a.cancel()
	}
}

// beside makes a call that has to succeed, and serves Read meanwhile.
func (a *sourceAttempt) beside(name string, call func(context.Context) error) {
	if a.reached("before " + name) {
		return
	}
	a.note("%s", name)
	answer := make(chan error, 1)
	go func() { answer <- call(a.t.ctx) }()
	for began := time.Now(); !a.dead; {
		if answered, err := a.serve(answer); err != nil {
			a.t.failf("%s: %v", name, err)
		} else if answered {
			break
		} else if time.Since(began) > a.t.Patience {
			a.t.failf("%s: no answer within %s", name, a.t.Patience)
		}
	}
	a.reached("after " + name)
}

// serve handles one event, or returns after a moment without any.
func (a *sourceAttempt) serve(answer <-chan error) (answered bool, err error) {
	var next sdk.Split
	var take chan<- sdk.Split
	if len(a.queue) > 0 {
		next, take = a.queue[0], a.splits
	} else if a.splits != nil && a.poll.IsZero() && !a.waiting {
		close(a.splits)
		a.splits = nil
	}
	select {
	case take <- next:
		a.queue = a.queue[1:]
	case call := <-a.calls:
		call(a)
	case err := <-a.returned:
		a.readReturned(err)
	case err := <-answer:
		return true, err
	case <-a.t.ctx.Done():
		a.t.notChecked("the suite was interrupted")
	case <-time.After(10 * time.Millisecond):
	}
	return false, nil
}

func (a *sourceAttempt) readReturned(err error) {
	switch a.ended = true; {
	case err != nil:
		a.t.failf("Read: %v", err)
	case a.holding:
		a.t.failf("Read's last batch asked to be held for another")
	case len(a.queue) > 0 || !a.poll.IsZero() || a.waiting:
		a.t.failf("Read returned before it had all its splits")
	case a.unbounded && len(a.now.list(false)) > 0:
		a.t.failf("an unbounded Read returned, though split %q is not finished", a.now.list(false)[0].ID)
	}
}

// until runs the flow until something holds, or the process is killed. Patience counts from the last row.
func (a *sourceAttempt) until(what string, holds func() bool) {
	for a.progressed = time.Now(); !a.dead; {
		if a.unacked && !a.noAcks {
			a.ack()
		}
		if a.dead || holds() {
			return
		} else if time.Since(a.progressed) > a.t.Patience {
			a.t.failf("waited %s in vain for %s, with %d of %d records read", a.t.Patience, what, len(a.now.rows), len(a.seeded))
		}
		if !a.poll.IsZero() && time.Now().After(a.poll) {
			a.enumerate(nil)
		}
		_, _ = a.serve(nil)
	}
}

// runFor runs the flow for a while, or until done.
func (a *sourceAttempt) runFor(d time.Duration, done func() bool) {
	end := time.Now().Add(min(d, a.t.Patience/2))
	a.until("time to pass", func() bool { return done != nil && done() || time.Now().After(end) })
}

// awaitSeeded runs an unbounded flow until a checkpoint has every record.
func (a *sourceAttempt) awaitSeeded() {
	a.until("the seeded records", func() bool { return a.ended || len(a.saved.rows) == len(a.seeded) })
	if len(a.saved.rows) < len(a.seeded) {
		a.needMore()
	}
	a.wantAll(a.saved.rows)
}

func (a *sourceAttempt) awaitEnd() {
	a.until("a bounded Read to return", func() bool { return a.ended })
}

// finish runs a bounded flow to its end, and closes the process.
func (a *sourceAttempt) finish() {
	a.awaitEnd()
	if a.unacked && !a.noAcks {
		a.ack()
	}
	a.close()
}

func (a *sourceAttempt) close() {
	if !a.dead {
		a.t.step("close the plugin")
		a.dead = true
		a.cancel()
		a.p.Close()
		a.reader.Close()
	}
}
