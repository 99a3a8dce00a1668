package stream

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runnelhq/runnel/core/keyed"
	"github.com/runnelhq/runnel/core/plan"
	"github.com/runnelhq/runnel/core/row"
	"github.com/runnelhq/runnel/sdk"
)

// The tags of an operator's state. They are stored.
const (
	valueTag keyed.Tag = iota
	// A join keeps the rows of its right side under the tag after rowsTag.
	rowsTag
	rightTag
	frameTag
	countsTag
	reloadTag
	expiryTag
	timersTag
	expiriesTag
)

// A keyedOperator works on the state of one key, which its driver has entered.
type keyedOperator interface {
	process(r *record, input int)
}

// A firer sets timers. Its driver enters a timer's name again when the watermark reaches it.
type firer interface {
	fire(time int64)
}

// A forgetter has state that no watermark ends.
type forgetter interface {
	forget()
}

// driver runs one keyed operator: it keeps its watermark and its timers, and gathers what it emits.
type driver struct {
	*keyed.Table
	g      *Graph
	n      *plan.Node
	number int
	op     keyedOperator
	// order is what the input's records are sorted by.
	order []plan.Sort
	// hold is how far the results' watermark stays behind, and windows says that each timer is an open one.
	hold        int64
	windows     bool
	openWindows atomic.Int64
	// shown is the watermark, for those who have no lock.
	shown atomic.Int64

	mu     sync.Mutex
	failed error
	lanes  []lane
	// reached is the watermark to go on from, which is never End.
	watermark, reached int64
	timers, expiries   timers
	output
	rejects []sdk.Reject
	now     int64
}

func newDriver(g *Graph, n *plan.Node, next stage) *driver {
	d := &driver{Table: g.store.Tables[n.Slot], g: g, n: n, number: len(g.keyed), watermark: None, reached: None}
	d.timers, d.expiries = timers{table: d.Table, tag: timersTag}, timers{table: d.Table, tag: expiriesTag}
	d.output = output{next: next, node: n, at: progress{mark: None}, told: progress{mark: None}}
	if g.keyed = append(g.keyed, d); g.Plan.Bounded {
		d.op = newFinisher(d)
		return d
	}
	switch op := n.Op.(type) {
	case *plan.Normalize:
		if op.Envelopes {
			d.op = newKeyedEnvelopes(d)
		} else {
			d.op = newNormalize(d)
		}
	case *plan.Materialize:
		d.op = newMaterialize(d)
	case *plan.Aggregate:
		d.op = newAggregate(d, op)
	case *plan.Rank:
		d.op = newRank(d, op)
	case *plan.Over:
		d.op = newOver(d, op)
	case *plan.Join:
		d.op = newJoin(d, op)
	}
	if !d.windows {
		d.timers.room = int(g.State.MemoryBytes) / 32 / g.State.Tables
	}
	return d
}

// connect returns the stage for an input that has so many lanes.
func (d *driver) connect(input, lanes int) stage {
	if op, ok := d.op.(*hashed); ok {
		return func(b batch) error {
			if b.rows == 0 {
				return nil
			}
			return d.locked(func() { op.take(b) })
		}
	}
	var senders []*sender
	for range lanes {
		silent := slices.Repeat([]progress{{mark: None}}, d.g.Tasks)
		senders = append(senders, &sender{
			step: step{g: d.g, n: d.n, in: d.n.Inputs[input].Columns}, operator: d.number, input: input, lane: len(d.lanes),
			time: d.n.Times()[input], order: d.order, reached: &d.shown, messages: make([][]byte, d.g.Tasks), told: slices.Clone(silent),
		})
		d.lanes = append(d.lanes, lane{input, silent})
	}
	return func(b batch) error { return senders[b.lane].push(b) }
}

func (d *driver) restore() error {
	return d.locked(func() {
		if saved := d.g.Saved.Clocks; d.n.Slot < len(saved) {
			d.Seq = saved[d.n.Slot].Seq
			d.pass(saved[d.n.Slot].Watermark)
		}
		d.timers.restore()
		d.expiries.restore()
	})
}

// abort carries an error out of an operator.
type abort struct{ error }

func (d *driver) locked(work func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.run(work)
}

// run does work for one who has the lock. An operator that has failed stays so.
func (d *driver) run(work func()) (err error) {
	if d.failed != nil {
		return d.failed
	}
	defer func() {
		switch p := recover().(type) {
		case nil:
		case abort:
			d.failed = p.error
		case keyed.Failure:
			d.failed = p
		default:
			d.failed = fmt.Errorf("node %s: %v", d.n.Owner, p)
			panic(p)
		}
		err = d.failed
	}()
	d.now = d.g.Now().UnixMicro()
	if work(); d.windows {
		d.openWindows.Store(d.timers.count)
	}
	d.shown.Store(d.watermark)
	return nil
}

