// Package key turns the key columns of a row into bytes, so that the hub and every
// sink agree on which rows have the same key.
//
// Two keys of the same columns are equal exactly if their bytes are, and sort as
// their bytes do. Widening a column (int to long, float to double, a decimal to
// more digits) changes no key's bytes. As in SQL, 0.0 equals -0.0; and NaN equals
// NaN. The encoding is part of the protocol, and never changes.
package key

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Encoder encodes the keys of one record's rows. It is safe for concurrent use.
type Encoder struct{ columns []appender }

type appender func(dst []byte, row int) []byte

// New returns the encoder for a record's columns of these names.
func New(rec arrow.RecordBatch, names []string) (Encoder, error) {
	columns := make([]arrow.Array, len(names))
	for i, name := range names {
		at := rec.Schema().FieldIndices(name)
		if len(at) == 0 {
			return Encoder{}, fmt.Errorf("the rows lack the key column %q", name)
		}
		columns[i] = rec.Column(at[0])
	}
	return Of(columns...)
}

// Of returns the encoder for these columns.
func Of(columns ...arrow.Array) (Encoder, error) {
	e := Encoder{columns: make([]appender, len(columns))}
	for i, column := range columns {
		if e.columns[i] = appenderOf(column); e.columns[i] == nil {
			return Encoder{}, fmt.Errorf("a column of type %s cannot be part of a key", column.DataType())
		}
	}
	return e, nil
}

// Allows reports whether a column of type t can be part of a key.
func Allows(t arrow.DataType) bool {
	if _, nested := t.(arrow.NestedType); nested {
		return false
	}
	empty := array.MakeArrayOfNull(memory.DefaultAllocator, t, 0)
	defer empty.Release()
	return appenderOf(empty) != nil
}

// Append appends a row's key to dst. None of its cells may be null.
func (e Encoder) Append(dst []byte, row int) []byte {
	for _, column := range e.columns {
		dst = column(dst, row)
	}
	return dst
}

const signBit = 1 << 63

func appenderOf(column arrow.Array) appender {
	switch a := column.(type) {
	case *array.Boolean:
		return func(dst []byte, row int) []byte {
			if a.Value(row) {
				return append(dst, 1)
			}
			return append(dst, 0)
		}
	case *array.Int8:
		return integers(a.Values())
	case *array.Int16:
		return integers(a.Values())
	case *array.Int32:
		return integers(a.Values())
	case *array.Int64:
		return integers(a.Values())
	case *array.Uint8:
		return integers(a.Values())
	case *array.Uint16:
		return integers(a.Values())
	case *array.Uint32:
		return integers(a.Values())
	case *array.Date32:
		return integers(a.Values())
	case *array.Time64:
		return integers(a.Values())
	case *array.Timestamp:
		return integers(a.Values())
	case *array.Float32:
		return floats(a.Values())
	case *array.Float64:
		return floats(a.Values())
	case *array.Uint64:
		return func(dst []byte, row int) []byte { return appendDecimal(dst, decimal128.FromU64(a.Value(row))) }
	case *array.Decimal128:
		return func(dst []byte, row int) []byte { return appendDecimal(dst, a.Value(row)) }
	case *array.String:
		return func(dst []byte, row int) []byte {
			text := a.Value(row)
			return appendBytes(dst, unsafe.Slice(unsafe.StringData(text), len(text)))
		}
	case *array.Binary:
		return func(dst []byte, row int) []byte { return appendBytes(dst, a.Value(row)) }
	case *array.FixedSizeBinary:
		return func(dst []byte, row int) []byte { return append(dst, a.Value(row)...) }
	case array.ExtensionArray:
		return appenderOf(a.Storage())
	}
	return nil
}

func integers[T ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32](values []T) appender {
	return func(dst []byte, row int) []byte {
		return binary.BigEndian.AppendUint64(dst, uint64(int64(values[row]))^signBit)
	}
}

func floats[T float32 | float64](values []T) appender {
	return func(dst []byte, row int) []byte {
		bits := uint64(signBit)
		switch v := float64(values[row]); {
		case math.IsNaN(v):
			bits = math.MaxUint64
		case v < 0:
			bits = ^math.Float64bits(v)
		case v > 0:
			bits |= math.Float64bits(v)
		}
		return binary.BigEndian.AppendUint64(dst, bits)
	}
}

func appendDecimal(dst []byte, v decimal128.Num) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(v.HighBits())^signBit), v.LowBits())
}

// appendBytes writes each zero as 00 FF and ends with 00 00, so that no value runs into the next.
func appendBytes(dst, value []byte) []byte {
	for {
		zero := bytes.IndexByte(value, 0)
		if zero < 0 {
			return append(append(dst, value...), 0, 0)
		}
		dst, value = append(append(dst, value[:zero]...), 0, 0xFF), value[zero+1:]
	}
}
