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
	"github.com/runnelhq/runnel/plugins/iceberg/internal/replica"
	"github.com/runnelhq/runnel/sdk"
)

// The writer divides its memory budget by these. Rows wait in one set of buffers
// while an earlier set is encoded, and the rest is left to the collector.
const (
	tableShare  = 20
	bufferShare = 8
	footerShare = 4
)

// writer gathers each table's batches until they make a row group, and encodes
// one table's in the background while it gathers more.
//
// Its own fields belong to the caller of Write and Stage. A tableWriter belongs
// to the flush in progress, if there is one.
type writer struct {
	*shared
	// ctx outlives the calls, as files and flushes do.
	ctx    context.Context
	cancel context.CancelFunc

	routes   map[sdk.Dataset]*route
	tables   map[string]*buffer
	keyed    map[string]*keyedTable
	writers  claims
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

func newWriter(s *shared) *writer {
	w := &writer{shared: s, routes: map[sdk.Dataset]*route{}, tables: map[string]*buffer{}, keyed: map[string]*keyedTable{}, writers: claims{}}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	return w
}

// Write buffers a batch.
func (w *writer) Write(ctx context.Context, b sdk.SinkBatch) error {
	if b.Record != nil && b.Record.NumRows() == 0 {
		b.Record = nil
	}
	// An event for a table that does not exist yet has nothing to do.
	noTable := b.Target != nil && b.Target.NumFields() == 0
	if w.failed != nil || b.Record == nil && (b.Event == sdk.NoEvent || noTable) {
		return w.failed
	} else if noTable {
		return w.refuseEmpty(b)
	}
	r, err := w.route(b)
	if err != nil || r == nil {
		return err
	}
	into := r.buffer
	into.evolved = into.evolved || r.target != b.Target
	r.target = b.Target
	into.batches = append(into.batches, b)
	if b.Record != nil {
		b.Record.Retain()
		size := columns.Size(b.Record)
		if into.keyed != nil {
			size += b.Record.NumRows() * replica.RowOverhead
		}
		into.bytes += size
		w.buffered += size
	}

	if into.bytes < w.memory/tableShare || into.wantsAll() {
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

// route returns nil for an event that comes before its keyed table.
func (w *writer) route(b sdk.SinkBatch) (*route, error) {
	r := w.routes[b.Dataset]
	if r == nil {
		settings, name, err := w.resolve(b.Dataset)
		if err != nil {
			return nil, err
		} else if settings.keyed != nil && b.Target == nil && b.Record == nil {
			return nil, nil
		} else if err := w.writers.add(name, b.Dataset, settings.keyed != nil); err != nil {
			return nil, err
		}
		r = &route{buffer: w.bufferFor(name, settings.keyed)}
		w.routes[b.Dataset] = r
	}
	isChange := func(k sdk.RowKind) bool { return k != sdk.Insert && k != sdk.Snapshot }
	if r.buffer.keyed == nil && (b.Event != sdk.NoEvent || slices.ContainsFunc(b.Kinds, isChange)) {
		return nil, sdk.Fatalf("dataset %s has updates, deletes or truncations, and write mode append takes only inserts", b.Dataset)
	}
	return r, nil
}

func (w *writer) bufferFor(name tableName, mode *keyedMode) *buffer {
	id := name.String()
	if w.tables[id] != nil {
		return w.tables[id]
	}
	b := &buffer{table: &tableWriter{shared: w.shared, name: name}}
	if mode != nil {
		w.keyed[id] = cmp.Or(w.keyed[id], &keyedTable{rules: mode.rules})
		b.keyed = &keyedWriter{keyedTable: w.keyed[id], tableWriter: b.table, groupBytes: w.memory / tableShare}
	}
	w.tables[id] = b
	return b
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
	if err := w.passOnRefusals(); err != nil {
		return err
	}
	rows, tables, done := w.take(b), slices.Collect(maps.Values(w.tables)), make(chan error, 1)
	w.flushing = done
	go func() {
		err := b.write(w.ctx, rows)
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

// passOnRefusals reports what the flushes refused, which only Write and Stage may do.
func (w *writer) passOnRefusals() error {
	for _, t := range w.keyed {
		if t.replica == nil {
			continue
		}
		for _, reject := range t.replica.Refused() {
			if w.failed = w.env.Refuse(reject); w.failed != nil {
				return w.failed
			}
		}
	}
	return nil
}

// Stage finishes every file, and lists them in a token.
func (w *writer) Stage(ctx context.Context, c sdk.Checkpoint) (sdk.Token, error) {
	defer context.AfterFunc(ctx, w.cancel)()
	if err := w.wait(); err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.SetLimit(parallelTables)
	names := slices.Sorted(maps.Keys(w.tables))
	changes := make([]*replica.Change, len(names))
	for i, name := range names {
		b := w.tables[name]
		rows := w.take(b)
		group.Go(func() (err error) {
			if err = b.write(w.ctx, rows); err == nil {
				changes[i], err = b.stage(w.ctx, c)
			}
			return err
		})
	}
	if w.failed = group.Wait(); w.failed != nil || w.passOnRefusals() != nil {
		return nil, w.failed
	}
	staged := token{Changes: map[string]*replica.Change{}}
	for i, name := range names {
		staged.Files = append(staged.Files, w.tables[name].table.finished...)
		if changes[i] != nil {
			staged.Changes[name] = changes[i]
		}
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
	for _, t := range w.keyed {
		if t.replica != nil {
			t.replica.Discard()
		}
	}
	w.journal.close()
}
