package conformance

import (
	"fmt"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/sdk/format"
)

// sourceSamples is how many values of each type are tried, beside null.
const sourceSamples = 6

func sourceTypes(t *trial) {
	fields := plainSchema.Fields()
	values := map[string][]string{}
	var untried []string
	for i, dt := range append([]arrow.DataType{arrow.PrimitiveTypes.Int64, arrow.BinaryTypes.String}, t.declared().Types...) {
		samples, err := sourceValues(dt)
		if err != nil {
			untried = append(untried, dt.String())
			continue
		}
		name := fmt.Sprintf("c%d_%s", i, strings.ToLower(dt.ID().String()))
		fields, values[name] = append(fields, arrow.Field{Name: name, Type: dt, Nullable: true}), samples
	}
	f := newSourceFlow(t, arrow.NewSchema(fields, nil))
	f.exactTypes = true
	// Twice, since a source of changes decodes a snapshot and a log in different ways.
	for range 2 {
		records := f.records(sourceSamples+1, 0)
		for name, samples := range values {
			for i, record := range records {
				record[name] = samples[i]
			}
		}
		f.seed(records)
		f.catchUp(sourceOptions{})
	}
	if len(untried) > 0 {
		t.notChecked("the other types came exactly, but the suite has no values of %s", strings.Join(untried, ", "))
	}
}

// sourceValues returns a type's samples and a null, as JSON.
func sourceValues(dt arrow.DataType) ([]string, error) {
	b := array.NewBuilder(memory.DefaultAllocator, dt)
	defer b.Release()
	for i := range sourceSamples {
		if err := sourceAppend(b, i); err != nil {
			return nil, err
		}
	}
	b.AppendNull()
	column := b.NewArray()
	defer column.Release()
	values := make([]string, column.Len())
	for i := range values {
		values[i] = string(format.AppendValue(nil, column, i))
	}
	return values, nil
}

// sourceAppend appends sample i of the builder's type.
func sourceAppend(b array.Builder, i int) error {
	switch b := b.(type) {
	case *array.MapBuilder:
		if b.Append(true); i == 0 {
			return nil
		} else if err := sourceAppend(b.KeyBuilder(), i); err != nil {
			return err
		}
		return sourceAppend(b.ItemBuilder(), i)
	case *array.ListBuilder:
		b.Append(true)
		for n := range i {
			if n == 1 {
				b.ValueBuilder().AppendNull()
			} else if err := sourceAppend(b.ValueBuilder(), i-n-1); err != nil {
				return err
			}
		}
		return nil
	case *array.StructBuilder:
		b.Append(true)
		for n := range b.NumField() {
			if err := sourceAppend(b.FieldBuilder(n), i); err != nil {
				return err
			}
		}
		return nil
	case *array.TimestampBuilder:
		b.Append(sourceTimestamp(b.Type().(*arrow.TimestampType).Unit, i))
		return nil
	}
	texts := sourceTexts(b.Type())
	if len(texts) == 0 {
		return fmt.Errorf("no values of %s", b.Type())
	}
	return b.AppendValueFromString(texts[i%len(texts)])
}

// sourceTimestamp keeps to the years 1 to 9999, which ISO-8601 can write.
func sourceTimestamp(unit arrow.TimeUnit, i int) arrow.Timestamp {
	perSecond := int64(arrow.Second.Multiplier() / unit.Multiplier())
	first, last := int64(-62135596800), int64(253402300800)
	if unit == arrow.Nanosecond {
		first, last = math.MinInt64/perSecond, math.MaxInt64/perSecond
	}
	return arrow.Timestamp([]int64{first * perSecond, last*perSecond - 1, 0, -1, 1, 1709210096*perSecond + 1}[i])
}

// sourceTexts returns a plain type's extremes, as its builder parses them. NaN and the
// infinities are left out, since records are seeded as JSON.
func sourceTexts(dt arrow.DataType) []string {
	switch id := dt.ID(); {
	case arrow.IsSignedInteger(id):
		most := int64(math.MaxInt64) >> (64 - dt.(arrow.FixedWidthDataType).BitWidth())
		return []string{fmt.Sprint(-most - 1), fmt.Sprint(most), "0", "-1", fmt.Sprint(most>>10 + 2)}
	case arrow.IsUnsignedInteger(id):
		return []string{"0", fmt.Sprint(uint64(math.MaxUint64) >> (64 - dt.(arrow.FixedWidthDataType).BitWidth()))}
	}
	switch dt := dt.(type) {
	case *arrow.BooleanType:
		return []string{"true", "false"}
	case *arrow.Float32Type:
		return []string{"-3.4028235e38", "3.4028235e38", "1e-45", "0.1", "0"}
	case *arrow.Float64Type:
		return []string{"-1.7976931348623157e308", "1.7976931348623157e308", "5e-324", "0.30000000000000004", "0"}
	case arrow.DecimalType:
		if precision, scale := int(dt.GetPrecision()), int(dt.GetScale()); scale >= 0 && scale <= precision {
			most := "0" + strings.Repeat("9", precision-scale) + "." + strings.Repeat("9", scale)
			return []string{most, "-" + most, "0", fmt.Sprintf("1e-%d", scale), fmt.Sprintf("-1e-%d", scale)}
		}
	case *arrow.StringType, *arrow.LargeStringType:
		return []string{"", "null", " é😀\u2028 ", "\"\\'\n\t\r,{}", "007", "2024-02-29"}
	case *arrow.BinaryType, *arrow.LargeBinaryType:
		return []string{"", "AP8=", "AAAA", "gIH+/woN"}
	case *arrow.Date32Type, *arrow.Date64Type:
		return []string{"0001-01-01", "9999-12-31", "1970-01-01", "1969-12-31", "2024-02-29"}
	case *arrow.Time32Type:
		return []string{"00:00:00", "23:59:59" + map[arrow.TimeUnit]string{arrow.Millisecond: ".999"}[dt.Unit]}
	case *arrow.Time64Type:
		return []string{"00:00:00", "00:00:00.000001", "23:59:59.999999" + map[arrow.TimeUnit]string{arrow.Nanosecond: "999"}[dt.Unit]}
	case arrow.ExtensionType:
		if dt.ExtensionName() == "arrow.uuid" {
			return []string{"00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"}
		}
	}
	return nil
}
