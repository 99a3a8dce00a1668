package conformance

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
)

// sinkSamples returns hard values of a type, or nil if the suite knows none.
// NaN and the NUL character are not among them, since many sound targets have neither.
func sinkSamples(t arrow.DataType) []any {
	numbers := func(texts ...string) (values []any) {
		for _, text := range texts {
			values = append(values, json.Number(text))
		}
		return values
	}
	// fraction is the last instant of a second.
	fraction := func(unit arrow.TimeUnit) string { return [...]string{"", ".999", ".999999", ".999999999"}[unit] }
	switch t := t.(type) {
	case *arrow.BooleanType:
		return []any{true, false}
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Int32Type, *arrow.Int64Type:
		most := int64(1)<<(t.(arrow.FixedWidthDataType).BitWidth()-1) - 1
		return numbers("0", "-1", fmt.Sprint(most), fmt.Sprint(-most-1), fmt.Sprint(most-1))
	case *arrow.Uint8Type, *arrow.Uint16Type, *arrow.Uint32Type, *arrow.Uint64Type:
		return numbers("0", fmt.Sprint(uint64(1)<<t.(arrow.FixedWidthDataType).BitWidth()-1))
	case *arrow.Float32Type:
		return numbers("0", "0.1", "-16777215", "3.4028234e38", "1.1754944e-38")
	case *arrow.Float64Type:
		return numbers("0", "0.30000000000000004", "-9007199254740991", "1.7976931348623157e308", "2.2250738585072014e-308")
	case arrow.DecimalType:
		nines, shift := strings.Repeat("9", int(t.GetPrecision())), fmt.Sprint("e", -t.GetScale())
		return numbers("0", nines+shift, "-"+nines+shift, "-1"+shift)
	case *arrow.StringType, *arrow.LargeStringType, *arrow.StringViewType:
		return []any{"", "null", " padded ", "007", "'single', \"double\", \\N\t;\r\n", "é 日本語 🌊 \u2028"}
	case *arrow.BinaryType, *arrow.LargeBinaryType, *arrow.BinaryViewType:
		return []any{"", base64.StdEncoding.EncodeToString([]byte("\x00\xff\xfe\n\"\x00"))}
	case *arrow.FixedSizeBinaryType:
		return []any{
			base64.StdEncoding.EncodeToString(make([]byte, t.ByteWidth)),
			base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{0xff}, t.ByteWidth)),
		}
	case *arrow.Date32Type, *arrow.Date64Type:
		return []any{"1970-01-01", "1969-12-31", "2024-02-29", "0001-01-01", "9999-12-31"}
	case *arrow.Time32Type, *arrow.Time64Type:
		return []any{"00:00:00", "23:59:59" + fraction(t.(arrow.TemporalWithUnit).TimeUnit())}
	case *arrow.TimestampType:
		first, last := "0001-01-01", "9999-12-31"
		if t.Unit == arrow.Nanosecond {
			first, last = "1678-01-01", "2261-12-31"
		}
		end := "T23:59:59" + fraction(t.Unit)
		return []any{"1970-01-01T00:00:00", "1969-12-31" + end, first + "T00:00:00", last + end}
	case arrow.ExtensionType:
		if t.ExtensionName() == "arrow.uuid" {
			return []any{"00000000-0000-0000-0000-000000000000", "f81d4fae-7dec-11d0-a765-00a0c91e6bf6"}
		}
	case arrow.NestedType:
		return sinkNestedSamples(t)
	}
	return nil
}

