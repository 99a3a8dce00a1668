package datafile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
)

// value is a bound of any physical type. Only the fields of that type are set.
type value struct {
	integer int64
	float   float64
	bytes   []byte
}

func (v value) compare(o value) int {
	return cmp.Or(cmp.Compare(v.integer, o.integer), cmp.Compare(v.float, o.float), bytes.Compare(v.bytes, o.bytes))
}

// summary adds up a column's row groups.
type summary struct {
	size, values, nulls int64
	lows, highs         []value
	// Parquet leaves out a very long value. iceberg-go's own description then
	// goes by the other row groups, and readers skip rows that they should find.
	noLow, noHigh bool
}

func (f *File) describe(b *iceberg.DataFileBuilder, footer *metadata.FileMetaData) error {
	summaries := make([]summary, len(f.layout.leaves))
	var offsets []int64
	for g := range footer.NumRowGroups() {
		group := footer.RowGroup(g)
		for i := range summaries {
			chunk, err := group.ColumnChunk(i)
			if err != nil {
				return err
			}
			if i == 0 && chunk.HasDictionaryPage() {
				offsets = append(offsets, chunk.DictionaryPageOffset())
			} else if i == 0 {
				offsets = append(offsets, chunk.DataPageOffset())
			}
			if err := summaries[i].add(chunk, f.layout.leaves[i].typ); err != nil {
				return err
			}
		}
	}
	sizes, values, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}
	for i, column := range f.layout.leaves {
		s := summaries[i]
		sizes[column.id] = s.size
		if column.repeated || !column.metrics.counts {
			continue
		}
		values[column.id], nulls[column.id] = s.values, s.nulls
		if column.typ == iceberg.PrimitiveTypes.Float32 || column.typ == iceberg.PrimitiveTypes.Float64 {
			nans[column.id] = f.nans[i]
		}
		if len(s.lows) == 0 || column.metrics.boundLength == 0 {
			continue
		}
		if bound := column.bound(slices.MinFunc(s.lows, value.compare), false); bound != nil && !s.noLow {
			lower[column.id] = bound
		}
		if bound := column.bound(slices.MaxFunc(s.highs, value.compare), true); bound != nil && !s.noHigh {
			upper[column.id] = bound
		}
	}
	b.ColumnSizes(sizes).ValueCounts(values).NullValueCounts(nulls).NaNValueCounts(nans).
		LowerBoundValues(lower).UpperBoundValues(upper).SplitOffsets(offsets)
	return nil
}

func (s *summary) add(chunk *metadata.ColumnChunkMetaData, typ iceberg.Type) error {
	stats, err := chunk.Statistics()
	if err != nil {
		return err
	}
	s.size += chunk.TotalCompressedSize()
	s.values += chunk.NumValues()
	if stats == nil {
		s.noLow, s.noHigh = true, true
		return nil
	}
	s.nulls += stats.NullCount()
	if stats.NullCount() == chunk.NumValues() {
		return nil
	}
	low, high := extremes(stats, typ)
	if _, text := stats.(*metadata.ByteArrayStatistics); text && len(high.bytes) == 0 {
		s.noHigh = true // left out, and read back as empty
	} else if low.compare(high) > 0 {
		s.noLow, s.noHigh = true, true
	}
	if !stats.HasMinMax() {
		s.noLow, s.noHigh = true, true
	}
	s.lows, s.highs = append(s.lows, low), append(s.highs, high)
	return nil
}

func extremes(stats metadata.TypedStatistics, typ iceberg.Type) (low, high value) {
	switch s := stats.(type) {
	case *metadata.BooleanStatistics:
		flag := map[bool]value{false: {bytes: []byte{0}}, true: {bytes: []byte{1}}}
		return flag[s.Min()], flag[s.Max()]
	case *metadata.Int32Statistics:
		low.integer, high.integer = int64(s.Min()), int64(s.Max())
	case *metadata.Int64Statistics:
		low.integer, high.integer = s.Min(), s.Max()
	case *metadata.Float32Statistics:
		low.float, high.float = float64(s.Min()), float64(s.Max())
	case *metadata.Float64Statistics:
		low.float, high.float = s.Min(), s.Max()
	case *metadata.ByteArrayStatistics:
		low.bytes, high.bytes = s.Min(), s.Max()
	case *metadata.FixedLenByteArrayStatistics:
		low.bytes, high.bytes = s.Min(), s.Max()
		if _, signed := typ.(iceberg.DecimalType); signed && s.HasMinMax() {
			low.integer, high.integer = int64(int8(low.bytes[0])), int64(int8(high.bytes[0]))
		}
	}
	return low, high
}

// bound returns v in Iceberg's binary form, or nil if it cannot serve as a bound.
func (l leaf) bound(v value, upper bool) []byte {
	le := binary.LittleEndian
	switch l.typ.(type) {
	case iceberg.Int32Type, iceberg.DateType:
		return le.AppendUint32(nil, uint32(v.integer))
	case iceberg.Int64Type, iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType:
		return le.AppendUint64(nil, uint64(v.integer))
	case iceberg.Float32Type:
		return le.AppendUint32(nil, math.Float32bits(float32(v.float)))
	case iceberg.Float64Type:
		return le.AppendUint64(nil, math.Float64bits(v.float))
	case iceberg.DecimalType:
		digits := big.NewInt(v.integer)
		if len(v.bytes) > 0 {
			digits.Lsh(digits, uint(8*(len(v.bytes)-1))).Add(digits, new(big.Int).SetBytes(v.bytes[1:]))
		}
		return columns.Unscaled(digits)
	case iceberg.StringType:
		if !utf8.Valid(v.bytes) {
			return nil
		}
		short := shorten([]rune(string(v.bytes)), l.metrics.boundLength, upper, func(r rune) bool { return utf8.ValidRune(r + 1) })
		if short == nil {
			return nil
		}
		return []byte(string(short))
	case iceberg.BinaryType:
		return shorten(slices.Clone(v.bytes), l.metrics.boundLength, upper, func(b byte) bool { return b < math.MaxUint8 })
	}
	return v.bytes
}

// shorten cuts a bound to length, and raises an upper one so that it stays above the value.
func shorten[T byte | rune](bound []T, length int, upper bool, canRise func(T) bool) []T {
	if len(bound) <= length {
		return bound
	}
	if !upper {
		return bound[:length]
	}
	for i := length - 1; i >= 0; i-- {
		if canRise(bound[i]) {
			bound[i]++
			return bound[:i+1]
		}
	}
	return nil
}
