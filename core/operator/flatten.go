package operator

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql/vector"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/key"
)

// The stamps: columns that every change has for expressions, and in a target that appends.
const (
	OpColumn   = "__op"
	TimeColumn = "__commit_ts"
	SeqColumn  = "__seq"
)

// stampMark tells a stamp that a SELECT copied from a source's column of its name.
var stampMark = arrow.NewMetadata([]string{"runnel.stamp"}, []string{"true"})

var stamps = arrow.NewSchema([]arrow.Field{
	{Name: OpColumn, Type: arrow.BinaryTypes.String, Nullable: true, Metadata: stampMark},
	{Name: TimeColumn, Type: arrow.FixedWidthTypes.Timestamp_us, Nullable: true, Metadata: stampMark},
	{Name: SeqColumn, Type: arrow.PrimitiveTypes.Int64, Nullable: true, Metadata: stampMark},
}, nil)

// Op is a kind as users see it in __op.
func Op(kind sdk.RowKind) string {
	return [...]string{sdk.Insert: "c", sdk.UpdateBefore: "u", sdk.UpdateAfter: "u", sdk.Delete: "d", sdk.Snapshot: "r"}[kind]
}

func (f *frame) stamp(name string) arrow.Array {
	if name == OpColumn {
		ops := make([]string, f.Len)
		for row, kind := range f.kinds {
			ops[row] = Op(kind)
		}
		return stampOf(name, ops)
	}
	values := make([]int64, f.Len)
	for row := range values {
		switch {
		case name == SeqColumn:
			values[row] = f.in.Seq + int64(row)
		case len(f.in.Times) > 0:
			values[row] = f.in.Times[row]
		default:
			values[row] = f.in.Now
		}
	}
	return stampOf(name, values)
}

func stampOf[T string | int64](name string, values []T) arrow.Array {
	field, _ := stamps.FieldsByName(name)
	column, _ := vector.New(field[0].Type, values, vector.AllRows(len(values))).Array() // far below 2 GiB
	return column
}

// TruncateRow is the row that stands for in's truncation in a target that appends.
// The target is nil if it takes any schema.
func TruncateRow(in Input, target *arrow.Schema) (arrow.RecordBatch, error) {
	row := newRecord(stamps, []arrow.Array{
		stampOf(OpColumn, []string{"t"}), stampOf(TimeColumn, []int64{cmp.Or(in.EventTime, in.Now)}), stampOf(SeqColumn, []int64{in.Seq}),
	}, 1)
	chain, err := (&Chain{in: stamps, out: stamps}).Into(cmp.Or(target, stamps))
	if err != nil {
		return nil, err
	}
	result, err := chain.Apply(row)
	if len(result.Failed) > 0 {
		err = result.Failed[0].Err
	}
	return result.Record, err
}

// addFlatten turns changes into inserts that carry the stamps.
func (c *Chain) addFlatten() error {
	for _, stamp := range stamps.Fields() {
		if found, ok := c.out.FieldsByName(stamp.Name); ok && !found[0].Metadata.Equal(stampMark) {
			return sdk.Fatalf("%s has a column %s, and an appended change needs that name: rename the column in a SELECT", c.changes.Dataset, stamp.Name)
		}
		c.addDrop(stamp.Name)
	}
	in, changes := c.out, c.changes
	fields := in.Fields()
	for i := range fields {
		fields[i].Nullable = true
	}
	c.setFields(append(fields, stamps.Fields()...))
	c.stages = append(c.stages, stage{ReasonSchemaMismatch, func(f *frame) error {
		for i, absent := range f.absent {
			if absent != nil {
				for row := range f.fresh().And(absent).Rows() {
					f.fail(row, notSent(in.Field(i).Name))
				}
			}
			if left := f.left.And(f.Live); left.Count() > 0 && !slices.Contains(changes.keys, in.Field(i).Name) {
				f.Columns[i] = vector.Blank(f.Columns[i], left)
			}
		}
		f.splitMoves(changes.SourceKeys)
		for _, stamp := range stamps.Fields() {
			f.Columns = append(f.Columns, f.stamp(stamp.Name))
		}
		f.kinds, f.absent, f.in.Times, f.rewritten = nil, nil, nil, true
		return nil
	}})
	return nil
}

// splitMoves drops each update's old row or, if the key has changed, makes a delete
// and an insert of the two. Without a key, all of the row is its key.
func (f *frame) splitMoves(keys []string) {
	encoder, err := key.New(f.in.Record, keys)
	var before, after []byte
	for row := range f.Live.And(f.old).Rows() {
		if f.kinds[row] != sdk.UpdateBefore {
			continue
		}
		if err == nil && len(keys) > 0 {
			if before, after = encoder.Append(before[:0], row), encoder.Append(after[:0], row+1); bytes.Equal(before, after) {
				f.Live.Clear(row)
				continue
			}
		}
		f.setKind(row, sdk.Delete)
		f.setKind(row+1, sdk.Insert)
	}
}