func (d *driver) receive(task int, message []byte) error {
	return d.locked(func() {
		from := d.lanes[binary.LittleEndian.Uint16(message)]
		// No row can move the watermark beyond what the others allow.
		from.tasks[task] = progress{mark: End - 1}
		limit, _ := watermark(d.lanes)
		if event := sdk.Event(message[2]); event != sdk.NoEvent {
			d.op.(*normalize).handle(event)
		}
		forgets, _ := d.op.(forgetter)
		var r record
		for rest := message[messageHead:]; len(rest) > 0; {
			if rest = r.read(rest); min(r.mark, limit) > d.watermark {
				d.advance(min(r.mark, limit))
			}
			d.At(r.group, r.key)
			before := d.Writes
			if d.op.process(&r, from.input); d.g.TTL > 0 && forgets != nil && d.Writes != before {
				d.keepAlive(&r)
			}
			if len(d.rejects) >= batchRows {
				d.dropRejects()
			}
		}
		from.tasks[task] = progress{int64(binary.LittleEndian.Uint64(message[4:])), message[3]&vacantFlag != 0, message[3]&idleFlag != 0}
		mark, idle := watermark(d.lanes)
		if mark > d.watermark {
			d.advance(mark)
		}
		d.dropRejects()
		d.flush(idle)
	})
}

// advance fires the timers up to a watermark. What they emit is not late, as it precedes the watermark that they waited for.
func (d *driver) advance(mark int64) {
	for d.timers.due(mark) {
		time := d.timers.pop()
		d.pass(max(d.watermark, time-millisecond))
		d.reached = max(d.reached, time)
		d.op.(firer).fire(time)
	}
	d.pass(mark)
}

func (d *driver) pass(mark int64) {
	if d.watermark, d.at.mark = mark, mark; mark != None && mark != End {
		d.reached, d.at.mark = max(d.reached, mark), mark-d.hold
	}
}

// keepAlive puts off the expiry of a record's key. Its timer is only moved when that fires.
func (d *driver) keepAlive(r *record) {
	d.At(r.group, r.key)
	until := d.now + d.g.TTL.Microseconds()
	if d.Get(expiryTag) == nil {
		d.expiries.set(until)
	}
	d.Put(expiryTag, row.AppendInt(make([]byte, 0, 9), until))
}

func (d *driver) expire() error {
	if d.g.TTL == 0 {
		return nil
	}
	return d.locked(func() {
		for d.expiries.due(d.now) {
			d.expiries.pop()
			if until, _ := row.Int(d.Get(expiryTag)); until > d.now {
				d.expiries.set(until)
			} else {
				d.Delete(expiryTag)
				d.op.(forgetter).forget()
			}
		}
	})
}

// late rejects a record that came after the watermark had ended what it belongs to.
func (d *driver) late(r *record, input int) {
	show := func(micros int64) string { return time.UnixMicro(micros).UTC().Format("2006-01-02T15:04:05.999Z") }
	what := "the row"
	if retracts(r.kind) {
		what = "the row's removal"
	}
	d.reject(r, input, sdk.ReasonLate, fmt.Errorf("%s, of %s, came when the watermark was at %s: allow more with maxOutOfOrdernessMs, or in the WATERMARK, unless a bounded run has closed its window", what, show(r.time), show(d.watermark)))
}

func (d *driver) reject(r *record, input int, reason string, cause error) {
	keys, _ := d.n.Keys(input)
	carried := d.n.Carried[input]
	var columns plan.Columns
	var key, value row.Builders
	for _, c := range d.n.Inputs[input].Columns.Pick(keys...) {
		if key = append(key, nil); carried.Index(c.ID) < 0 && !slices.Contains(carried.Names(), c.Name) {
			columns, key[len(key)-1] = append(columns, c), row.NewBuilder(c.Type)
		}
	}
	for _, c := range carried {
		columns, value = append(columns, c), append(value, row.NewBuilder(c.Type))
	}
	key.Append(r.key)
	value.Append(r.value)
	all := append(slices.DeleteFunc(key, func(b *row.Builder) bool { return b == nil }), value...)
	d.rejects = append(d.rejects, withRecord(rejectOf(d.n, columns, all.Arrays(), 0, reason, cause), string(r.origin), r.whole))
}

func (d *driver) dropRejects() {
	if rejects := d.rejects; len(rejects) > 0 {
		d.rejects = nil
		must(d.g.Host.Drop(d.n.Owner, rejects, 0))
	}
}

func must(err error) {
	if err != nil {
		panic(abort{err})
	}
}

// first returns a copy of the first item of a set, or nil.
func first(s *keyed.Set) (key, value []byte) {
	key, value = s.Ceiling(nil)
	return bytes.Clone(key), bytes.Clone(value)
}
