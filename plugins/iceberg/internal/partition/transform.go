package partition

import (
	"encoding/binary"
	"math"
	"math/big"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/twmb/murmur3"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
)

// appender appends the partition value of one row that is not null, in
// Iceberg's binary form for single values. iceberg-go's own transforms box
// every value, which would cost as much as encoding the row.
type appender func(key []byte, row int) []byte

const (
	microsPerHour = int64(time.Hour / time.Microsecond)
	microsPerDay  = 24 * microsPerHour
	secondsPerDay = 24 * 60 * 60
)

func (f field) appender(a arrow.Array) appender {
	switch a.DataType().ID() {
	case arrow.INT32, arrow.DATE32:
		values := arrow.GetValues[int32](a.Data(), 1)
		return f.ofInteger(func(row int) int64 { return int64(values[row]) })
	case arrow.INT64, arrow.TIME64, arrow.TIMESTAMP:
		values := arrow.GetValues[int64](a.Data(), 1)
		return f.ofInteger(func(row int) int64 { return values[row] })
	case arrow.DECIMAL128:
		return f.ofDecimal(a.(*array.Decimal128))
	}
	if floats, ok := a.(*array.Float32); ok && f.source == iceberg.PrimitiveTypes.Float64 {
		return func(key []byte, row int) []byte {
			return binary.LittleEndian.AppendUint64(key, math.Float64bits(float64(floats.Value(row))))
		}
	}
	return f.ofBytes(columns.Raw(a))
}

func (f field) ofInteger(value func(row int) int64) appender {
	perDay := microsPerDay
	if f.source == iceberg.PrimitiveTypes.Date {
		perDay = 1
	}
	months := func(v int64) int64 {
		year, month, _ := time.Unix(floorDiv(v, perDay)*secondsPerDay, 0).UTC().Date()
		return int64(year-1970)*12 + int64(month-time.January)
	}
	apply := func(v int64) int64 { return v }
	switch t := f.Transform.(type) {
	case iceberg.YearTransform:
		apply = func(v int64) int64 { return floorDiv(months(v), 12) }
	case iceberg.MonthTransform:
		apply = months
	case iceberg.DayTransform:
		apply = func(v int64) int64 { return floorDiv(v, perDay) }
	case iceberg.HourTransform:
		apply = func(v int64) int64 { return floorDiv(v, microsPerHour) }
	case iceberg.TruncateTransform:
		apply = func(v int64) int64 { return floorDiv(v, int64(t.Width)) * int64(t.Width) }
	case iceberg.BucketTransform:
		scratch := make([]byte, 8)
		apply = func(v int64) int64 {
			binary.LittleEndian.PutUint64(scratch, uint64(v))
			return int64(bucket(t, scratch))
		}
	}
	if f.result == iceberg.PrimitiveTypes.Int32 || f.result == iceberg.PrimitiveTypes.Date {
		return func(key []byte, row int) []byte {
			return binary.LittleEndian.AppendUint32(key, uint32(apply(value(row))))
		}
	}
	return func(key []byte, row int) []byte {
		return binary.LittleEndian.AppendUint64(key, uint64(apply(value(row))))
	}
}

func (f field) ofDecimal(a *array.Decimal128) appender {
	t, ok := f.Transform.(iceberg.TruncateTransform)
	if !ok {
		return f.ofBytes(func(row int) []byte { return columns.Unscaled(a.Value(row).BigInt()) })
	}
	width := big.NewInt(int64(t.Width))
	return func(key []byte, row int) []byte {
		v := a.Value(row).BigInt()
		return append(key, columns.Unscaled(v.Sub(v, new(big.Int).Mod(v, width)))...)
	}
}

func (f field) ofBytes(value func(row int) []byte) appender {
	switch t := f.Transform.(type) {
	case iceberg.BucketTransform:
		return func(key []byte, row int) []byte { return binary.LittleEndian.AppendUint32(key, bucket(t, value(row))) }
	case iceberg.TruncateTransform:
		text := f.source == iceberg.PrimitiveTypes.String
		return func(key []byte, row int) []byte {
			v := value(row)
			end := min(len(v), t.Width)
			if text {
				end = runesEnd(v, t.Width)
			}
			return append(key, v[:end]...)
		}
	}
	return func(key []byte, row int) []byte { return append(key, value(row)...) }
}

func runesEnd(text []byte, n int) (end int) {
	for ; n > 0 && end < len(text); n-- {
		_, size := utf8.DecodeRune(text[end:])
		end += size
	}
	return end
}

func bucket(t iceberg.BucketTransform, value []byte) uint32 {
	return murmur3.Sum32(value) & math.MaxInt32 % uint32(t.NumBuckets)
}

func floorDiv(v, by int64) int64 {
	if v%by < 0 {
		return v/by - 1
	}
	return v / by
}
