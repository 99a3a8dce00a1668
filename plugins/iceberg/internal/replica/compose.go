package replica

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/cells"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/contents"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/datafile"
	"github.com/runnelhq/runnel/sdk"
)

// These limit the rows that are put together at once. Many may repeat one large cell.
const (
	composeRows  = 2048
	composeBytes = 4 << 20
)

// composer writes a plan's versions. A row that is whole goes straight from its
// batch. Others are put together from several, and from the stored rows, which
// are read a run at a time and in their files' order.
type composer struct {
	*plan
	// sources has, for each column, its array in each change and in the stored rows at hand.
	sources [][]arrow.Array
	// first is the position of the stored rows at hand.
	first int64

	waiting []datafile.Rows
	bytes   int64
	// numbers gives the version of each row of a waiting batch.
	numbers map[*array.Struct]func(row int32) int32
}

func (p *plan) write(ctx context.Context) error {
	c := &composer{plan: p, sources: p.sources(), numbers: map[*array.Struct]func(int32) int32{}}
	var based, composed []int32
	for n := range p.versions {
		if v := &p.versions[n]; v.kept && v.base != 0 {
			based = append(based, int32(n))
		}
	}
	if err := c.writeBased(ctx, based); err != nil {
		return err
	}
	for n := range p.versions {
		if v := &p.versions[n]; v.kept && v.base == 0 {
			if c.settle(v); v.composed {
				composed = append(composed, int32(n))
			}
		}
	}
	if err := c.compose(ctx, composed); err != nil {
		return err
	}
	for i := range p.changes {
		c.addWhole(&p.changes[i])
	}
	return c.flush(ctx)
}

func (p *plan) sources() [][]arrow.Array {
	sources := make([][]arrow.Array, len(p.layout.fields))
	for column, f := range p.layout.schema.Fields() {
		sources[column] = make([]arrow.Array, len(p.changes)+1)
		for i, c := range p.changes {
			sources[column][i] = columnOf(c.Record, f.Name)
		}
	}
	return sources
}

func (c *composer) writeBased(ctx context.Context, based []int32) error {
	// A stored version has a higher number than those that follow it.
	rank := func(n int32) int32 {
		if c.versions[n].stored {
			return -1
		}
		return n
	}
	slices.SortFunc(based, func(a, b int32) int {
		if order := cmp.Compare(c.versions[a].base, c.versions[b].base); order != 0 {
			return order
		}
		return cmp.Compare(rank(a), rank(b))
	})
	if slices.ContainsFunc(based, c.inOpenFile) {
		if err := c.finish(); err != nil {
			return err
		}
	}
	for len(based) > 0 {
		f := c.files[c.versions[based[0]].base.file()]
		n := c.before(based, placeOf(f.id+1, 0))
		if err := c.writeFrom(ctx, f, based[:n]); err != nil {
			return err
		}
		based = based[n:]
	}
	return nil
}

func (c *composer) inOpenFile(n int32) bool {
	id := c.versions[n].base.file()
	return id > c.next.finished && c.files[id].fresh
}

// before counts the sorted versions whose base is before end.
func (c *composer) before(sorted []int32, end place) int {
	n, _ := slices.BinarySearchFunc(sorted, end, func(n int32, end place) int { return cmp.Compare(c.versions[n].base, end) })
	return n
}

// writeFrom reads only the columns that the versions take from f.
func (c *composer) writeFrom(ctx context.Context, f *file, based []int32) error {
	var needed []int
	var fields []iceberg.NestedField
	for column, field := range c.layout.fields {
		if slices.ContainsFunc(based, func(n int32) bool { return c.cell(&c.versions[n], column).Source == c.fromBase() }) {
			needed, fields = append(needed, column), append(fields, field)
		}
	}
	positions := make([]int64, len(based))
	for i, n := range based {
		positions[i] = c.versions[n].base.position()
	}
	err := c.t.ReadAround(ctx, f.File, fields, positions, func(first int64, rows arrow.RecordBatch) error {
		c.first = first
		for i, column := range needed {
			c.sources[column][c.fromBase()] = rows.Column(i)
		}
		n := c.before(based, placeOf(f.id, first+rows.NumRows()))
		here := based[:n]
		based = based[n:]
		for _, n := range here {
			c.settle(&c.versions[n])
		}
		return c.compose(ctx, here)
	})
	if err == nil && len(based) > 0 {
		return sdk.Fatalf("%s has fewer rows than it had: restore the file, or start over with --fresh", f.Path)
	}
	return err
}

func (c *composer) pick(v *version, column int) cells.Pick {
	cell := c.cell(v, column)
	if cell.Source == c.fromBase() {
		cell.Row = int32(v.base.position() - c.first)
	}
	return cell
}

// settle lets a version of a history go on through those that only repeat it, and
// keeps its end from coming before its start.
func (c *composer) settle(v *version) {
	if !v.closed {
		return
	}
	if v.stored {
		column := c.layout.stamps[ValidFrom]
		starts, row := c.sources[column][c.fromBase()].(*array.Timestamp), int(c.pick(v, column).Row)
		if v.from = unknownTime; starts.IsValid(row) {
			v.from = int64(starts.Value(row))
		}
	}
	for v.next != 0 && c.repeats(&c.versions[v.next-1], v) {
		repeat := &c.versions[v.next-1]
		repeat.kept = false
		v.closed, v.to, v.next, v.slot = repeat.closed, repeat.to, repeat.next, repeat.slot
	}
	v.to = max(v.to, v.from)
	if v.next != 0 {
		c.versions[v.next-1].from = v.to
	}
}

