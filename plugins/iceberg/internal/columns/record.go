package columns

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// arrayOverhead is what an array costs beside its values, which is most of a tiny batch.
const arrayOverhead = 512

// AsStruct returns a record as one array. It also serves a record without columns, whose rows are all nulls.
func AsStruct(record arrow.RecordBatch) *array.Struct {
	children := make([]arrow.ArrayData, record.NumCols())
	for i, column := range record.Columns() {
		children[i] = column.Data()
	}
	data := array.NewData(arrow.StructOf(record.Schema().Fields()...), int(record.NumRows()), []*memory.Buffer{nil}, children, 0, 0)
	defer data.Release()
	batch := array.NewStructData(data)
	countNulls(batch)
	return batch
}

// countNulls settles the counts that Arrow would otherwise store on first use,
// from several goroutines at once.
func countNulls(a arrow.Array) {
	a.NullN()
	switch a := a.(type) {
	case *array.Struct:
		for i := range a.NumField() {
			countNulls(a.Field(i))
		}
	case *array.Map:
		countNulls(a.Keys())
		countNulls(a.Items())
	case *array.List:
		countNulls(a.ListValues())
	}
}

// Size estimates the memory of a record on its way into a file.
func Size(record arrow.RecordBatch) (size int64) {
	for _, column := range record.Columns() {
		size += dataSize(column.Data())
	}
	// Each row also gets a number when it is sorted into its partition.
	return size + record.NumRows()*int64(arrow.Int32SizeBytes) + arrayOverhead
}

func dataSize(data arrow.ArrayData) int64 {
	size := int64(arrayOverhead)
	for _, buffer := range data.Buffers() {
		if buffer != nil {
			size += int64(buffer.Len())
		}
	}
	for _, child := range data.Children() {
		size += dataSize(child)
	}
	return size
}
