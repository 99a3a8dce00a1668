package columns

import (
	"fmt"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/sdk"
)

// Arrow returns the table's schema as the hub sees it.
func (t Table) Arrow() (*arrow.Schema, error) {
	fields, err := t.arrowFields("", t.Schema.Fields()...)
	if err != nil {
		return nil, err
	}
	return arrow.NewSchema(fields, nil), nil
}

func (t Table) arrowFields(prefix string, fields ...iceberg.NestedField) ([]arrow.Field, error) {
	out := make([]arrow.Field, len(fields))
	for i, f := range fields {
		typ, err := t.arrowType(prefix+f.Name+".", f.Type)
		if err != nil {
			return nil, err
		}
		out[i] = arrow.Field{Name: t.SourceName(prefix, f.Name), Type: typ, Nullable: !f.Required}
	}
	return out, nil
}

func (t Table) arrowType(prefix string, typ iceberg.Type) (arrow.DataType, error) {
	nested, ok := typ.(iceberg.NestedType)
	if !ok {
		return table.TypeToArrowType(typ, false, false)
	}
	children, err := t.arrowFields(prefix, nested.Fields()...)
	if err != nil {
		return nil, err
	}
	switch typ.(type) {
	case *iceberg.ListType:
		return arrow.ListOfField(children[0]), nil
	case *iceberg.MapType:
		return arrow.MapOfFields(children[0], children[1]), nil
	}
	return arrow.StructOf(children...), nil
}

// primitiveOf returns the Iceberg type that holds an Arrow type's values, or nil.
func primitiveOf(t arrow.DataType) iceberg.Type {
	types := iceberg.PrimitiveTypes
	switch t := t.(type) {
	case *arrow.BooleanType:
		return types.Bool
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Int32Type, *arrow.Uint8Type, *arrow.Uint16Type:
		return types.Int32
	case *arrow.Int64Type, *arrow.Uint32Type:
		return types.Int64
	case *arrow.Uint64Type:
		return iceberg.DecimalTypeOf(20, 0)
	case *arrow.Float16Type, *arrow.Float32Type:
		return types.Float32
	case *arrow.Float64Type:
		return types.Float64
	case *arrow.StringType, *arrow.LargeStringType, *arrow.StringViewType:
		return types.String
	case *arrow.BinaryType, *arrow.LargeBinaryType, *arrow.BinaryViewType:
		return types.Binary
	case *arrow.FixedSizeBinaryType:
		return iceberg.FixedTypeOf(t.ByteWidth)
	case *arrow.Date32Type, *arrow.Date64Type:
		return types.Date
	case *arrow.Time32Type, *arrow.Time64Type:
		return types.Time
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return types.Timestamp
		}
		return types.TimestampTz
	case arrow.DecimalType:
		if p, s := int(t.GetPrecision()), int(t.GetScale()); 0 < p && p <= 38 && 0 <= s && s <= p {
			return iceberg.DecimalTypeOf(p, s)
		}
	case *arrow.DictionaryType:
		return primitiveOf(t.ValueType)
	case arrow.ExtensionType:
		if t.ExtensionName() == "arrow.uuid" {
			return types.UUID
		}
		return primitiveOf(t.StorageType())
	}
	return nil
}

// promotes reports whether Iceberg can widen a column without rewriting its files.
func promotes(from, to iceberg.Type) bool {
	switch from := from.(type) {
	case iceberg.Int32Type:
		return to == iceberg.PrimitiveTypes.Int64
	case iceberg.Float32Type:
		return to == iceberg.PrimitiveTypes.Float64
	case iceberg.DecimalType:
		to, ok := to.(iceberg.DecimalType)
		return ok && to.Scale() == from.Scale() && to.Precision() > from.Precision()
	}
	return false
}

// Covers checks that every field of a batch has a place in the table, with its
// own type or one that it was promoted to since. Otherwise someone has changed
// the table under the flow, and a restart agrees on the schema anew.
func Covers(target, batch *arrow.Schema) error {
	return covers("", arrow.StructOf(target.Fields()...), arrow.StructOf(batch.Fields()...))
}

func covers(path string, target, batch arrow.DataType) error {
	switch t := target.(type) {
	case *arrow.StructType:
		if b, ok := batch.(*arrow.StructType); ok {
			for _, f := range b.Fields() {
				place, ok := t.FieldByName(f.Name)
				if !ok {
					return fmt.Errorf("column %q is no longer in the table", (path + "." + f.Name)[1:])
				}
				if err := covers(path+"."+f.Name, place.Type, f.Type); err != nil {
					return err
				}
			}
			return nil
		}
	case *arrow.MapType:
		if b, ok := batch.(*arrow.MapType); ok && covers(path, t.KeyType(), b.KeyType()) == nil {
			return covers(path, t.ItemType(), b.ItemType())
		}
	case *arrow.ListType:
		if b, ok := batch.(*arrow.ListType); ok {
			return covers(path, t.Elem(), b.Elem())
		}
	default:
		widens := batch.ID() == arrow.INT32 || batch.ID() == arrow.FLOAT32 || batch.ID() == arrow.DECIMAL128
		if arrow.TypeEqual(target, batch) || widens && promotes(primitiveOf(batch), primitiveOf(target)) {
			return nil
		}
	}
	return fmt.Errorf("column %q is now %s in the table, but its rows are %s", path[1:], target, batch)
}

// Child returns a struct's field, or nil if the batch lacks it.
func Child(parent arrow.Array, name string) arrow.Array {
	i, ok := parent.DataType().(*arrow.StructType).FieldIdx(name)
	if !ok {
		return nil
	}
	return parent.(*array.Struct).Field(i)
}

// Raw returns a function that gives the bytes of a primitive array's values, as
// Arrow stores them. They are never nil.
func Raw(a arrow.Array) func(i int) []byte {
	if extension, ok := a.(array.ExtensionArray); ok {
		a = extension.Storage()
	}
	data := a.Data()
	if flags, ok := a.(*array.Boolean); ok {
		both := []byte{0, 1}
		return func(i int) []byte {
			if flags.Value(i) {
				return both[1:]
			}
			return both[:1]
		}
	}
	if fixed, ok := a.DataType().(arrow.FixedWidthDataType); ok {
		width := fixed.Bytes()
		values := data.Buffers()[1].Bytes()[data.Offset()*width:]
		return func(i int) []byte { return values[i*width : (i+1)*width] }
	}
	offsets, values := Text(a)
	return func(i int) []byte { return values[offsets[i]:offsets[i+1]] }
}

// Text returns the offsets and bytes of a string or binary array that has rows.
func Text(a arrow.Array) (offsets []int32, values []byte) {
	values = []byte{}
	if buffer := a.Data().Buffers()[2]; buffer != nil && buffer.Len() > 0 {
		values = buffer.Bytes()
	}
	return arrow.GetOffsets[int32](a.Data(), 1), values
}

func unsupported(path string, t arrow.DataType) error {
	return sdk.Fatalf("column %q has type %s, which Iceberg cannot hold: cast it, or leave it out with SELECT", path, t)
}

// Unscaled returns a decimal's digits as Iceberg stores and hashes them: in
// two's complement, big-endian, in as few bytes as hold the sign.
func Unscaled(v *big.Int) []byte {
	if v.Sign() >= 0 {
		return v.FillBytes(make([]byte, v.BitLen()/8+1))
	}
	out := Unscaled(new(big.Int).Not(v))
	for i := range out {
		out[i] = ^out[i]
	}
	return out
}