func sinkNestedSamples(t arrow.NestedType) []any {
	of := func(f arrow.Field) []any {
		values := sinkSamples(f.Type)
		if values != nil && f.Nullable {
			return append(values, nil)
		}
		return values
	}
	switch t := t.(type) {
	case *arrow.MapType:
		keys, items, entries := sinkSamples(t.KeyType()), of(t.ItemField()), sinkRow{}
		if keys == nil || items == nil {
			return nil
		}
		for i, key := range keys {
			entries[fmt.Sprint(key)] = items[i%len(items)]
		}
		return []any{sinkRow{}, entries}
	case *arrow.ListType, *arrow.LargeListType:
		if elements := of(t.Fields()[0]); elements != nil {
			return []any{[]any{}, elements}
		}
	case *arrow.StructType:
		var values []any
		for i := range 7 {
			value := sinkRow{}
			for _, f := range t.Fields() {
				members := of(f)
				if members == nil {
					return nil
				}
				value[f.Name] = members[i%len(members)]
			}
			values = append(values, value)
		}
		return values
	}
	return nil
}

var errSinkInexact = errors.New("it would change")

// sinkAppend adds a value to a column, whose type may be another than the value was made for.
func sinkAppend(b array.Builder, value any) (err error) {
	if value == nil {
		b.AppendNull()
		return nil
	}
	object, _ := value.(sinkRow)
	switch b := b.(type) {
	case *array.MapBuilder:
		b.Append(true)
		for _, key := range slices.Sorted(maps.Keys(object)) {
			err = errors.Join(err, sinkAppend(b.KeyBuilder(), key), sinkAppend(b.ItemBuilder(), object[key]))
		}
		return err
	case array.ListLikeBuilder:
		b.Append(true)
		elements, _ := value.([]any)
		for _, element := range elements {
			err = errors.Join(err, sinkAppend(b.ValueBuilder(), element))
		}
		return err
	case *array.StructBuilder:
		b.Append(true)
		for i, f := range b.Type().(*arrow.StructType).Fields() {
			err = errors.Join(err, sinkAppend(b.FieldBuilder(i), object[f.Name]))
		}
		return err
	case *array.TimestampBuilder:
		at, ok := sinkTime(value)
		unit := b.Type().(*arrow.TimestampType).Unit
		stamp, err := arrow.TimestampFromTime(at, unit)
		if !ok || err != nil || !stamp.ToTime(unit).Equal(at) {
			return errSinkInexact
		}
		b.Append(stamp)
		return nil
	}
	if t, ok := b.Type().(arrow.DecimalType); ok {
		return sinkAppendDecimal(b, t, value)
	}
	text, ok := value.(string)
	if number, isNumber := value.(json.Number); isNumber {
		text = string(number)
	} else if !ok {
		encoded, _ := json.Marshal(value)
		text = string(encoded)
	}
	return b.AppendValueFromString(text)
}

// sinkAppendDecimal avoids Arrow's own parser, which goes through a float.
func sinkAppendDecimal(b array.Builder, t arrow.DecimalType, value any) error {
	n := sinkNumber(value)
	if n == nil || !n.Mul(n, sinkNumber(fmt.Sprint("1e", t.GetScale()))).IsInt() || len(new(big.Int).Abs(n.Num()).String()) > int(t.GetPrecision()) {
		return errSinkInexact
	}
	switch b := b.(type) {
	case *array.Decimal32Builder:
		b.Append(decimal.Decimal32(n.Num().Int64()))
	case *array.Decimal64Builder:
		b.Append(decimal.Decimal64(n.Num().Int64()))
	case *array.Decimal128Builder:
		b.Append(decimal128.FromBigInt(n.Num()))
	case *array.Decimal256Builder:
		b.Append(decimal256.FromBigInt(n.Num()))
	}
	return nil
}

// sinkNumber reads a number, quoted or not. It returns nil for anything else.
func sinkNumber(value any) *big.Rat {
	n, _ := new(big.Rat).SetString(fmt.Sprint(value))
	return n
}

// sinkTime reads a date, a time of day or both, as ISO 8601 or SQL spells them. No zone means UTC.
func sinkTime(value any) (time.Time, bool) {
	text := strings.Replace(fmt.Sprint(value), " ", "T", 1)
	for _, layout := range []string{"2006-01-02T15:04:05", time.DateOnly, time.TimeOnly} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if at, err := time.Parse(layout+zone, text); err == nil {
				return at, true
			}
		}
	}
	return time.Time{}, false
}
