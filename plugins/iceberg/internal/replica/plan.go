package replica

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/cells"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/keyindex"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// RowOverhead is about the memory that applying a row takes beside its values.
const RowOverhead = 56

// unknownTime is the start of a version from before the table kept a history.
const unknownTime = math.MinInt64

// change is a batch to apply.
type change struct {
	sdk.Batch
	// keyless, in a batch that deletes rows without a key, has their places.
	keyless []place
	// first is the number of its first row's version.
	first int32
}

// version is a row that may be written.
type version struct {
	// base is the stored row from which it takes cells, or 0.
	base     place
	from, to int64
	// at is where its cells are, unless cells is above 0: then that column of
	// plan.cells, counted from 1, starts a pick for each column.
	at    cells.Pick
	cells int32
	// next is the version that follows in a history, counted from 1.
	next int32
	slot keyindex.Slot
	// kept says that it is written, and composed that it is not its batch's row as that is.
	kept, composed bool
	// stored says that it is its base, which is written again to close it.
	stored bool
	// resent says that it may only repeat the version before it.
	resent                   bool
	deleted, closed, keyless bool
}

// plan works out what a run of batches leaves of its rows and of the table's,
// before anything is written. So a row that is soon replaced costs only a look-up.
type plan struct {
	*Replica
	changes []change
	// versions has one item for each row of the changes, and then the stored ones.
	versions []version
	cells    []cells.Pick
	// doomed holds, for equality deletes, the rows with the keys to delete from each file.
	doomed map[*file][]cells.Pick
	found  keyed
	live   []place
}

var plans = sync.Pool{New: func() any { return new(plan) }}

func (r *Replica) apply(ctx context.Context, changes []change) error {
	if len(changes) == 0 {
		return nil
	} else if r.lastFile > maxFile/2 {
		return errOutOfIDs
	}
	var rows int32
	for i, c := range changes {
		if i == 0 || c.Record.Schema() != changes[i-1].Record.Schema() {
			if err := columns.Covers(r.layout.schema, c.Record.Schema()); err != nil {
				return err
			}
		}
		changes[i].first = rows
		rows += int32(c.Record.NumRows())
	}
	p := plans.Get().(*plan)
	defer func() {
		p.Replica, p.changes, p.doomed = nil, nil, nil
		plans.Put(p)
	}()
	p.Replica, p.changes, p.doomed, p.cells = r, changes, map[*file][]cells.Pick{}, p.cells[:0]
	p.versions = slices.Grow(p.versions[:0], int(rows))[:rows]
	clear(p.versions)
	return r.index.Use(func() error {
		for i := range changes {
			if err := p.add(int32(i)); err != nil {
				return err
			}
			r.t.Progress()
		}
		if err := p.write(ctx); err != nil {
			return err
		}
		return p.writeEqualities()
	})
}

// step is one row of a change.
type step struct {
	*change
	at   cells.Pick
	slot keyindex.Slot
	time int64
}

func (s step) version() int32 { return s.first + s.at.Row }

