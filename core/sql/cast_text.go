package sql

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql/vector"
)

// invalidError puts off writing its message, which TRY_CAST never reads.
type invalidError struct {
	text string
	to   arrow.DataType
}

func (e invalidError) Error() string {
	var example string
	switch vector.KindOf(e.to) {
	case vector.Date:
		example = " such as '2024-01-31'"
	case vector.Time:
		example = " such as '23:59:00'"
	case vector.Timestamp:
		example = " such as '2024-01-31 23:59:00'"
	}
	return fmt.Sprintf("%q is not a valid %s%s", abridge(e.text), vector.TypeName(e.to), example)
}

func castFromText(to sqlType) kernel {
	t := to.DataType
	switch vector.KindOf(t) {
	case vector.Bool:
		return textParser(t, parseBool)
	case vector.Int:
		width := vector.Width(t)
		return textParser(t, func(s string) (int64, bool) { return parseInt(s, width) })
	case vector.Float:
		width := vector.Width(t)
		return textParser(t, func(s string) (float64, bool) { return parseFloat(s, width) })
	case vector.Decimal:
		precision, scale := vector.Digits(t)
		return textParser(t, func(s string) (vector.Num, bool) {
			n, fit := vector.ParseDecimal(strings.TrimSpace(s), precision, scale)
			return n, fit <= vector.Rounded
		})
	case vector.Timestamp:
		return map1(func(s string) (int64, error) {
			micros, err := parseTemporal(s, t)
			return keepDigits(micros, to.digits), err
		})
	}
	return map1(func(s string) (int64, error) { return parseTemporal(s, t) })
}

func textParser[T vector.Value](t arrow.DataType, parse func(string) (T, bool)) kernel {
	return map1(func(s string) (T, error) {
		value, ok := parse(s)
		if !ok {
			return value, invalidError{s, t}
		}
		return value, nil
	})
}

func parseBool(s string) (value, ok bool) {
	switch strings.ToLower(s) {
	case "true", "t", "yes", "y", "1":
		return true, true
	case "false", "f", "no", "n", "0":
		return false, true
	}
	return false, false
}

// parseInt drops a fraction, as Flink does.
func parseInt(s string, width int) (int64, bool) {
	whole, fraction, _ := strings.Cut(strings.TrimSpace(s), ".")
	if fraction != "" && (whole == "" || whole == "-" || whole == "+") {
		whole = "0"
	}
	x, err := strconv.ParseInt(whole, 10, width)
	return x, err == nil && vector.AllDigits(fraction)
}

// parseFloat takes Java's spellings, not Go's: Infinity but not inf, and 1.5f.
func parseFloat(s string, width int) (float64, bool) {
	s = strings.TrimSpace(s)
	if word := strings.TrimLeft(s, "+-"); word != "NaN" && word != "Infinity" {
		if n := len(s) - 1; n > 0 && strings.Contains("dDfF", s[n:]) {
			s = s[:n]
		}
		if strings.ContainsAny(s, "iInN_") {
			return 0, false
		}
	}
	f, err := strconv.ParseFloat(s, width)
	return f, err == nil || errors.Is(err, strconv.ErrRange)
}

// parseTemporal reads a date, time or timestamp. A date drops any time of day.
func parseTemporal(text string, t arrow.DataType) (int64, error) {
	s, parse := strings.TrimSpace(text), vector.ParseTimestamp
	if vector.KindOf(t) == vector.Time {
		parse = vector.ParseTime
	}
	value, fit := parse(s)
	if fit == vector.Malformed {
		return 0, invalidError{text, t}
	}
	if vector.KindOf(t) == vector.Date {
		// The day is the one written, whatever offset follows.
		if end := strings.IndexAny(s, " T"); end >= 0 {
			value, _ = parse(s[:end])
		}
		value /= vector.MicrosPerDay
	}
	return value, nil
}

// formatFloat writes f as Java does: 1.0, 0.001, 1.0E7.
func formatFloat(f float64, width int) string {
	size := math.Abs(f)
	switch {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case size == 0 || 1e-3 <= size && size < 1e7:
		return withPoint(strconv.FormatFloat(f, 'f', -1, width))
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', -1, width), "e")
	power, _ := strconv.Atoi(exponent)
	return withPoint(digits) + "E" + strconv.Itoa(power)
}

func withPoint(digits string) string {
	if strings.Contains(digits, ".") {
		return digits
	}
	return digits + ".0"
}

func timestampFormatter(digits int) func(micros int64) string {
	layout := time.DateTime
	if digits > 0 {
		layout += "." + strings.Repeat("0", digits)
	}
	return func(micros int64) string { return time.UnixMicro(micros).UTC().Format(layout) }
}
