package conformance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// A sinkFlow is what the hub remembers of a flow, through the deaths of its processes.
type sinkFlow struct {
	t        *trial
	binary   string
	dataset  Dataset
	settings Settings
	plan     sdk.Plan
	env      sdk.Env
	// schema has every column that a batch has had.
	schema  *arrow.Schema
	lastID  int64
	console sinkConsole

	// decided is the last checkpoint decided, and pending is it until its commit is recorded.
	decided sdk.Checkpoint
	pending *sinkCheckpoint
	// restored is the last checkpoint that the hub knew when its generation began.
	restored sdk.Marker
	// want is what the target holds with that checkpoint, and before what it held without.
	want, before sinkRows
	// reloaded holds the keys seen since ReloadBegin.
	reloaded map[int64]bool
}

type sinkCheckpoint struct {
	sdk.Checkpoint
	batches []*sinkBatch
	// tokens holds those that are not empty.
	tokens []sdk.Token
}

// newSinkFlow sets up a target. No process runs yet.
func newSinkFlow(t *trial, schema *arrow.Schema) *sinkFlow {
	f := &sinkFlow{t: t, binary: t.Binary, schema: schema, want: sinkRows{}, reloaded: map[int64]bool{}}
	f.dataset, f.settings = t.setUp(schema)
	f.env = t.newEnv()
	f.env.Task.Epoch = 0
	return f
}

// startSinkFlow starts a flow whose target holds one checkpoint.
func startSinkFlow(t *trial) (*sinkFlow, *sinkAttempt) {
	f := newSinkFlow(t, plainSchema)
	a := f.start()
	a.deliver(f.rows(10))
	return f, a
}

// A sinkAttempt is one process of a flow.
type sinkAttempt struct {
	*process
	flow  *sinkFlow
	epoch uint64
	// stream is the context of the writer and of transactions.
	stream context.Context
	cancel context.CancelFunc
	writer *host.Writer
	// target is the sink's answer to proposed.
	proposed, target *arrow.Schema
}

// open starts the next epoch's process, with an empty scratch folder.
func (f *sinkFlow) open() *sinkAttempt {
	f.env.Task.Epoch++
	return f.openTask(0, 1)
}

func (f *sinkFlow) openTask(index, count int) *sinkAttempt {
	f.env.Task.Index, f.env.Task.Count = index, count
	f.env.Scratch = f.t.tempDir()
	a := &sinkAttempt{process: f.t.open(f.binary, f.settings, f.env), flow: f, epoch: f.env.Task.Epoch}
	a.stream, a.cancel = context.WithCancel(f.t.ctx)
	if f.plan.SinkKind == 0 {
		f.plan = a.plan(f.settings)
	}
	if k := f.plan.Keyed; k != nil && len(k.Keys) > 0 && !slices.Equal(k.Keys, []string{"id"}) {
		f.t.notChecked(`the test's settings must make "id" the key, not %q`, k.Keys)
	}
	return a
}

// start opens a process, and has it finish what earlier ones left.
func (f *sinkFlow) start() *sinkAttempt {
	a := f.open()
	a.run(a.recovery())
	return a
}

func (f *sinkFlow) name() sdk.Dataset { return sdk.Dataset{Name: f.dataset.Name} }

func (f *sinkFlow) markKey(s *arrow.Schema) *arrow.Schema {
	if f.plan.Keyed == nil {
		return s
	}
	return sdk.MarkKeys(s, []string{"id"})
}

// A sinkStep is one call of the protocol. Cases stop between steps to do their harm.
type sinkStep struct {
	name string
	n    uint64
	call func(context.Context) error
}

func (s sinkStep) String() string { return fmt.Sprintf("%s (checkpoint %d)", s.name, s.n) }

// sinkSplit cuts steps before the first of a name.
func sinkSplit(steps []sinkStep, name string) (before, from []sinkStep) {
	at := slices.IndexFunc(steps, func(s sinkStep) bool { return s.name == name })
	if at < 0 {
		return steps, nil
	}
	return steps[:at], steps[at:]
}

func (a *sinkAttempt) try(steps []sinkStep) error {
	for _, s := range steps {
		if err := a.t.attempt(s.String(), s.call); err != nil {
			return fmt.Errorf("%s: %w", s, err)
		}
	}
	return nil
}

func (a *sinkAttempt) run(steps []sinkStep) {
	if err := a.try(steps); err != nil {
		a.t.failf("%v", err)
	}
}

// deliver takes batches through a whole checkpoint, and checks the target.
func (a *sinkAttempt) deliver(batches ...*sinkBatch) {
	a.run(a.steps(a.next(batches...)))
	a.flow.pending = nil
	a.flow.check(a.flow.want)
}

// next makes the checkpoint that follows the last one decided.
func (a *sinkAttempt) next(batches ...*sinkBatch) *sinkCheckpoint {
	at := sdk.Checkpoint{Generation: a.flow.env.Task.Generation, Epoch: a.epoch, N: a.flow.decided.N + 1, Restored: a.flow.restored}
	return &sinkCheckpoint{Checkpoint: at, batches: batches}
}

