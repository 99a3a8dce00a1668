package iceberg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	"golang.org/x/sync/errgroup"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/datafile"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/partition"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/storage"
)

const (
	// parallelFiles is how many files of a table are synced or uploaded at once.
	parallelFiles = 8
	fewPartitions = 4
)

// tableWriter writes one checkpoint's rows of one table, keeping a file open
// for each partition. Its methods are called one at a time.
type tableWriter struct {
	name    tableName
	targets *targets
	journal *journal
	// footers is the memory of the open files.
	footers     atomic.Int64
	footerLimit int64
	// scattered says that rows go to so many partitions that their row groups need all the buffer there is.
	scattered atomic.Bool

	shape *shape

	mu       sync.Mutex // guards these between the goroutines of one call
	open     map[partition.Key]*openFile
	finished []fileSet
}

// shape is all that files depend on in one version of a table.
type shape struct {
	id       fileSet // without files
	schema   *iceberg.Schema
	spec     iceberg.PartitionSpec
	arrow    *arrow.Schema
	layout   *datafile.Layout
	splitter *partition.Splitter
	files    storage.FS
	folder   string
}

type openFile struct {
	*datafile.File
	partition partition.Partition
}

// flush is what the partitions of one write share.
type flush struct {
	checkpoint uint64
	rowBytes   int64
	encoding   func() datafile.Encoding
}

// load finishes the open files if the table's schema or spec has changed.
func (t *tableWriter) load(ctx context.Context) error {
	loaded, err := t.targets.load(ctx, t.name)
	if err != nil {
		return err
	}
	meta := loaded.Metadata()
	cols := columnsOf(meta)
	s := &shape{
		id:     fileSet{Table: t.name, UUID: meta.TableUUID(), SchemaID: cols.Schema.ID, SpecID: meta.DefaultPartitionSpec()},
		schema: cols.Schema, spec: partition.ForAvro(meta.PartitionSpec()), folder: storage.DataFolder(meta),
	}
	if t.shape != nil && t.shape.id.sameShape(s.id) {
		return nil
	}
	if err := errors.Join(writable(meta), t.finishAll()); err != nil {
		return err
	}
	if s.files, err = storage.Of(ctx, loaded); err != nil {
		return err
	}
	if s.arrow, err = cols.Arrow(); err != nil {
		return err
	}
	if s.layout, err = datafile.NewLayout(cols); err != nil {
		return err
	}
	if s.splitter, err = partition.NewSplitter(cols, meta.PartitionSpec()); err != nil {
		return err
	}
	t.shape, t.open = s, map[partition.Key]*openFile{}
	t.finished = append(t.finished, s.id)
	return nil
}

// write adds a row group to the file of each partition that has rows, and releases the records.
func (t *tableWriter) write(ctx context.Context, p pending) error {
	defer p.release()
	if len(p.records) == 0 {
		return nil
	}
	if err := t.writeRecords(ctx, p); err != nil {
		return fmt.Errorf("write to %s: %w", t.name, err)
	}
	return nil
}

func (t *tableWriter) writeRecords(ctx context.Context, p pending) error {
	if t.shape == nil || p.evolved {
		if err := t.load(ctx); err != nil {
			return err
		}
	}
	partitions := map[partition.Key][]datafile.Rows{}
	var all []datafile.Rows
	var count int64
	for i, record := range p.records {
		if i == 0 || record.Schema() != p.records[i-1].Schema() {
			if err := columns.Covers(t.shape.arrow, record.Schema()); err != nil {
				return err
			}
		}
		batch := columns.AsStruct(record)
		defer batch.Release()
		for key, index := range t.shape.splitter.Split(batch) {
			rows := datafile.Rows{Batch: batch, Index: index}
			partitions[key], all = append(partitions[key], rows), append(all, rows)
		}
		count += record.NumRows()
	}
	t.scattered.Store(len(partitions) > fewPartitions)
	f := flush{p.checkpoint, p.bytes / count, sync.OnceValue(func() datafile.Encoding { return t.shape.layout.ChooseEncoding(all) })}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(parallelFiles, 2*runtime.GOMAXPROCS(0)))
	for key, rows := range partitions {
		group.Go(func() error { return t.writePartition(ctx, f, key, rows) })
	}
	return group.Wait()
}

func (t *tableWriter) writePartition(ctx context.Context, f flush, key partition.Key, rows []datafile.Rows) error {
	for len(rows) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		file, err := t.fileFor(f, key)
		if err != nil {
			return err
		}
		before := file.Memory()
		rows, err = file.Append(rows, f.rowBytes)
		footers := t.footers.Add(file.Memory() - before)
		if err == nil && (file.Full() || footers > t.footerLimit) {
			err = t.finish(key, file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tableWriter) fileFor(f flush, key partition.Key) (*openFile, error) {
	t.mu.Lock()
	file := t.open[key]
	t.mu.Unlock()
	if file != nil {
		return file, nil
	}
	described, err := t.shape.splitter.Describe(key)
	if err != nil {
		return nil, err
	}
	location, spool, err := t.journal.newFile(t.name, f.checkpoint, storage.Join(t.shape.folder, described.Folder))
	if err != nil {
		return nil, err
	}
	out, err := t.shape.files.Begin(location, spool)
	if err != nil {
		return nil, err
	}
	file = &openFile{partition: described}
	if file.File, err = t.shape.layout.Create(location, out, f.encoding()); err != nil {
		return nil, err
	}
	t.footers.Add(file.Memory())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[key] = file
	return file, nil
}

func (t *tableWriter) finish(key partition.Key, file *openFile) error {
	described, err := file.Finish(t.shape.spec, file.partition.Values)
	if err != nil {
		return err
	}
	entry, err := codec.EncodeDataFile(described, t.shape.spec, t.shape.schema, entryFormat)
	if err != nil {
		return err
	}
	t.footers.Add(-file.Memory())
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, key)
	set := &t.finished[len(t.finished)-1]
	set.Data = append(set.Data, entry)
	return nil
}

func (t *tableWriter) finishAll() error {
	var group errgroup.Group
	group.SetLimit(parallelFiles)
	for key, file := range maps.Clone(t.open) {
		group.Go(func() error { return t.finish(key, file) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("finish a file of %s: %w", t.name, err)
	}
	return nil
}

func (t *tableWriter) discard() {
	for _, file := range t.open {
		file.Discard()
	}
	clear(t.open)
}