func (p *plan) add(batch int32) error {
	c := &p.changes[batch]
	slots, err := p.slotsOf(c)
	if err != nil {
		return err
	}
	lacking, now := p.lackingColumns(c), timeOr(0)
	// moved is the last row under a key that is changing.
	var moved place
	for row, slot := range slots {
		s := step{c, cells.Pick{Source: batch, Row: int32(row)}, slot, now}
		if len(c.Times) > 0 && c.Times[row] != 0 {
			s.time = c.Times[row]
		}
		if c.keyless != nil {
			p.index.Set(slot, uint64(c.keyless[row]))
		}
		if p.live, err = p.copies(p.live[:0], slot); err != nil {
			return err
		}
		kind := sdk.Insert
		if len(c.Kinds) > 0 {
			kind = c.Kinds[row]
		}
		switch {
		case kind == sdk.UpdateBefore && row+1 < len(slots) && slots[row+1] == slot:
		case kind == sdk.UpdateBefore:
			moved = p.latest()
			err = p.remove(s)
		case kind == sdk.Delete:
			err = p.remove(s)
		default:
			err = p.put(s, kind, lacking, moved)
			moved = 0
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// slotsOf gives rows without a key the slot of the empty one, which no row has.
func (p *plan) slotsOf(c *change) ([]keyindex.Slot, error) {
	if c.keyless != nil {
		slot, err := p.index.FindOne(nil)
		return slices.Repeat([]keyindex.Slot{slot}, len(c.keyless)), err
	}
	keys := make([]arrow.Array, len(p.layout.keys))
	for i, name := range p.layout.keys {
		if keys[i] = columnOf(c.Record, name); keys[i] == nil || keys[i].NullN() > 0 {
			return nil, sdk.Fatalf("rows of %s have no value for the key column %q: filter them out, or name other keys", c.Dataset, name)
		}
	}
	p.found.share = p.share
	err := p.found.encode(keys, nil)
	if err == nil && len(p.found.rows) < keys[0].Len() {
		// Its owner would not know of the row, and would write the key a second time.
		err = sdk.Fatalf("the hub sent a row of %s to a writer that does not own its key: set numWorkers to 1, and report this", c.Dataset)
	}
	if err == nil {
		p.found.slots, err = p.index.Find(&p.found.keys, p.found.slots[:0])
	}
	return p.found.slots, err
}

// absence is a column in which some rows of a batch have no value.
type absence struct {
	column int
	rows   []byte
}

func (p *plan) lackingColumns(c *change) (lacking []absence) {
	for column, f := range p.layout.schema.Fields() {
		if rows := c.Absent[f.Name]; len(rows) > 0 {
			lacking = append(lacking, absence{column, rows})
		}
	}
	return lacking
}

// latest returns the key's row, one that is not soft-deleted if it can, or 0.
func (p *plan) latest() (latest place) {
	for _, other := range p.live {
		if latest == 0 || latest&flagged != 0 {
			latest = other
		}
	}
	return latest
}

// like returns a version that has the cells of an earlier row.
func (p *plan) like(earlier place) version {
	if earlier.file() != plannedFile {
		return version{base: earlier.row(), at: cells.Pick{Source: p.fromBase()}, composed: true}
	}
	v := &p.versions[earlier.position()]
	return version{base: v.base, at: v.at, cells: v.cells, composed: true}
}

// fromBase is the Source of a cell that a version takes from its base.
func (p *plan) fromBase() int32 { return int32(len(p.changes)) }

func (p *plan) cell(v *version, column int) cells.Pick {
	if v.cells == 0 {
		return v.at
	}
	return p.cells[int(v.cells)-1+column]
}

func (p *plan) put(s step, kind sdk.RowKind, lacking []absence, earlier place) error {
	if earlier == 0 {
		earlier = p.latest()
	}
	v := version{at: s.at}
	for _, a := range lacking {
		if !bitutil.BitIsSet(a.rows, int(s.at.Row)) {
			continue
		} else if earlier == 0 {
			p.refuse(s, a.column)
			return nil
		}
		if !v.composed {
			v.composed, v.cells = true, int32(len(p.cells))+1
			for range p.layout.fields {
				p.cells = append(p.cells, s.at)
			}
		}
		from := p.like(earlier)
		cell := p.cell(&from, a.column)
		if p.cells[int(v.cells)-1+a.column] = cell; cell.Source == p.fromBase() {
			v.base = from.base
		}
	}
	v.resent = !v.composed && (kind == sdk.Snapshot || kind == sdk.Insert && p.reload.active)
	p.replace(s, v)
	return p.see(s.slot)
}

func (p *plan) refuse(s step, column int) {
	p.next.refused = append(p.next.refused, sdk.Reject{
		Reason: sdk.ReasonSinkRefused, Dataset: s.Dataset, Source: s.Dataset.String(),
		Payload: format.NewRowEncoder(s.Record.Schema()).AppendRow(nil, s.Record, int(s.at.Row)),
		Error: fmt.Sprintf("the source did not send column %q, which this change left as it was, and the table has no earlier row of this key to take it from: "+
			"reload the table with `runnel flows resnapshot`, or have the source log whole rows (in PostgreSQL, REPLICA IDENTITY FULL)", p.layout.schema.Field(column).Name),
	})
}

func (p *plan) remove(s step) error {
	latest := p.latest()
	switch {
	case latest == 0 || latest&flagged != 0 || p.rules.Delete == Ignore:
		return nil
	case p.rules.Delete == Soft:
		v := p.like(latest)
		v.deleted = true
		p.replace(s, v)
		return nil
	}
	p.retire(s, 0)
	p.index.Set(s.slot, uint64(placeOf(removedFile, p.round)))
	if p.rules.History() || s.keyless != nil {
		return nil // the closed version has the key, if there is one
	}
	return p.t.addKey(&p.next.removed, "", p.index.Key(s.slot))
}

// replace makes v the key's row.
func (p *plan) replace(s step, v version) {
	v.kept, v.slot, v.from, v.keyless = true, s.slot, s.time, s.keyless != nil
	p.versions[s.version()] = v
	p.retire(s, s.version()+1)
	planned := placeOf(plannedFile, int64(s.version()))
	if v.deleted {
		planned |= flagged
	}
	p.index.Set(s.slot, uint64(planned))
}

// retire ends the key's rows so far. In a history they are closed, and followed by next.
func (p *plan) retire(s step, next int32) {
	for _, old := range p.live {
		n := old.position()
		if old.file() != plannedFile {
			p.kill(s, old)
			if !p.rules.History() {
				continue
			}
			again := p.like(old)
			again.kept, again.stored, again.deleted = true, true, old&flagged != 0
			n, p.versions = int64(len(p.versions)), append(p.versions, again)
		}
		v := &p.versions[n]
		v.kept, v.closed, v.to, v.next = p.rules.History(), true, s.time, next
		next = 0
	}
}

func (p *plan) kill(s step, row place) {
	f := p.files[row.file()]
	f.killed.Set(row.position())
	if p.rules.Equality && !f.fresh && !f.unflagged && s.keyless == nil {
		p.doomed[f] = append(p.doomed[f], s.at)
	} else {
		f.byPosition = true
	}
}
