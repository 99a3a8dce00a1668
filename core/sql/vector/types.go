package vector

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Kind groups the Arrow types whose values are held and treated alike.
type Kind int

// The kinds, each with the Go type that holds its values.
const (
	Other     Kind = iota // none: such a column is only moved about
	Null                  // none
	Bool                  // bool
	Int                   // int64, whatever the width
	Float                 // float64, whatever the width
	Decimal               // Num
	Text                  // string
	Binary                // string
	Date                  // int64 days since 1970
	Time                  // int64 microseconds since midnight
	Timestamp             // int64 microseconds since 1970
)

// KindOf returns the kind of t.
func KindOf(t arrow.DataType) Kind {
	switch t := t.(type) {
	case *arrow.NullType:
		return Null
	case *arrow.BooleanType:
		return Bool
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Int32Type, *arrow.Int64Type:
		return Int
	case *arrow.Float32Type, *arrow.Float64Type:
		return Float
	case *arrow.Decimal128Type:
		if 0 <= t.Scale && t.Scale <= t.Precision && t.Precision <= MaxPrecision {
			return Decimal
		}
	case *arrow.StringType, *arrow.LargeStringType:
		return Text
	case *arrow.BinaryType, *arrow.LargeBinaryType:
		return Binary
	case *arrow.Date32Type:
		return Date
	case *arrow.Time64Type:
		if t.Unit == arrow.Microsecond {
			return Time
		}
	case *arrow.TimestampType:
		if t.Unit == arrow.Microsecond {
			return Timestamp
		}
	}
	return Other
}

// Numeric reports whether k holds numbers.
func (k Kind) Numeric() bool { return k == Int || k == Float || k == Decimal }

// Temporal reports whether k holds dates, times or timestamps.
func (k Kind) Temporal() bool { return k == Date || k == Time || k == Timestamp }

// Width returns the bits in a value of the fixed-width type t.
func Width(t arrow.DataType) int { return t.(arrow.FixedWidthDataType).BitWidth() }

// Zoned reports whether t is a timestamp that names an instant.
func Zoned(t arrow.DataType) bool {
	ts, ok := t.(*arrow.TimestampType)
	return ok && ts.TimeZone != ""
}

// Digits returns the precision and scale of a decimal type, or of the
// smallest decimal that holds every value of an integer type.
func Digits(t arrow.DataType) (precision, scale int) {
	switch t := t.(type) {
	case *arrow.Decimal128Type:
		return int(t.Precision), int(t.Scale)
	case *arrow.Int8Type:
		return 3, 0
	case *arrow.Int16Type:
		return 5, 0
	case *arrow.Int32Type:
		return 10, 0
	}
	return 19, 0
}

// TypeName spells t as SQL does.
func TypeName(t arrow.DataType) string {
	switch KindOf(t) {
	case Null:
		return "NULL"
	case Bool:
		return "BOOLEAN"
	case Int:
		return map[int]string{8: "TINYINT", 16: "SMALLINT", 32: "INT", 64: "BIGINT"}[Width(t)]
	case Float:
		return map[int]string{32: "FLOAT", 64: "DOUBLE"}[Width(t)]
	case Decimal:
		precision, scale := Digits(t)
		return fmt.Sprintf("DECIMAL(%d, %d)", precision, scale)
	case Text:
		return "STRING"
	case Binary:
		return "BYTES"
	case Date:
		return "DATE"
	case Time:
		return "TIME"
	case Timestamp:
		if Zoned(t) {
			return "TIMESTAMP_LTZ"
		}
		return "TIMESTAMP"
	}
	switch t := t.(type) {
	case *arrow.ListType:
		return "ARRAY<" + TypeName(t.Elem()) + ">"
	case *arrow.MapType:
		return "MAP<" + TypeName(t.KeyType()) + ", " + TypeName(t.ItemType()) + ">"
	case *arrow.StructType:
		fields := make([]string, t.NumFields())
		for i, f := range t.Fields() {
			fields[i] = f.Name + " " + TypeName(f.Type)
		}
		return "ROW<" + strings.Join(fields, ", ") + ">"
	}
	return t.String()
}
