package operator

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/core/sql/vector"
	"github.com/runnelhq/runnel/sdk/format"
)

// A conversion changes a column's type and fails each row whose value would
// change with it. That sets it apart from CAST, which rounds and wraps.
type conversion struct {
	run   func(s vector.Scope, to arrow.DataType, v *vector.Vector) (arrow.Array, error)
	total bool // every value converts
}

var errInexact = errors.New("inexact")

func checked[A, R vector.Value](f func(A) (R, bool)) conversion {
	return conversion{run: func(s vector.Scope, to arrow.DataType, v *vector.Vector) (arrow.Array, error) {
		return vector.Map1(s, to, v, func(a A) (R, error) {
			r, ok := f(a)
			if !ok {
				return r, errInexact
			}
			return r, nil
		}).Array()
	}}
}

func always[A, R vector.Value](f func(A) R) conversion {
	return checked(func(a A) (R, bool) { return f(a), true }).totalIf(true)
}

func (c conversion) totalIf(total bool) conversion {
	c.total = total
	return c
}

func keep[T vector.Value](value T) T { return value }

// exactConversion returns the zero conversion if no value could convert.
func exactConversion(from, to arrow.DataType) conversion {
	source, target := vector.KindOf(from), vector.KindOf(to)
	switch {
	case source == vector.Null:
		return conversion{total: true, run: func(_ vector.Scope, to arrow.DataType, v *vector.Vector) (arrow.Array, error) {
			return vector.Nulls(to, v.Len).Array()
		}}
	case target == vector.Text:
		return toText(from)
	case target == vector.Int:
		return toInt(from, vector.Width(to))
	case target == vector.Float:
		return toFloat(from, vector.Width(to))
	case target == vector.Decimal:
		return toDecimal(from, to)
	case target.Temporal():
		return toTemporal(source, target)
	case target == vector.Binary && (source == vector.Text || source == target):
		return always(keep[string])
	case target == vector.Bool && source == vector.Text:
		return checked(func(s string) (bool, bool) { return s == "true", s == "true" || s == "false" })
	case isUUID(to) && source == vector.Text:
		return conversion{run: toUUID}
	}
	return conversion{}
}

func toText(from arrow.DataType) conversion {
	switch vector.KindOf(from) {
	case vector.Text:
		return always(keep[string])
	case vector.Binary:
		return checked(func(s string) (string, bool) { return s, utf8.ValidString(s) })
	case vector.Bool:
		return always(strconv.FormatBool)
	case vector.Int:
		return always(func(x int64) string { return strconv.FormatInt(x, 10) })
	case vector.Float:
		width := vector.Width(from)
		return always(func(f float64) string {
			if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
				return strconv.FormatFloat(f, 'e', -1, width)
			}
			return strconv.FormatFloat(f, 'f', -1, width)
		})
	case vector.Decimal:
		_, scale := vector.Digits(from)
		return always(func(n vector.Num) string { return vector.FormatDecimal(n, scale) })
	case vector.Date:
		return always(vector.FormatDate)
	case vector.Time:
		return formatMicros("15:04:05.999999")
	case vector.Timestamp:
		if vector.Zoned(from) {
			return formatMicros(time.RFC3339Nano)
		}
		return formatMicros("2006-01-02T15:04:05.999999")
	}
	return conversion{}
}

// toJSON gives each value's JSON or, where that is a string such as a UUID's, its text.
func toJSON(a arrow.Array, _ vector.Scope) (arrow.Array, error) {
	b := array.NewStringBuilder(memory.NewGoAllocator())
	var text []byte
	for row := range a.Len() {
		if text = format.AppendValue(text[:0], a, row); a.IsNull(row) {
			b.AppendNull()
		} else if plain := ""; text[0] == '"' && json.Unmarshal(text, &plain) == nil {
			b.Append(plain)
		} else {
			b.BinaryBuilder.Append(text)
		}
	}
	return b.NewArray(), nil
}

func formatMicros(layout string) conversion {
	return always(func(micros int64) string { return time.UnixMicro(micros).UTC().Format(layout) })
}

// parseNumber refuses text such as 007 and +1, whose spelling may be its point.
func parseNumber(s string, precision, scale int) (vector.Num, bool) {
	n, fit := vector.ParseDecimal(s, precision, scale)
	return n, fit == vector.Exact && plainNumber(s)
}

func plainNumber(s string) bool {
	s = strings.TrimPrefix(s, "-")
	return s != "" && vector.AllDigits(s[:1]) && (len(s) == 1 || s[0] != '0' || !vector.AllDigits(s[1:2]))
}

func toInt(from arrow.DataType, width int) conversion {
	fits := func(x int64) bool { return x<<(64-width)>>(64-width) == x }
	whole := func(n vector.Num, exact bool) (int64, bool) {
		x, small := vector.Small(n)
		return x, exact && small && fits(x)
	}
	switch vector.KindOf(from) {
	case vector.Int:
		return checked(func(x int64) (int64, bool) { return x, fits(x) }).totalIf(vector.Width(from) <= width)
	case vector.Float:
		return checked(func(f float64) (int64, bool) {
			return int64(f), f == math.Trunc(f) && -(1<<63) <= f && f < 1<<63 && fits(int64(f))
		})
	case vector.Decimal:
		_, scale := vector.Digits(from)
		return checked(func(n vector.Num) (int64, bool) {
			n, fit := vector.Rescale(n, scale, vector.MaxPrecision, 0)
			return whole(n, fit == vector.Exact)
		})
	case vector.Text:
		return checked(func(s string) (int64, bool) { return whole(parseNumber(s, vector.MaxPrecision, 0)) })
	}
	return conversion{}
}