// steps lists a checkpoint's calls, with the hub's decision in its place among them.
func (a *sinkAttempt) steps(c *sinkCheckpoint) (steps []sinkStep) {
	f, proposed := a.flow, a.proposed
	add := func(name string, call func(context.Context) error) { steps = append(steps, sinkStep{name, c.N, call}) }
	for _, b := range c.batches {
		if b.wanted != proposed && a.Evolves() {
			add("Evolve", func(ctx context.Context) error { return a.evolve(ctx, b.wanted) })
		}
		if proposed = b.wanted; f.plan.SinkKind == sdk.Transactional {
			add("spool a batch", func(context.Context) error { return a.encode(b) })
		} else {
			add("Write", func(context.Context) error { return a.write(b, c.N) })
		}
	}
	if name := map[sdk.SinkKind]string{sdk.Plain: "Flush", sdk.Staging: "Stage"}[f.plan.SinkKind]; name != "" {
		add(name, func(context.Context) error {
			if err := a.openWriter(); err != nil {
				return err
			}
			token, err := a.writer.Stage(c.Checkpoint)
			if len(token) > 0 {
				c.tokens = []sdk.Token{token}
			}
			return err
		})
	}
	add("decide", func(context.Context) error {
		f.decide(c)
		return nil
	})
	return append(steps, a.commit(c)...)
}

func (f *sinkFlow) decide(c *sinkCheckpoint) {
	f.decided, f.pending, f.before = c.Checkpoint, c, maps.Clone(f.want)
	for _, b := range c.batches {
		f.apply(b)
	}
}

// commit lists the calls that publish a decided checkpoint.
func (a *sinkAttempt) commit(c *sinkCheckpoint) []sinkStep {
	switch a.flow.plan.SinkKind {
	case sdk.Plain:
		return nil
	case sdk.Staging:
		return []sinkStep{{"Commit", c.N, func(ctx context.Context) error {
			if len(c.tokens) == 0 {
				return nil
			}
			return a.Commit(ctx, c.Checkpoint, c.tokens)
		}}}
	}
	var tx *host.Transaction
	steps := []sinkStep{{"Begin", c.N, func(context.Context) (err error) {
		tx, err = a.Begin(a.stream, c.Checkpoint, a.replies())
		return err
	}}}
	add := func(name string, call func() error) {
		steps = append(steps, sinkStep{name, c.N, func(context.Context) error {
			if tx == nil {
				return nil // the target holds the checkpoint
			}
			return call()
		}})
	}
	for _, b := range c.batches {
		add("Write", func() error { return tx.Write(b.encoded, b.target) })
	}
	add("Prepare", func() error { return tx.Prepare() })
	add("Commit", func() error { return tx.Commit() })
	return steps
}

// recovery lists the calls with which an attempt begins.
func (a *sinkAttempt) recovery() (steps []sinkStep) {
	f := a.flow
	if f.pending != nil {
		steps = append(a.commit(f.pending), sinkStep{"record the commit", f.decided.N, func(context.Context) error {
			f.pending = nil
			return nil
		}})
	}
	if last := f.decided; a.epoch > 1 && a.t.can("abort") {
		steps = append(steps, sinkStep{"Abort", last.N, func(ctx context.Context) error {
			_ = a.Abort(ctx, last) // the hub only logs this
			return nil
		}})
	}
	return steps
}

func (a *sinkAttempt) evolve(ctx context.Context, wanted *arrow.Schema) error {
	if _, err := a.Target(ctx, a.flow.name()); err != nil {
		return err
	}
	target, err := a.Evolve(ctx, a.flow.name(), a.flow.markKey(wanted))
	if err != nil {
		return err
	} else if target.Schema == nil {
		return errors.New("it returned no schema")
	}
	a.proposed, a.target = wanted, a.flow.markKey(target.Schema)
	return nil
}

func (a *sinkAttempt) encode(b *sinkBatch) error {
	if !a.Evolves() && a.flow.plan.Keyed != nil && a.proposed != b.wanted {
		// Only a schema can tell the sink the key.
		a.proposed, a.target = b.wanted, a.flow.markKey(b.wanted)
	}
	return b.encode(a.flow.name(), a.target)
}

func (a *sinkAttempt) write(b *sinkBatch, n uint64) error {
	if err := errors.Join(a.encode(b), a.openWriter()); err != nil {
		return err
	}
	return a.writer.Write(b.encoded, n, b.target)
}

func (a *sinkAttempt) openWriter() (err error) {
	if a.writer == nil {
		a.writer, err = a.NewWriter(a.stream, a.replies())
	}
	return err
}

func (a *sinkAttempt) replies() host.Replies {
	return host.Replies{Console: &a.flow.console, Refuse: func(r sdk.Reject) error {
		return fmt.Errorf("it refused a sound row: %s", r.Error)
	}}
}
