package iceberg

import (
	"maps"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/compaction"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/contents"
	"github.com/runnelhq/runnel/sdk"
)

// absent stands for a cell that the source did not send.
const absent = "(absent)"

// change is a row with its kind, and its time in seconds.
type change struct {
	kind sdk.RowKind
	row  object
	time int64
}

func insert(row object) change { return change{kind: sdk.Insert, row: row} }
func update(row object) change { return change{kind: sdk.UpdateAfter, row: row} }
func before(row object) change { return change{kind: sdk.UpdateBefore, row: row} }
func remove(id int) change     { return change{kind: sdk.Delete, row: object{"id": id}} }

func (c change) at(seconds int64) change { return change{c.kind, c.row, seconds} }

// cdc returns the settings of mode cdc, with more for its write block.
func cdc(write object) object {
	all := object{"mode": "cdc"}
	maps.Copy(all, write)
	return object{"write": all}
}

// feed sends one dataset's changes to an attempt.
type feed struct {
	*attempt
	dataset        sdk.Dataset
	schema, target *arrow.Schema
	// n is the checkpoint in progress.
	n uint64
}

func (a *attempt) feed(d sdk.Dataset, n uint64, s *arrow.Schema, keys ...string) *feed {
	a.t.Helper()
	f := &feed{attempt: a, dataset: d, n: n}
	f.propose(s, keys...)
	return f
}

func (f *feed) propose(s *arrow.Schema, keys ...string) {
	f.t.Helper()
	f.schema, f.target = s, f.evolve(f.dataset, sdk.MarkKeys(s, keys))
}

func (f *feed) send(changes ...change) {
	f.t.Helper()
	b := sdk.Batch{Dataset: f.dataset, Absent: map[string][]byte{}}
	var rows []object
	for i, c := range changes {
		row := maps.Clone(c.row)
		for name, value := range row {
			if text, _ := value.(string); text == absent {
				if b.Absent[name] == nil {
					b.Absent[name] = make([]byte, len(changes)/8+1)
				}
				bitutil.SetBit(b.Absent[name], i)
				delete(row, name)
			}
		}
		rows, b.Kinds, b.Times = append(rows, row), append(b.Kinds, c.kind), append(b.Times, c.time*1e6)
	}
	b.Record = parseRows(f.t, f.schema, toJSON(f.t, rows))
	f.pass(b)
}

func (f *feed) event(e sdk.Event, seconds int64) {
	f.t.Helper()
	f.pass(sdk.Batch{Dataset: f.dataset, Event: e, EventTime: seconds * 1e6})
}

func (f *feed) pass(b sdk.Batch) {
	f.t.Helper()
	must(f.t, f.Write(f.t.Context(), sdk.SinkBatch{Batch: b, Checkpoint: f.n, Target: f.target}))
}

// flush encodes what is buffered, as a full buffer would.
func (f *feed) flush() {
	f.t.Helper()
	for _, b := range f.tables {
		must(f.t, f.flushInBackground(b))
	}
	must(f.t, f.wait())
}

// hold stages the checkpoint, and returns what commits it in some process.
func (f *feed) hold() (commit func(*attempt)) {
	f.t.Helper()
	staged, c := f.stage(f.n), f.checkpoint(f.n)
	f.n++
	return func(a *attempt) {
		f.t.Helper()
		must(f.t, a.Commit(f.t.Context(), c, staged))
	}
}

// apply sends any changes, and commits.
func (f *feed) apply(changes ...change) {
	f.t.Helper()
	if len(changes) > 0 {
		f.send(changes...)
	}
	f.hold()(f.attempt)
}

// want compares the sink's own scan with a JSON array.
func (f *feed) want(rows string, columns ...string) {
	f.t.Helper()
	got, _ := f.scan(sdk.ScanRequest{Dataset: f.dataset, Columns: columns, AllColumns: len(columns) == 0})
	wantEqual(f.t, "scanned rows", strings.Join(got, "\n"), strings.Join(canonical(f.t, rows), "\n"))
}

// outsider changes a table with iceberg-go's own writers.
type outsider struct {
	t     testing.TB
	table *table.Table
}

func (f *feed) outsider() outsider {
	f.t.Helper()
	loaded, err := f.load(f.t.Context(), tableName{f.base.table.catalog(), "db", f.dataset.Name})
	must(f.t, err)
	return outsider{f.t, loaded}
}

func (o outsider) try(change func(*table.Transaction) error) error {
	tx := o.table.NewTransaction()
	err := change(tx)
	if err == nil {
		_, err = tx.Commit(o.t.Context())
	}
	return err
}

func (o outsider) append(rows ...object) {
	o.t.Helper()
	schema, err := table.SchemaToArrowSchema(o.table.Schema(), nil, false, false)
	must(o.t, err)
	records, err := array.NewRecordReader(schema, []arrow.RecordBatch{parseRows(o.t, schema, toJSON(o.t, rows))})
	must(o.t, err)
	must(o.t, o.try(func(tx *table.Transaction) error { return tx.Append(o.t.Context(), records, nil) }))
}

func (o outsider) delete(id int) {
	o.t.Helper()
	must(o.t, o.try(func(tx *table.Transaction) error {
		return tx.Delete(o.t.Context(), iceberg.EqualTo(iceberg.Reference("id"), int64(id)), nil)
	}))
}

// compact rewrites the data files that are picked, or all for nil.
func (o outsider) compact(pick func() bool) {
	o.t.Helper()
	must(o.t, o.planCompaction(pick)())
}

// planCompaction writes the new files, and returns what commits them.
func (o outsider) planCompaction(pick func() bool) (commit func() error) {
	o.t.Helper()
	ctx := o.t.Context()
	tasks, err := o.table.Scan().PlanFiles(ctx)
	must(o.t, err)
	groups := map[string][]table.FileScanTask{}
	paths := map[string]struct{}{}
	for _, task := range tasks {
		if pick == nil || pick() {
			scope := contents.Describe(task.File).Scope()
			groups[scope], paths[task.File.FilePath()] = append(groups[scope], task), struct{}{}
		}
	}
	if len(paths) == 0 {
		return func() error { return nil }
	}
	var all table.CompactionGroupResult
	for _, tasks := range groups {
		result, err := table.ExecuteCompactionGroup(ctx, o.table, table.CompactionTaskGroup{Tasks: tasks})
		must(o.t, err)
		all.OldDataFiles, all.NewDataFiles = append(all.OldDataFiles, result.OldDataFiles...), append(all.NewDataFiles, result.NewDataFiles...)
	}
	files, err := o.table.FS(ctx)
	must(o.t, err)
	all.SafePosDeletes, err = compaction.CollectDeadPositionDeletes(ctx, files, o.table.CurrentSnapshot(), paths)
	must(o.t, err)
	return func() error {
		return o.try(func(tx *table.Transaction) error {
			return tx.NewRewrite(nil).ApplyResult(all).Commit(ctx)
		})
	}
}
