package sql

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql/vector"
)

var (
	boolType      arrow.DataType = arrow.FixedWidthTypes.Boolean
	intType                      = arrow.PrimitiveTypes.Int32
	bigintType                   = arrow.PrimitiveTypes.Int64
	floatType                    = arrow.PrimitiveTypes.Float32
	doubleType                   = arrow.PrimitiveTypes.Float64
	stringType    arrow.DataType = arrow.BinaryTypes.String
	bytesType     arrow.DataType = arrow.BinaryTypes.Binary
	dateType      arrow.DataType = arrow.FixedWidthTypes.Date32
	timeType      arrow.DataType = arrow.FixedWidthTypes.Time64us
	timestampType arrow.DataType = &arrow.TimestampType{Unit: arrow.Microsecond}
	instantType   arrow.DataType = &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}
)

// microDigits is the precision of every timestamp column.
const microDigits = 6

func decimalType(precision, scale int) arrow.DataType {
	return &arrow.Decimal128Type{Precision: int32(precision), Scale: int32(scale)}
}

// commonType returns the type that values of both a and b can take, or nil.
func commonType(a, b arrow.DataType) arrow.DataType {
	ka, kb := vector.KindOf(a), vector.KindOf(b)
	if ka > kb {
		a, b, ka, kb = b, a, kb, ka
	}
	switch {
	case kb == vector.Null || arrow.TypeEqual(a, b):
		return a
	case ka == vector.Null:
		return b
	case ka.Numeric() && kb.Numeric():
		return commonNumber(a, b)
	case ka == vector.Text && kb == ka:
		return stringType
	case ka == vector.Binary && kb == ka:
		return bytesType
	case kb == vector.Timestamp && (ka == kb || ka == vector.Date):
		if vector.Zoned(a) || vector.Zoned(b) {
			return instantType
		}
		return timestampType
	}
	return nil
}

func commonNumber(a, b arrow.DataType) arrow.DataType {
	ka, kb := vector.KindOf(a), vector.KindOf(b)
	switch {
	case ka == kb && ka != vector.Decimal:
		if vector.Width(a) > vector.Width(b) {
			return a
		}
		return b
	case ka == vector.Float && kb == vector.Int:
		return a
	case ka == vector.Int && kb == vector.Float:
		return b
	case ka == vector.Float || kb == vector.Float:
		return doubleType
	}
	pa, sa := vector.Digits(a)
	pb, sb := vector.Digits(b)
	whole := max(pa-sa, pb-sb)
	scale := min(max(sa, sb), vector.MaxPrecision-whole)
	return decimalType(whole+scale, scale)
}