func toFloat(from arrow.DataType, width int) conversion {
	fits := func(f float64) bool { return width == 64 || float64(float32(f)) == f || math.IsNaN(f) }
	// Few fractions are doubles, so one survives if it reads back the same.
	fromText := func(s string) (float64, bool) {
		f, err := strconv.ParseFloat(s, width)
		return f, err == nil && plainNumber(s) && significand(s) == significand(strconv.FormatFloat(f, 'e', -1, width))
	}
	switch vector.KindOf(from) {
	case vector.Int:
		return checked(func(x int64) (float64, bool) {
			f := float64(x)
			return f, f < 1<<63 && int64(f) == x && fits(f)
		}).totalIf(vector.Width(from) < width)
	case vector.Float:
		return checked(func(f float64) (float64, bool) { return f, fits(f) }).totalIf(width == 64)
	case vector.Decimal:
		_, scale := vector.Digits(from)
		return checked(func(n vector.Num) (float64, bool) { return fromText(vector.FormatDecimal(n, scale)) })
	case vector.Text:
		return checked(fromText)
	}
	return conversion{}
}

// significand returns a number's digits from the first to the last that is not 0.
func significand(s string) string {
	if e := strings.IndexAny(s, "eE"); e >= 0 {
		s = s[:e]
	}
	return strings.Trim(strings.Replace(s, ".", "", 1), "-0")
}

func toDecimal(from, to arrow.DataType) conversion {
	precision, scale := vector.Digits(to)
	fromPrecision, fromScale := vector.Digits(from)
	roomy := scale >= fromScale && precision-scale >= fromPrecision-fromScale
	rescale := func(n vector.Num) (vector.Num, bool) {
		n, fit := vector.Rescale(n, fromScale, precision, scale)
		return n, fit == vector.Exact
	}
	switch vector.KindOf(from) {
	case vector.Int:
		return checked(func(x int64) (vector.Num, bool) { return rescale(decimal128.FromI64(x)) }).totalIf(roomy)
	case vector.Decimal:
		return checked(rescale).totalIf(roomy)
	case vector.Float:
		width := vector.Width(from)
		return checked(func(f float64) (vector.Num, bool) {
			// A whole number is written in full: its shortest form may end in made-up zeros.
			if f == math.Trunc(f) {
				return parseNumber(strconv.FormatFloat(f, 'f', 0, 64), precision, scale)
			}
			return parseNumber(strconv.FormatFloat(f, 'e', -1, width), precision, scale)
		})
	case vector.Text:
		return checked(func(s string) (vector.Num, bool) { return parseNumber(s, precision, scale) })
	}
	return conversion{}
}

func toTemporal(from, to vector.Kind) conversion {
	wholeDays := func(micros int64) (int64, bool) {
		return micros / vector.MicrosPerDay, micros%vector.MicrosPerDay == 0
	}
	switch {
	case from == to:
		return always(keep[int64])
	case from == vector.Date && to == vector.Timestamp:
		return checked(func(days int64) (int64, bool) {
			return days * vector.MicrosPerDay, max(days, -days) <= math.MaxInt64/vector.MicrosPerDay
		})
	case from == vector.Timestamp && to == vector.Date:
		return checked(wholeDays)
	case from != vector.Text:
		return conversion{}
	}
	parse := vector.ParseTimestamp
	if to == vector.Time {
		parse = vector.ParseTime
	}
	return checked(func(s string) (int64, bool) {
		micros, fit := parse(s)
		if fit == vector.Exact && to == vector.Date {
			return wholeDays(micros)
		}
		return micros, fit == vector.Exact
	})
}

func isUUID(t arrow.DataType) bool {
	extension, ok := t.(arrow.ExtensionType)
	return ok && extension.ExtensionName() == "arrow.uuid"
}

func toUUID(s vector.Scope, to arrow.DataType, v *vector.Vector) (arrow.Array, error) {
	extension := to.(arrow.ExtensionType)
	b := array.NewFixedSizeBinaryBuilder(memory.NewGoAllocator(), extension.StorageType().(*arrow.FixedSizeBinaryType))
	texts, mask := vector.Values[string](v)
	for i := range v.Len {
		if !s.Rows.Has(i) || !v.Valid.Has(i) {
			b.AppendNull()
		} else if id, ok := parseUUID(texts[i&mask]); ok {
			b.Append(id)
		} else {
			b.AppendNull()
			s.Fail(i, errInexact)
		}
	}
	return array.NewExtensionArrayWithStorage(extension, b.NewArray()), nil
}

func parseUUID(s string) ([]byte, bool) {
	if len(s) != 36 || s[8] != '-' || s[13] != '-' || s[18] != '-' || s[23] != '-' {
		return nil, false
	}
	id, err := hex.DecodeString(s[:8] + s[9:13] + s[14:18] + s[19:23] + s[24:])
	return id, err == nil
}
