package stream

import (
	"github.com/runnelhq/runnel/core/row"
	"github.com/runnelhq/runnel/sdk"
)

// intervalJoin keeps each row while a partner may come. A key has a timer for each side's first row.
type intervalJoin struct{ *join }

// span returns the times that the partners of a row may have.
func (j *intervalJoin) span(side int, time int64) (from, to int64) {
	if side == 0 {
		return time - j.op.Most, time - j.op.Least
	}
	return time + j.op.Least, time + j.op.Most
}

// expiry is the watermark at which a row goes. That of the last partner's own time still lets that in.
func (j *intervalJoin) expiry(side int, time int64) int64 {
	_, last := j.span(side, time)
	return floorMs(last) + millisecond
}

func (j *intervalJoin) process(r *record, side int) {
	if j.alone(r, side) {
		return
	}
	from, to := j.span(side, r.time)
	paired, expiry := j.pair(side, r.value, from, to), j.expiry(side, r.time)
	switch {
	case expiry > j.watermark:
		earliest := int64(End)
		if item, _ := j.rowsOf(side).Ceiling(nil); item != nil {
			earliest, _ = row.Int(item)
		}
		if j.keep(r, side, paired); r.time < earliest {
			j.timers.set(expiry)
		}
	case paired:
	case j.op.Keep[side]:
		j.give(sdk.Insert, side, r.value, nil)
	case r.time < j.watermark:
		j.late(r, side)
	}
}

func (j *intervalJoin) fire(now int64) {
	for side, keep := range j.op.Keep {
		rows := j.rowsOf(side)
		for item, state := range rows.From(nil) {
			if time, _ := row.Int(item); j.expiry(side, time) > now {
				j.timers.set(j.expiry(side, time))
				break
			} else if keep && state[0] == 0 {
				j.give(sdk.Insert, side, state[1:], nil)
			}
			rows.Delete(item)
		}
	}
}

// temporalJoin holds each left row, after its kind, until the watermark has passed it, and then
// joins it to the version of its time. Versions are by their times, with their kinds in front too.
type temporalJoin struct{ *join }

// lateFlag marks the kind of a left row whose version may have gone before it came.
const lateFlag = 0x80

func (j *temporalJoin) process(r *record, side int) {
	// An update's new row ends the old one by itself.
	if j.alone(r, side) || side == 1 && r.kind == sdk.UpdateBefore {
		return
	}
	time := r.time
	if side == 1 {
		time = j.since(r)
	}
	j.item, j.state = row.AppendInt(j.item[:0], time), append(append(j.state[:0], byte(r.kind)), r.value...)
	if side == 0 {
		if j.item = row.AppendInt(j.item, j.Next()); time < j.watermark && !retracts(r.kind) {
			j.state[0] |= lateFlag
		}
	}
	j.rowsOf(side).Put(j.item, j.state)
	j.timers.set(floorMs(time))
}

// since returns the time from which a version, or a delete, holds.
func (j *temporalJoin) since(r *record) int64 {
	time := r.time
	// A delete may have only its old row's time. Up to its table's watermark, that row was there.
	if retracts(r.kind) {
		time = max(time, r.mark+millisecond)
	}
	// A left row must be taken back with the version that it was given.
	if j.n.Updates {
		time = max(time, j.reached+millisecond)
	}
	// A delete and a version keep their order.
	if item, last := j.rowsOf(1).Floor(afterAll); item != nil && (retracts(r.kind) || retracts(sdk.RowKind(last[0]))) {
		at, _ := row.Int(item)
		time = max(time, at)
	}
	return time
}

func (j *temporalJoin) fire(now int64) {
	rows, versions := j.rowsOf(0), j.rowsOf(1)
	for item, state := range rows.From(nil) {
		time, rest := row.Int(item)
		if floorMs(time) > now {
			break
		}
		kind, value := sdk.RowKind(state[0]&^lateFlag), state[1:]
		switch _, version := versions.Floor(item[:len(item)-len(rest)]); {
		case version != nil && !retracts(sdk.RowKind(version[0])) && j.matches(kind, 0, value, version[1:]):
			j.emit(kind, value, version[1:])
		case j.op.Keep[0]:
			j.emit(kind, value, nil)
		case version == nil && state[0]&lateFlag != 0:
			j.late(&record{kind: kind, time: time, key: j.Name(), value: value}, 0)
		}
		rows.Delete(item)
	}
	if j.n.Updates {
		return // a left row of any time may yet be taken back
	}
	// Of the versions so far only the last can still be asked for, and not even that if it is a delete.
	j.item = row.AppendInt(j.item[:0], now)
	last, version := versions.Floor(j.item)
	if last == nil {
		return
	}
	until, _ := row.Int(last)
	if retracts(sdk.RowKind(version[0])) {
		until++
	}
	for item := range versions.From(nil) {
		if time, _ := row.Int(item); time >= until {
			break
		}
		versions.Delete(item)
	}
}
