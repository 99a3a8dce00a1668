package conformance

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// sourceSpreads is false for a source of changes, which runs as one task.
func sourceSpreads(p sdk.Plan) bool { return len(p.RowKinds) == 0 }

// openSecondTask starts a process that is told nothing but its splits.
func (a *sourceAttempt) openSecondTask(config host.Config, env sdk.Env) *process {
	p := a.t.launch(a.binary)
	env.Task.Index, env.Scratch = 1, a.t.tempDir()
	a.t.must("Open, as the second task", func(ctx context.Context) error { return p.Open(ctx, config, env) })
	return p
}

func sourceReadsElsewhere(t *trial) {
	f := newSourceFlow(t, plainSchema)
	for range 2 {
		f.seedFew()
		a := f.start(sourceOptions{elsewhere: true})
		none := make(chan sdk.Split)
		close(none)
		a.beside("Read without a split, in the first task", func(ctx context.Context) error { return a.p.Read(ctx, none, sourceIdle{}) })
		a.finish()
		f.wantAll(f.saved.rows)
	}
}

// sourceIdle takes what a task without splits emits.
type sourceIdle struct{}

func (sourceIdle) Propose(_ context.Context, _ sdk.Dataset, s *arrow.Schema) (sdk.Layout, error) {
	return sdk.Layout{Schema: s}, nil
}

func (sourceIdle) Emit(_ context.Context, b host.SourceBatch) error {
	if b.Count > 0 || len(b.Positions) > 0 {
		return errors.New("it emitted rows or positions")
	} else if b.Lag != nil && (b.Lag.Records > 0 || b.Lag.Bytes > 0) {
		return fmt.Errorf("it reported the lag of other tasks' splits: %d records, %d bytes", b.Lag.Records, b.Lag.Bytes)
	}
	return nil
}
