package sqldb

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// records makes Arrow of what a driver gives.
type records struct {
	schema         *arrow.Schema
	builders       []array.Builder
	values, places []any
	rows           int64
	size           int
}

func newRecords(schema *arrow.Schema) *records {
	r := &records{schema: schema, values: make([]any, max(1, schema.NumFields()))}
	for i := range r.values {
		r.places = append(r.places, &r.values[i])
	}
	for _, f := range schema.Fields() {
		r.builders = append(r.builders, array.NewBuilder(memory.DefaultAllocator, f.Type))
	}
	return r
}

// add takes all of a row, or nothing.
func (r *records) add() error {
	for i, b := range r.builders {
		if raw, ok := r.values[i].([]byte); ok {
			r.values[i] = string(raw)
		}
		text, _ := r.values[i].(string)
		r.size += len(text) + 8
		cell, err := cellOf(b.Type(), r.values[i])
		if err != nil {
			return fmt.Errorf("column %q holds %.80q, which is no %s", r.schema.Field(i).Name, fmt.Sprint(r.values[i]), b.Type())
		}
		r.values[i] = cell
	}
	for i, b := range r.builders {
		appendCell(b, r.values[i])
	}
	r.rows, r.size = r.rows+1, r.size+8
	return nil
}

func (r *records) take() arrow.RecordBatch {
	columns := make([]arrow.Array, len(r.builders))
	for i, b := range r.builders {
		columns[i] = b.NewArray()
	}
	rec := array.NewRecordBatch(r.schema, columns, r.rows)
	r.rows, r.size = 0, 0
	return rec
}

var errUnreadable = errors.New("unreadable")

// cellOf returns a driver's value as appendCell takes it.
func cellOf(t arrow.DataType, value any) (any, error) {
	text, isText := value.(string)
	at, isTime := value.(time.Time)
	switch v := value.(type) {
	case nil:
		return nil, nil
	case time.Time:
		text = v.Format(time.RFC3339Nano)
	case float32:
		text = strconv.FormatFloat(float64(v), 'g', -1, 64)
	default:
		if !isText {
			text = fmt.Sprint(v)
		}
	}
	switch t := t.(type) {
	case *arrow.BooleanType:
		if text == "\x00" || text == "\x01" { // a bit
			return text == "\x01", nil
		}
		return strconv.ParseBool(text)
	case *arrow.Int32Type, *arrow.Int64Type:
		return strconv.ParseInt(text, 10, t.(arrow.FixedWidthDataType).BitWidth())
	case *arrow.Float32Type, *arrow.Float64Type:
		return strconv.ParseFloat(text, t.(arrow.FixedWidthDataType).BitWidth())
	case *arrow.Decimal128Type:
		n, ok := scaled(text, int(t.Scale))
		if !ok || n.BitLen() > 127 {
			return nil, errUnreadable
		}
		return decimal128.FromBigInt(n), nil
	case *arrow.Date32Type, *arrow.Time64Type, *arrow.TimestampType:
		if !isTime {
			if at, isTime = parseTime(text); !isTime {
				return nil, errUnreadable
			}
		}
		if at.Unix() > math.MaxInt64/1_000_000-1 {
			return nil, errUnreadable
		}
		return at, nil
	case *arrow.ListType:
		return listOf(t.Elem(), text)
	}
	return text, nil
}

// scaled returns a number times ten to the scale, if that is whole.
func scaled(number string, scale int) (*big.Int, bool) {
	n, ok := new(big.Rat).SetString(number)
	shift, _ := new(big.Rat).SetString(fmt.Sprint("1e", scale))
	if !ok || !n.Mul(n, shift).IsInt() {
		return nil, false
	}
	return n.Num(), true
}

func parseTime(text string) (time.Time, bool) {
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{"2006-01-02T15:04:05", time.DateOnly, time.TimeOnly, time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

// listOf reads an array that has come as a JSON list of texts.
func listOf(element arrow.DataType, text string) (any, error) {
	var cells []any
	err := json.Unmarshal([]byte(text), &cells)
	for i := 0; i < len(cells) && err == nil; i++ {
		switch cell, isText := cells[i].(string); {
		case cells[i] != nil && !isText: // a further dimension
			err = errUnreadable
		case isText && element.ID() == arrow.BINARY:
			var raw []byte
			raw, err = hex.DecodeString(strings.TrimPrefix(cell, `\x`))
			cells[i] = string(raw)
		case isText && element.ID() == arrow.TIMESTAMP:
			cells[i], err = cellOf(element, strings.TrimSuffix(cell, "+00"))
		default:
			cells[i], err = cellOf(element, cells[i])
		}
	}
	return cells, err
}

func appendCell(b array.Builder, cell any) {
	if cell == nil {
		b.AppendNull()
		return
	}
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(cell.(bool))
	case *array.Int32Builder:
		b.Append(int32(cell.(int64)))
	case *array.Int64Builder:
		b.Append(cell.(int64))
	case *array.Float32Builder:
		b.Append(float32(cell.(float64)))
	case *array.Float64Builder:
		b.Append(cell.(float64))
	case *array.Decimal128Builder:
		b.Append(cell.(decimal128.Num))
	case *array.StringBuilder:
		b.Append(cell.(string))
	case *array.BinaryBuilder:
		b.AppendString(cell.(string))
	case *array.Date32Builder:
		b.Append(arrow.Date32FromTime(cell.(time.Time)))
	case *array.Time64Builder:
		at := cell.(time.Time)
		b.Append(arrow.Time64(at.Sub(at.Truncate(24 * time.Hour)).Microseconds()))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(cell.(time.Time).UnixMicro()))
	case *array.ListBuilder:
		b.Append(true)
		for _, element := range cell.([]any) {
			appendCell(b.ValueBuilder(), element)
		}
	}
}
