package iceberg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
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
	tasks, err := s.table.Scan().PlanFiles(ctx)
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
	return s.read(ctx, nil, withDeletes, func(record arrow.RecordBatch) error { return emitCount(record.NumRows()) })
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
	tasks, err := s.table.Scan().PlanFiles(ctx)
	if err != nil {
		return err
	}
	schema := arrow.NewSchema(fields, nil)
	return s.read(ctx, names, tasks, func(record arrow.RecordBatch) error {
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

// read passes on records with at least the named columns. iceberg-go cannot read
// a file that has none of those selected, so it is given one that the file has.
func (s *tableScan) read(ctx context.Context, names []string, tasks []table.FileScanTask, each func(arrow.RecordBatch) error) error {
	var wanted, others []iceberg.NestedField
	for _, f := range s.table.Schema().Fields() {
		if slices.Contains(names, f.Name) {
			wanted = append(wanted, f)
		} else {
			others = append(others, f)
		}
	}
	selections := map[string][]table.FileScanTask{}
	for _, task := range tasks {
		anchor := anchorOf(task.File.ColumnSizes(), wanted, others)
		selections[anchor] = append(selections[anchor], task)
	}
	for _, anchor := range slices.Sorted(maps.Keys(selections)) {
		selected := names
		if !slices.Contains(names, anchor) {
			selected = append(slices.Clip(names), anchor)
		}
		if err := s.readSelected(ctx, selected, selections[anchor], each); err != nil {
			return err
		}
	}
	return nil
}

// anchorOf names a column that a file has, a wanted one if it can. Of a file that
// does not list its columns, it hopes that the table's oldest is one.
func anchorOf(sizes map[int]int64, wanted, others []iceberg.NestedField) string {
	var inFile func(f iceberg.NestedField) bool
	inFile = func(f iceberg.NestedField) bool {
		if nested, ok := f.Type.(iceberg.NestedType); ok {
			return slices.ContainsFunc(nested.Fields(), inFile)
		}
		return sizes[f.ID] > 0
	}
	all := slices.Concat(wanted, others)
	if i := slices.IndexFunc(all, inFile); i >= 0 {
		return all[i].Name
	}
	return slices.MinFunc(all, func(a, b iceberg.NestedField) int { return a.ID - b.ID }).Name
}

func (s *tableScan) readSelected(ctx context.Context, names []string, tasks []table.FileScanTask, each func(arrow.RecordBatch) error) error {
	if s.left == 0 {
		return nil
	}
	scan := s.table.Scan(table.WithSelectedFields(names...), table.WithArrowBatchSize(scanRows), table.WithMaxConcurrency(1))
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