func (c *composer) repeats(v, earlier *version) bool {
	if !v.resent || earlier.deleted {
		return false
	}
	for column, arrays := range c.sources {
		a, b := c.pick(v, column), c.pick(earlier, column)
		if !c.layout.isStamp(column) && !cells.Same(c.layout.schema.Field(column).Type, arrays[a.Source], int(a.Row), arrays[b.Source], int(b.Row)) {
			return false
		}
	}
	return true
}

// fitting returns the first few versions.
func (c *composer) fitting(numbers []int32) []int32 {
	n := 0
	for size := 0; n < min(len(numbers), composeRows) && size < composeBytes; n++ {
		for column, arrays := range c.sources {
			cell := c.pick(&c.versions[numbers[n]], column)
			size += cells.Size(arrays[cell.Source], int(cell.Row))
		}
	}
	return numbers[:n]
}

func (c *composer) compose(ctx context.Context, all []int32) error {
	for len(all) > 0 {
		numbers := c.fitting(all)
		all = all[len(numbers):]
		var fields []arrow.Field
		var arrays []arrow.Array
		picks := make([]cells.Pick, len(numbers))
		for column, f := range c.layout.schema.Fields() {
			if c.layout.isStamp(column) {
				continue
			}
			for i, n := range numbers {
				picks[i] = c.pick(&c.versions[n], column)
			}
			fields, arrays = append(fields, f), append(arrays, cells.Gather(f.Type, c.sources[column], picks))
		}
		record := array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(len(numbers)))
		c.await(record, datafile.Every(len(numbers)), func(row int32) int32 { return numbers[row] })
		if c.bytes >= c.groupBytes {
			if err := c.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *composer) addWhole(from *change) {
	versions := c.versions[from.first:][:from.Record.NumRows()]
	index := make([]int32, 0, len(versions))
	for row := range versions {
		if v := &versions[row]; v.kept && !v.composed {
			index = append(index, int32(row))
		}
	}
	if len(index) > 0 {
		c.await(from.Record, index, func(row int32) int32 { return from.first + row })
	}
}

// await stamps a record, and has some of its rows wait for the next row group.
func (c *composer) await(record arrow.RecordBatch, index []int32, number func(row int32) int32) {
	var fields []arrow.Field
	var arrays []arrow.Array
	for role, column := range c.layout.stamps {
		if column >= 0 {
			f := c.layout.schema.Field(column)
			fields, arrays = append(fields, f), append(arrays, c.stamp(Role(role), f.Type, int32(record.NumRows()), number))
		}
	}
	for i, f := range record.Schema().Fields() {
		if f.Name == "" || !slices.Contains(c.rules.Stamps[:], f.Name) {
			fields, arrays = append(fields, f), append(arrays, record.Column(i))
		}
	}
	batch := columns.AsStruct(array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, record.NumRows()))
	c.waiting, c.numbers[batch] = append(c.waiting, datafile.Rows{Batch: batch, Index: index}), number
	c.bytes += columns.Size(record) * int64(len(index)) / record.NumRows()
}

func (c *composer) stamp(role Role, t arrow.DataType, rows int32, number func(int32) int32) arrow.Array {
	b := array.NewBuilder(memory.DefaultAllocator, t)
	b.Reserve(int(rows))
	flags, _ := b.(*array.BooleanBuilder)
	times, _ := b.(*array.TimestampBuilder)
	for row := range rows {
		switch v := &c.versions[number(row)]; {
		case role == Deleted:
			flags.UnsafeAppend(v.deleted)
		case role == Current:
			flags.UnsafeAppend(!v.closed)
		case role == ValidTo && v.closed:
			times.UnsafeAppend(arrow.Timestamp(v.to))
		case (role == ValidFrom || role == DeletedAt && v.deleted) && v.from != unknownTime:
			times.UnsafeAppend(arrow.Timestamp(v.from))
		default:
			times.UnsafeAppendBoolToBitmap(false)
		}
	}
	return b.NewArray()
}

func (c *composer) flush(ctx context.Context) error {
	if len(c.waiting) == 0 {
		return nil
	}
	err := c.t.Data.Write(ctx, c.waiting, c.bytes/int64(datafile.Count(c.waiting)), c.placed)
	c.waiting, c.bytes = nil, 0
	clear(c.numbers)
	c.t.Progress()
	return err
}

// placed points the index at the rows that are their keys' latest.
func (c *composer) placed(described *contents.File, position int64, all []datafile.Rows) {
	f := c.freshFile(described)
	for _, rows := range all {
		number := c.numbers[rows.Batch]
		for _, row := range rows.Index {
			if v := &c.versions[number(row)]; !v.closed && !v.keyless {
				p := placeOf(f.id, position)
				if v.deleted {
					p |= flagged
				}
				c.index.Set(v.slot, uint64(p))
			}
			position++
		}
	}
	f.Rows = position
}

func (r *Replica) freshFile(described *contents.File) *file {
	r.next.mu.Lock()
	defer r.next.mu.Unlock()
	f := r.next.fresh[described.Path]
	if f == nil {
		if r.next.fresh == nil {
			r.next.fresh = map[string]*file{}
		}
		f = r.addFile(described)
		f.fresh, r.next.fresh[f.Path] = true, f
	}
	return f
}
