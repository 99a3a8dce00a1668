package iceberg

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/catalog"
	"github.com/runnelhq/runnel/sdk"
)

// scanRows is the size of a scanned batch: a few megabytes of ordinary rows.
const scanRows = 8192

// Scan reads the table's current rows.
func (s *sink) Scan(ctx context.Context, req sdk.ScanRequest, emit func(arrow.RecordBatch) error) error {
	_, name, err := s.resolve(req.Dataset)
	if err != nil {
		return err
	}
	t, err := s.load(ctx, name)
	if errors.Is(err, catalog.ErrNoTable) {
		return sdk.Fatalf("table %s does not exist", name)
	} else if err != nil {
		return err
	}
	scan := tableScan{table: t, left: req.Limit, emit: emit}
	if scan.left <= 0 {
		scan.left = math.MaxInt64
	}
	if len(req.Columns) == 0 {
		err = scan.count(ctx)
	} else {
		err = scan.columns(ctx, req.Columns)
	}
	if err != nil {
		return fmt.Errorf("scan %s: %w", name, err)
	}
	return nil
}

type tableScan struct {
	table *table.Table
	left  int64
	emit  func(arrow.RecordBatch) error
}

// count reads only the files that have deletes.
func (s *tableScan) count(ctx context.Context) error {
	fields := s.table.Schema().Fields()
	if len(fields) == 0 {
		return nil
	}
	scan := s.newScan(fields[0].Name)
	tasks, err := scan.PlanFiles(ctx)
	if err != nil {
		return err
	}
	none := arrow.NewSchema(nil, nil)
	emitCount := func(rows int64) error { return s.send(array.NewRecordBatch(none, nil, rows)) }
	var withDeletes []table.FileScanTask
	counted := map[string]bool{} // a large file makes several tasks
	for _, task := range tasks {
		if len(task.DeleteFiles)+len(task.EqualityDeleteFiles)+len(task.DeletionVectorFiles) > 0 {
			withDeletes = append(withDeletes, task)
		} else if !counted[task.File.FilePath()] {
			counted[task.File.FilePath()] = true
			if err := emitCount(task.File.Count()); err != nil {
				return err
			}
		}
	}
	return s.read(ctx, scan, withDeletes, func(record arrow.RecordBatch) error { return emitCount(record.NumRows()) })
}

func (s *tableScan) columns(ctx context.Context, wanted []string) error {
	cols := columnsOf(s.table.Metadata())
	target, err := cols.Arrow()
	if err != nil {
		return err
	}
	var names []string
	var fields []arrow.Field
	for _, name := range wanted {
		column, ok := cols.Find([]string{name})
		if !ok {
			return sdk.Fatalf("there is no column %q", name)
		}
		if !slices.Contains(names, column.Name) {
			names, fields = append(names, column.Name), append(fields, target.Field(target.FieldIndices(name)[0]))
		}
	}
	scan := s.newScan(names...)
	tasks, err := scan.PlanFiles(ctx)
	if err != nil {
		return err
	}
	schema := arrow.NewSchema(fields, nil)
	return s.read(ctx, scan, tasks, func(record arrow.RecordBatch) error {
		arrays := make([]arrow.Array, len(fields))
		for i, name := range names {
			data := relabel(record.Column(record.Schema().FieldIndices(name)[0]).Data(), fields[i].Type)
			arrays[i] = array.MakeFromData(data)
			data.Release()
			defer arrays[i].Release()
		}
		return s.send(array.NewRecordBatch(schema, arrays, record.NumRows()))
	})
}

func (s *tableScan) newScan(names ...string) *table.Scan {
	return s.table.Scan(table.WithSelectedFields(names...), table.WithArrowBatchSize(scanRows), table.WithMaxConcurrency(1))
}

func (s *tableScan) read(ctx context.Context, scan *table.Scan, tasks []table.FileScanTask, each func(arrow.RecordBatch) error) error {
	if len(tasks) == 0 || s.left == 0 {
		return nil
	}
	_, records, err := scan.ReadTasks(ctx, tasks)
	if err != nil {
		return err
	}
	for record, err := range records {
		if err != nil {
			return err
		}
		err = each(record)
		record.Release()
		if err != nil || s.left == 0 {
			return err
		}
	}
	return ctx.Err()
}

// send emits as much of a record as the limit allows, and releases it.
func (s *tableScan) send(record arrow.RecordBatch) error {
	defer record.Release()
	rows := min(record.NumRows(), s.left)
	if rows == 0 {
		return nil
	}
	s.left -= rows
	part := record.NewSlice(0, rows)
	defer part.Release()
	return s.emit(part)
}

// relabel gives data the hub's names for its nested fields.
func relabel(data arrow.ArrayData, to arrow.DataType) arrow.ArrayData {
	nested, ok := to.(arrow.NestedType)
	if !ok {
		data.Retain()
		return data
	}
	children := make([]arrow.ArrayData, nested.NumFields())
	for i, field := range nested.Fields() {
		children[i] = relabel(data.Children()[i], field.Type)
		defer children[i].Release()
	}
	return array.NewData(to, data.Len(), data.Buffers(), children, data.NullN(), data.Offset())
}
