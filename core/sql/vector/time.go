package vector

import (
	"strings"
	"time"
)

// MicrosPerDay relates dates to timestamps.
const MicrosPerDay = 24 * 60 * 60 * 1_000_000

// FloorDiv divides, rounding down, as times before 1970 need. b is positive.
func FloorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// ParseTimestamp reads a date, then optionally a space or T, a time and an
// offset. Without an offset it is in UTC. Digits beyond microseconds are cut
// off, which it reports as Rounded; text of another form is Malformed.
func ParseTimestamp(s string) (micros int64, fit Fit) {
	r := timeReader{rest: s}
	year := r.number("", 4, 4, 9999)
	month := r.number("-", 1, 2, 12)
	day := r.number("-", 1, 2, 31)
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	micros = date.UnixMicro()
	if r.skip(" ") || r.skip("T") {
		micros += r.clock()
		micros -= r.offset()
	}
	if month == 0 || date.Day() != day {
		return 0, Malformed
	}
	return micros, r.finish()
}

// ParseTime reads a time of day, and reports as ParseTimestamp does.
func ParseTime(s string) (micros int64, fit Fit) {
	r := timeReader{rest: s}
	micros = r.clock()
	return micros, r.finish()
}

// FormatDate writes days since 1970 as 2006-01-02.
func FormatDate(days int64) string {
	return time.Unix(days*24*60*60, 0).UTC().Format(time.DateOnly)
}

// timeReader remembers a fault, so that its callers check only once.
type timeReader struct {
	rest string
	fit  Fit
}

func (r *timeReader) finish() Fit {
	if r.rest != "" {
		return Malformed
	}
	return r.fit
}

func (r *timeReader) skip(prefix string) (found bool) {
	r.rest, found = strings.CutPrefix(r.rest, prefix)
	return found
}

func (r *timeReader) number(prefix string, minDigits, maxDigits, limit int) int {
	found := r.skip(prefix)
	n, digits := 0, 0
	for ; digits < min(maxDigits, len(r.rest)) && AllDigits(r.rest[digits:digits+1]); digits++ {
		n = n*10 + int(r.rest[digits]-'0')
	}
	r.rest = r.rest[digits:]
	if !found || digits < minDigits || n > limit {
		r.fit = Malformed
	}
	return n
}

func (r *timeReader) clock() int64 {
	seconds := r.number("", 1, 2, 23) * 3600
	seconds += r.number(":", 1, 2, 59) * 60
	nanos := 0
	if r.skip(":") {
		seconds += r.number("", 1, 2, 59)
		if r.skip(".") {
			before := len(r.rest)
			nanos = r.number("", 1, 9, 999_999_999)
			nanos *= int(Pow10(9 - before + len(r.rest)).LowBits())
		}
	}
	if nanos%1000 != 0 {
		r.fit = max(r.fit, Rounded)
	}
	return int64(seconds)*1_000_000 + int64(nanos/1000)
}

func (r *timeReader) offset() int64 {
	var sign int64
	switch {
	case r.skip("+"):
		sign = 1
	case r.skip("-"):
		sign = -1
	default:
		r.skip("Z")
		return 0
	}
	minutes := r.number("", 2, 2, 18) * 60
	if r.skip(":") || r.rest != "" {
		minutes += r.number("", 2, 2, 59)
	}
	return sign * int64(minutes) * 60_000_000
}
