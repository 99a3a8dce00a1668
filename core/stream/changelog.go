package stream

import (
	"bytes"
	"math"
	"slices"

	"github.com/runnelhq/runnel/core/plan"
	"github.com/runnelhq/runnel/core/row"
	"github.com/runnelhq/runnel/sdk"
)

// normalize keeps each key's row, after the number of its last write.
type normalize struct {
	*driver
	// before is the key of an update's first half, while its second is awaited.
	before    []byte
	pending   bool
	now, kept [][]byte
	state     []byte
	// stamps has the places of the metadata columns, if a temporal join may take its times from them.
	stamps []int
	// standsIn says that a change's own old row is taken back if its key has none: a target may have it from before the
	// source's first change, or the key has expired. Later state must not get a row that it never counted.
	standsIn bool
}

func newNormalize(d *driver) *normalize {
	carried := d.n.Carried[0]
	d.layOut(carried.IDs())
	o := &normalize{driver: d, now: make([][]byte, len(carried)), kept: make([][]byte, len(carried))}
	o.standsIn = !d.g.Plan.FeedsState(d.n)
	if scan, ok := d.n.Inputs[0].Op.(*plan.Scan); ok && d.g.Plan.GivesVersions(d.n) {
		for i, c := range carried {
			if slices.Contains(scan.Metadata, c.Name) {
				o.stamps = append(o.stamps, i)
			}
		}
	}
	return o
}

// stored returns nil if the key has no row.
func (o *normalize) stored() (written int64, value []byte) {
	if state := o.Get(valueTag); state != nil {
		written, value = row.Int(state)
	}
	return written, value
}

func (o *normalize) remove() {
	if _, old := o.stored(); old != nil {
		o.emit(sdk.Delete, old)
		o.Delete(valueTag)
	}
}

// removeBy is remove for a delete. A temporal join would take the old row's time for the end of its version,
// which then never was. So the row is first updated to the delete's metadata, which others take back at once.
func (o *normalize) removeBy(r *record) {
	_, old := o.stored()
	if old == nil {
		if o.standsIn {
			o.state = o.filled(o.state[:0], r.value, []byte{})
			o.emit(sdk.Delete, o.state)
		}
		return
	} else if o.stamps != nil {
		row.Split(o.now, r.value)
		row.Split(o.kept, old)
		for _, i := range o.stamps {
			o.kept[i] = o.now[i]
		}
		o.state = row.Join(o.state[:0], o.kept)
		o.emit(sdk.UpdateBefore, old)
		o.emit(sdk.UpdateAfter, o.state)
		old = o.state
	}
	o.emit(sdk.Delete, old)
	o.Delete(valueTag)
}

func (o *normalize) process(r *record, _ int) {
	pending := o.pending
	switch o.pending = r.kind == sdk.UpdateBefore; r.kind {
	case sdk.UpdateBefore:
		o.before = append(o.before[:0], r.key...)
		return
	case sdk.Delete:
		o.removeBy(r)
		return
	}
	_, old := o.stored()
	base := old
	if pending && !bytes.Equal(o.before, r.key) {
		o.Enter(o.before)
		_, base = o.stored()
		base = bytes.Clone(base)
		o.remove()
		o.Enter(r.key)
	}
	o.state = row.AppendInt(o.state[:0], o.Next())
	head := len(o.state)
	o.state = o.filled(o.state, r.value, base)
	if value := o.state[head:]; old == nil {
		o.emit(sdk.Insert, value)
	} else if !bytes.Equal(old, value) {
		o.emit(sdk.UpdateBefore, old)
		o.emit(sdk.UpdateAfter, value)
	}
	o.Put(valueTag, o.state)
}

func isAbsent(v []byte) bool { return v[0] == row.Absent }

// firstAbsent splits a row into o.now, and returns -1 if it has all its values.
func (o *normalize) firstAbsent(value []byte) int {
	row.Split(o.now, value)
	return slices.IndexFunc(o.now, isAbsent)
}

// filled appends a row, with the values of an earlier one where its own are absent.
func (o *normalize) filled(dst, value, earlier []byte) []byte {
	at := o.firstAbsent(value)
	if at < 0 {
		return append(dst, value...)
	} else if earlier == nil {
		must(sdk.Fatalf("the source %s did not send column %q of a row that the flow does not have: "+
			"have it log whole rows (in PostgreSQL, REPLICA IDENTITY FULL), and resnapshot the table", o.n.Owner, o.n.Carried[0][at].Name))
	}
	row.Split(o.kept, earlier)
	for i, v := range o.now {
		if isAbsent(v) {
			o.now[i] = o.kept[i]
		}
	}
	return row.Join(dst, o.now)
}

// handle takes back the rows that an event ends.
func (o *normalize) handle(event sdk.Event) {
	since := int64(math.MaxInt64)
	switch o.Enter(nil); event {
	case sdk.ReloadBegin:
		o.Put(reloadTag, row.AppendInt(nil, o.Next()))
		return
	case sdk.ReloadEnd:
		begun := o.Get(reloadTag)
		if begun == nil {
			return
		}
		since, _ = row.Int(begun)
		o.Delete(reloadTag)
	}
	o.EnterAll(valueTag, func() {
		if written, _ := o.stored(); written < since {
			o.remove()
		}
	})
}

func (o *normalize) forget() { o.Delete(valueTag) }

// materialize keeps all rows of a key that have not been taken back, in their order. The target has the last.
type materialize struct {
	*driver
	item []byte
}

func newMaterialize(d *driver) *materialize {
	d.layOut(d.n.Carried[0].IDs())
	return &materialize{driver: d}
}

// afterAll is above every encoded value.
var afterAll = []byte{0xFF}

func (o *materialize) process(r *record, _ int) {
	rows := o.Set(rowsTag)
	if !retracts(r.kind) {
		if last, _ := rows.Floor(afterAll); last == nil {
			o.emit(sdk.Insert, r.value)
		} else {
			o.emit(sdk.UpdateAfter, r.value)
		}
		o.item = row.AppendInt(o.item[:0], o.Next())
		rows.Put(o.item, r.value)
		return
	}
	for item, value := range rows.From(nil) {
		if !bytes.Equal(value, r.value) {
			continue
		}
		rows.Delete(item)
		if last, before := rows.Floor(afterAll); last == nil {
			o.emit(sdk.Delete, r.value)
		} else if bytes.Compare(last, item) < 0 {
			o.emit(sdk.UpdateAfter, before)
		}
		return
	}
}

func (o *materialize) forget() { o.Set(rowsTag).Clear() }
