// Package datafile writes a table's Parquet files and describes them for its
// manifests.
//
// It feeds Parquet's column writers straight from the batches as they came:
// rows are picked by number, and missing fields become nulls on the way, so
// neither partitioning nor a wider table costs a copy.
package datafile

import (
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
	"github.com/runnelhq/runnel/sdk"
)

// Layout is what all the files of one table schema share.
type Layout struct {
	options Options
	content iceberg.ManifestEntryContent
	root    *schema.GroupNode
	schema  *schema.Schema
	leaves  []leaf
}

// leaf is one Parquet column.
type leaf struct {
	id       int
	name     string // the full name in the table
	typ      iceberg.Type
	path     []step
	repeated bool
	metrics  metrics
}

// step leads from an array to one of its children.
type step struct {
	kind     stepKind
	name     string // the hub's name for a struct's field
	required bool
}

type stepKind uint8

const (
	toField stepKind = iota
	toElement
	toKey
	toValue
)

// noID marks the nodes that Parquet adds to Iceberg's fields.
const noID = -1

// pyarrowNames are columns that pyarrow adds to every file it scans.
var pyarrowNames = []string{"__fragment_index", "__batch_index", "__last_in_fragment", "__filename"}

// NewLayout follows the table's write.* properties.
func NewLayout(table columns.Table) (*Layout, error) {
	options, err := ReadOptions(table.Properties)
	if err != nil {
		return nil, sdk.Fatalf("table property %w", err)
	}
	l := &Layout{options: options}
	nodes, err := l.structNodes(table, "", nil, table.Schema.Fields())
	if err != nil {
		return nil, err
	}
	if l.root, err = schema.NewGroupNode("table", parquet.Repetitions.Required, nodes, noID); err != nil {
		return nil, err
	}
	l.schema = schema.NewSchema(l.root)
	return l, nil
}

// NewDeleteLayout is for delete files, whose columns are all that they delete by.
// Their bounds are whole, since readers tell by them which data file is meant.
func NewDeleteLayout(table columns.Table, content iceberg.ManifestEntryContent) (*Layout, error) {
	l, err := NewLayout(table)
	if err != nil {
		return nil, err
	}
	l.content = content
	for i := range l.leaves {
		l.leaves[i].metrics = metrics{true, math.MaxInt}
	}
	return l, nil
}

// structNodes gives fields plain names in the file, where readers go by id and
// some take a dot for nesting.
func (l *Layout) structNodes(table columns.Table, prefix string, path []step, fields []iceberg.NestedField) (schema.FieldList, error) {
	nodes := make(schema.FieldList, len(fields))
	taken := map[string]bool{}
	for i, f := range fields {
		name := columns.Unique(columns.PlainName(f.Name), func(name string) bool { return taken[name] || slices.Contains(pyarrowNames, name) })
		taken[name] = true
		var err error
		if nodes[i], err = l.node(table, prefix, path, toField, f, name); err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func (l *Layout) node(table columns.Table, prefix string, path []step, kind stepKind, f iceberg.NestedField, name string) (schema.Node, error) {
	path = append(slices.Clip(path), step{kind, table.SourceName(prefix, f.Name), f.Required})
	id, full := int32(f.ID), prefix+f.Name
	repetition := parquet.Repetitions.Optional
	if f.Required {
		repetition = parquet.Repetitions.Required
	}
	repeat := func(logical schema.LogicalType, group string, kinds ...stepKind) (schema.Node, error) {
		var children schema.FieldList
		for i, child := range f.Type.(iceberg.NestedType).Fields() {
			node, err := l.node(table, full+".", path, kinds[i], child, child.Name)
			if err != nil {
				return nil, err
			}
			children = append(children, node)
		}
		entries, err := schema.NewGroupNode(group, parquet.Repetitions.Repeated, children, noID)
		if err != nil {
			return nil, err
		}
		return schema.NewGroupNodeLogical(name, repetition, schema.FieldList{entries}, logical, id)
	}
	switch t := f.Type.(type) {
	case *iceberg.ListType:
		return repeat(schema.NewListLogicalType(), "list", toElement)
	case *iceberg.MapType:
		return repeat(schema.MapLogicalType{}, "key_value", toKey, toValue)
	case *iceberg.StructType:
		if len(t.FieldList) == 0 {
			return nil, sdk.Fatalf("column %q is a struct without fields, which Parquet cannot hold: drop it from the table", full)
		}
		children, err := l.structNodes(table, full+".", path, t.FieldList)
		if err != nil {
			return nil, err
		}
		return schema.NewGroupNode(name, repetition, children, id)
	}
	physical, logical, width := parquetType(f.Type)
	if logical == nil {
		return nil, sdk.Fatalf("column %q has type %s, which cannot be written yet", full, f.Type)
	}
	l.leaves = append(l.leaves, leaf{
		id: f.ID, name: full, typ: f.Type, path: path, metrics: l.options.metricsFor(full),
		repeated: slices.ContainsFunc(path, func(s step) bool { return s.kind != toField }),
	})
	node, err := schema.NewPrimitiveNodeLogical(name, repetition, logical, physical, width, id)
	if err != nil {
		return nil, fmt.Errorf("column %q: %w", full, err)
	}
	return node, nil
}

// parquetType follows the table in Iceberg's specification.
func parquetType(t iceberg.Type) (_ parquet.Type, _ schema.LogicalType, width int) {
	types, plain := parquet.Types, schema.NoLogicalType{}
	switch t := t.(type) {
	case iceberg.BooleanType:
		return types.Boolean, plain, -1
	case iceberg.Int32Type:
		return types.Int32, plain, -1
	case iceberg.Int64Type:
		return types.Int64, plain, -1
	case iceberg.Float32Type:
		return types.Float, plain, -1
	case iceberg.Float64Type:
		return types.Double, plain, -1
	case iceberg.DateType:
		return types.Int32, schema.DateLogicalType{}, -1
	case iceberg.TimeType:
		return types.Int64, schema.NewTimeLogicalType(false, schema.TimeUnitMicros), -1
	case iceberg.TimestampType:
		return types.Int64, schema.NewTimestampLogicalType(false, schema.TimeUnitMicros), -1
	case iceberg.TimestampTzType:
		return types.Int64, schema.NewTimestampLogicalType(true, schema.TimeUnitMicros), -1
	case iceberg.StringType:
		return types.ByteArray, schema.StringLogicalType{}, -1
	case iceberg.BinaryType:
		return types.ByteArray, plain, -1
	case iceberg.UUIDType:
		return types.FixedLenByteArray, schema.UUIDLogicalType{}, 16
	case iceberg.FixedType:
		return types.FixedLenByteArray, plain, t.Len()
	case iceberg.DecimalType:
		logical := schema.NewDecimalLogicalType(int32(t.Precision()), int32(t.Scale()))
		switch {
		case t.Precision() <= 9:
			return types.Int32, logical, -1
		case t.Precision() <= 18:
			return types.Int64, logical, -1
		}
		return types.FixedLenByteArray, logical, int(math.Ceil((float64(t.Precision())*math.Log2(10) + 1) / 8))
	}
	return types.Undefined, nil, -1
}
