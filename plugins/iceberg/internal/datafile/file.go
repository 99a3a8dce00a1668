package datafile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/storage"
)

const (
	// parallelRows is the size of row group from which columns are encoded side by side.
	parallelRows = 16 << 10
	// maxGroups is Parquet's limit, which counts them in 16 bits.
	maxGroups = 1<<15 - 1
	// chunkMemory is about what an open file keeps for each column of a row group.
	chunkMemory = 1 << 10
)

// File is a data file in progress. Rows keep the order in which they are
// appended, so a row's position is the number of those before it.
type File struct {
	layout   *Layout
	location string
	out      *output
	parquet  *file.Writer
	rows     int64
	nans     []int64
}

// Create starts a file on out.
func (l *Layout) Create(location string, out storage.Output, encoding Encoding) (*File, error) {
	f := &File{layout: l, location: location, out: &output{to: out}, nans: make([]int64, len(l.leaves))}
	var err error
	if f.parquet, err = file.NewParquetWriterWithError(f.out, l.root, file.WithWriterProps(encoding.props)); err != nil {
		out.Discard()
		return nil, err
	}
	return f, nil
}

// Append writes one row group, of as many rows as the table's limits allow, and
// returns the others. rowBytes is a row's size before it is encoded.
func (f *File) Append(all []Rows, rowBytes int64) (rest []Rows, err error) {
	options := f.layout.options
	if f.rows > 0 {
		rowBytes = f.out.size / f.rows
	}
	room := min(options.groupSize, options.fileSize-f.out.size)
	group, rest := Cut(all, int(max(1, min(options.groupRows, room/max(1, rowBytes)))))
	rows := Count(group)
	if rows >= parallelRows {
		err = f.writeSideBySide(group)
	} else {
		err = f.writeInTurn(group)
	}
	f.rows += int64(rows)
	return rest, f.out.rest(err)
}

func (f *File) writeInTurn(rows []Rows) error {
	group, err := f.parquet.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for i := range f.layout.leaves {
		w, err := group.NextColumn()
		if err != nil {
			return err
		}
		if err := f.writeColumn(w, i, rows); err != nil {
			return err
		}
	}
	return group.Close()
}

func (f *File) writeSideBySide(rows []Rows) error {
	group, err := f.parquet.AppendBufferedRowGroupChecked()
	if err != nil {
		return err
	}
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i := range f.layout.leaves {
		workers.Go(func() error {
			w, err := group.Column(i)
			if err != nil {
				return err
			}
			return f.writeColumn(w, i, rows)
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	return group.Close()
}

func (f *File) writeColumn(w file.ColumnChunkWriter, i int, rows []Rows) error {
	nans, err := writeColumn(w, &f.layout.leaves[i], rows)
	f.nans[i] += nans
	return err
}

// Full reports whether the file is so near its target size that another row
// group would be a sliver.
func (f *File) Full() bool {
	target := f.layout.options.fileSize
	return f.out.size >= target-target/10 || f.parquet.NumRowGroups() >= maxGroups
}

// Memory estimates what the file holds until it is finished.
func (f *File) Memory() int64 {
	return int64((f.parquet.NumRowGroups() + 1) * (len(f.layout.leaves) + 1) * chunkMemory)
}

// Finish makes the file durable, and describes it as part of a partition of spec.
func (f *File) Finish(spec iceberg.PartitionSpec, partition map[int]any) (iceberg.DataFile, error) {
	if err := f.out.flush(f.parquet.Close()); err != nil {
		return nil, err
	}
	if err := f.out.to.Finish(); err != nil {
		return nil, err
	}
	footer, err := f.parquet.FileMetadata()
	if err != nil {
		return nil, err
	}
	builder, err := iceberg.NewDataFileBuilder(spec, f.layout.content, f.location, iceberg.ParquetFile, partition, nil, nil, f.rows, f.out.size)
	if err != nil {
		return nil, err
	}
	if err := f.describe(builder, footer); err != nil {
		return nil, fmt.Errorf("read statistics of %s: %w", f.location, err)
	}
	if f.layout.content == iceberg.EntryContentEqDeletes {
		var ids []int
		for _, column := range f.layout.leaves {
			ids = append(ids, column.id)
		}
		builder.EqualityFieldIDs(ids)
	}
	return builder.Build(), nil
}

// Location is where the file is written.
func (f *File) Location() string { return f.location }

// Rows counts the rows so far.
func (f *File) Rows() int64 { return f.rows }

// Discard drops a file that will not be finished.
func (f *File) Discard() { f.out.to.Discard() }

// Count adds up the picked rows.
func Count(all []Rows) (n int) {
	for _, rows := range all {
		n += len(rows.Index)
	}
	return n
}

// Cut splits off the first n rows.
func Cut(all []Rows, n int) (first, rest []Rows) {
	for i, rows := range all {
		if n < len(rows.Index) {
			first = append(all[:i:i], Rows{rows.Batch, rows.Index[:n]})
			return first, append([]Rows{{rows.Batch, rows.Index[n:]}}, all[i+1:]...)
		}
		n -= len(rows.Index)
	}
	return all, nil
}

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// output counts a file's bytes, and borrows a buffer for each burst. It keeps
// the storage's error, whose class Parquet's writer may lose.
type output struct {
	to     storage.Output
	buffer *bufio.Writer
	size   int64
	err    error
}

func (o *output) Write(p []byte) (int, error) {
	if o.buffer == nil {
		o.buffer = buffers.Get().(*bufio.Writer)
		o.buffer.Reset(o.to)
	}
	if o.err == nil {
		_, o.err = o.buffer.Write(p)
	}
	o.size += int64(len(p))
	return len(p), nil
}

// flush returns the storage's first error, or else err.
func (o *output) flush(err error) error {
	if o.buffer != nil {
		if o.err == nil {
			o.err = o.buffer.Flush()
		}
		o.buffer.Reset(nil)
		buffers.Put(o.buffer)
		o.buffer = nil
	}
	return cmp.Or(o.err, err)
}

func (o *output) rest(err error) error { return errors.Join(o.flush(err), o.to.Rest()) }
