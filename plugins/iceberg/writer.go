package iceberg

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
	"github.com/runnelhq/runnel/sdk"
)

// The writer divides its memory budget by these. Rows wait in one set of buffers
// while an earlier set is encoded, and the rest is left to the collector.
const (
	defaultMemory = 512 << 20
	tableShare    = 20
	bufferShare   = 8
	footerShare   = 4
)

// writer gathers each table's batches until they make a row group, and encodes
// one table's in the background while it gathers more.
//
// Its own fields belong to the caller of Write and Stage. A tableWriter belongs
// to the flush in progress, if there is one.
type writer struct {
	env     *sdk.Env
	targets *targets
	journal *journal
	memory  int64
	// ctx outlives the calls, as files and flushes do.
	ctx    context.Context
	cancel context.CancelFunc

	routes   map[sdk.Dataset]*route
	tables   map[string]*buffer
	buffered int64
	flushing chan error
	// failed sticks, since rows were lost and no later token may pass for whole.
	failed error
}

// route remembers where a dataset goes, and the target that its last batch knew.
type route struct {
	buffer *buffer
	target *arrow.Schema
}

type buffer struct {
	table *tableWriter
	pending
}

// pending is the batches of one table that are not yet encoded.
type pending struct {
	records    []arrow.RecordBatch
	bytes      int64
	checkpoint uint64
	// evolved says that the table may have changed since it was loaded.
	evolved bool
}

func newWriter(env *sdk.Env, t *targets) *writer {
	w := &writer{
		env: env, targets: t, journal: &journal{env: env}, memory: cmp.Or(env.MemoryBytes, defaultMemory),
		routes: map[sdk.Dataset]*route{}, tables: map[string]*buffer{},
	}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	return w
}

// Write buffers a batch.
func (w *writer) Write(ctx context.Context, b sdk.SinkBatch) error {
	if b.Event != sdk.NoEvent || slices.ContainsFunc(b.Kinds, func(k sdk.RowKind) bool { return k != sdk.Insert && k != sdk.Snapshot }) {
		return sdk.Fatalf("dataset %s has updates, deletes or truncations, and write mode append takes only inserts", b.Dataset)
	}
	if w.failed != nil || b.Record == nil || b.Record.NumRows() == 0 {
		return w.failed
	}
	if b.Target != nil && b.Target.NumFields() == 0 {
		return w.refuseEmpty(b)
	}
	r, err := w.route(b.Dataset)
	if err != nil {
		return err
	}
	into := r.buffer
	into.evolved = into.evolved || r.target != b.Target
	r.target = b.Target
	b.Record.Retain()
	size := columns.Size(b.Record)
	into.records, into.checkpoint = append(into.records, b.Record), b.Checkpoint
	into.bytes += size
	w.buffered += size

	if into.bytes < w.memory/tableShare || into.table.scattered.Load() {
		if w.buffered < w.memory/bufferShare {
			return nil
		}
		into = slices.MaxFunc(slices.Collect(maps.Values(w.tables)), func(a, b *buffer) int { return cmp.Compare(a.bytes, b.bytes) })
	}
	defer context.AfterFunc(ctx, w.cancel)()
	return w.flushInBackground(into)
}

// refuseEmpty rejects rows that came before any value did, and so before the table.
func (w *writer) refuseEmpty(b sdk.SinkBatch) error {
	for range b.Record.NumRows() {
		err := w.env.Refuse(sdk.Reject{
			Reason: sdk.ReasonSinkRefused, Source: b.Dataset.String(), Payload: []byte("{}"),
			Error: "the record has no values, and a table cannot be created without a column",
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) route(d sdk.Dataset) (*route, error) {
	if r := w.routes[d]; r != nil {
		return r, nil
	}
	_, name, err := w.targets.resolve(d)
	if err != nil {
		return nil, err
	}
	b := w.tables[name.String()]
	if b == nil {
		b = &buffer{table: &tableWriter{name: name, targets: w.targets, journal: w.journal, footerLimit: w.memory / footerShare}}
		w.tables[name.String()] = b
	}
	w.routes[d] = &route{buffer: b}
	return w.routes[d], nil
}

func (w *writer) take(b *buffer) pending {
	taken := b.pending
	b.pending = pending{}
	w.buffered -= taken.bytes
	return taken
}

func (w *writer) flushInBackground(b *buffer) error {
	if err := w.wait(); err != nil {
		return err
	}
	rows, tables, done := w.take(b), slices.Collect(maps.Values(w.tables)), make(chan error, 1)
	w.flushing = done
	go func() {
		err := b.table.write(w.ctx, rows)
		if err == nil {
			err = w.limitFooters(tables)
		}
		done <- err
	}()
	return nil
}

// limitFooters finishes files early once all tables' open ones hold too much.
func (w *writer) limitFooters(tables []*buffer) error {
	var total int64
	for _, b := range tables {
		total += b.table.footers.Load()
	}
	if total <= w.memory/footerShare {
		return nil
	}
	largest := slices.MaxFunc(tables, func(a, b *buffer) int { return cmp.Compare(a.table.footers.Load(), b.table.footers.Load()) })
	return largest.table.finishAll()
}

func (w *writer) wait() error {
	if w.flushing != nil {
		w.failed = cmp.Or(w.failed, <-w.flushing)
		w.flushing = nil
	}
	return w.failed
}

// Stage finishes every file, and lists them in a token.
func (w *writer) Stage(ctx context.Context, _ sdk.Checkpoint) (sdk.Token, error) {
	defer context.AfterFunc(ctx, w.cancel)()
	if err := w.wait(); err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.SetLimit(parallelTables)
	for _, b := range w.tables {
		rows := w.take(b)
		group.Go(func() error {
			if err := b.table.write(w.ctx, rows); err != nil {
				return err
			}
			return b.table.finishAll()
		})
	}
	if w.failed = group.Wait(); w.failed != nil {
		return nil, w.failed
	}
	var staged token
	for _, name := range slices.Sorted(maps.Keys(w.tables)) {
		staged.Files = append(staged.Files, w.tables[name].table.finished...)
	}
	// Each checkpoint loads its tables anew, and so follows what others do to them.
	clear(w.tables)
	clear(w.routes)
	if w.failed = w.journal.turnPage(); w.failed != nil || len(staged.Files) == 0 {
		return nil, w.failed
	}
	return sdk.EncodeState(tokenVersion, staged), nil
}

// discard ends the writer, and removes its unfinished files.
func (w *writer) discard() {
	w.cancel()
	w.failed = cmp.Or(w.wait(), errors.New("the sink is closed"))
	for _, b := range w.tables {
		w.take(b).release()
		b.table.discard()
	}
	w.journal.close()
}

func (p pending) release() {
	for _, record := range p.records {
		record.Release()
	}
}
