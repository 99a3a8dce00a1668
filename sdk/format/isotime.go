package format

import (
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

const (
	secondsPerDay = 24 * 60 * 60
	// The years 1 to 9999. Beyond them, a number is likely in another unit.
	firstEpochMs = -62135596800000
	lastEpochMs  = 253402300799999
)

// isoText reads ISO-8601 dates and times. Unlike time.Parse, it takes all the
// common spellings in one pass, and refuses digits that it would have to drop.
type isoText struct {
	rest []byte
	bad  bool
}

func (t *isoText) done() bool { return !t.bad && len(t.rest) == 0 }

func (t *isoText) take(c byte) bool {
	if len(t.rest) == 0 || t.rest[0] != c {
		return false
	}
	t.rest = t.rest[1:]
	return true
}

func (t *isoText) need(c byte) {
	if !t.take(c) {
		t.bad = true
	}
}

// pair reads two digits whose value is at most most.
func (t *isoText) pair(most int) int {
	if len(t.rest) < 2 || !isDigit(t.rest[0]) || !isDigit(t.rest[1]) {
		t.bad = true
		return 0
	}
	n := int(t.rest[0]-'0')*10 + int(t.rest[1]-'0')
	t.rest = t.rest[2:]
	t.bad = t.bad || n > most
	return n
}

// date reads YYYY-MM-DD as seconds since the epoch.
func (t *isoText) date() int64 {
	year := t.pair(99)*100 + t.pair(99)
	t.need('-')
	month := t.pair(12)
	t.need('-')
	day := t.pair(31)
	midnight := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	t.bad = t.bad || month == 0 || day == 0 || day > 28 && midnight.Day() != day
	return midnight.Unix()
}

// clock reads HH:MM, with optional seconds and their fraction.
func (t *isoText) clock() (seconds, nanos int64) {
	seconds = int64(t.pair(23)) * 3600
	t.need(':')
	seconds += int64(t.pair(59)) * 60
	if !t.take(':') {
		return seconds, 0
	}
	seconds += int64(t.pair(59))
	if !t.take('.') && !t.take(',') {
		return seconds, 0
	}
	end, some := digitsEnd(t.rest, 0)
	place := int64(1e9)
	for _, c := range t.rest[:end] {
		place /= 10
		nanos += int64(c-'0') * place
		t.bad = t.bad || place == 0 && c != '0'
	}
	t.rest, t.bad = t.rest[end:], t.bad || !some
	return seconds, nanos
}

// offset reads Z, ±HH, ±HHMM, ±HH:MM or nothing, as seconds east of UTC.
func (t *isoText) offset() int64 {
	west := t.take('-')
	if !west && !t.take('+') {
		_ = t.take('Z') || t.take('z')
		return 0
	}
	seconds := int64(t.pair(23)) * 3600
	if t.take(':') || len(t.rest) > 0 {
		seconds += int64(t.pair(59)) * 60
	}
	if west {
		return -seconds
	}
	return seconds
}

func parseDate(text []byte) (days int64, ok bool) {
	t := isoText{rest: text}
	days = t.date() / secondsPerDay
	return days, t.done()
}

func parseTime(text []byte, unit arrow.TimeUnit) (int64, bool) {
	t := isoText{rest: text}
	seconds, nanos := t.clock()
	v, ok := inUnit(seconds, nanos, unit)
	return v, ok && t.done()
}

// parseTimestamp takes a time without an offset for UTC, and a date for its midnight.
func parseTimestamp(text []byte, unit arrow.TimeUnit) (int64, bool) {
	t := isoText{rest: text}
	var seconds, nanos int64
	midnight := t.date()
	if t.take('T') || t.take(' ') || t.take('t') {
		seconds, nanos = t.clock()
		seconds -= t.offset()
	}
	v, ok := inUnit(midnight+seconds, nanos, unit)
	return v, ok && t.done()
}

func fromEpochMs(ms int64, unit arrow.TimeUnit) (int64, bool) {
	v, ok := inUnit(ms/1000, ms%1000*1e6, unit)
	return v, ok && ms >= firstEpochMs && ms <= lastEpochMs
}

// inUnit counts a time in units, if that neither rounds nor overflows.
func inUnit(seconds, nanos int64, unit arrow.TimeUnit) (int64, bool) {
	tick := int64(unit.Multiplier())
	perSecond := int64(time.Second) / tick
	most := math.MaxInt64/perSecond - 1
	return seconds*perSecond + nanos/tick, nanos%tick == 0 && seconds <= most && seconds >= -most
}
