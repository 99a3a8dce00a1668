package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// A sinkRow holds values as a JSON decoder that keeps numbers whole would give them.
type sinkRow = map[string]any

// sinkRows are a target's rows by id.
type sinkRows map[int64]sinkRow

type sinkChange struct {
	kind sdk.RowKind
	id   int64
	row  sinkRow
	// absent names a column for which the source has no value.
	absent string
}

type sinkBatch struct {
	// schema has the batch's columns, and wanted all of the flow's so far.
	schema, wanted *arrow.Schema
	event          sdk.Event
	changes        []sinkChange

	encoded host.Rows
	target  *arrow.Schema
}

var errSinkLacksColumn = errors.New("the schema that Evolve returned lacks a column")

func (f *sinkFlow) batch(changes ...sinkChange) *sinkBatch {
	return &sinkBatch{schema: f.schema, wanted: f.schema, changes: changes}
}

func (f *sinkFlow) event(e sdk.Event) *sinkBatch {
	b := f.batch()
	b.event = e
	return b
}

// change gives a row a text that it has not had before.
func (f *sinkFlow) change(kind sdk.RowKind, id int64) sinkChange {
	return sinkChange{kind: kind, id: id, row: sinkRow{
		"id": json.Number(strconv.FormatInt(id, 10)), "key": fmt.Sprint("k", id%4), "text": fmt.Sprintf("t%x", f.t.random.Uint64()),
	}}
}

func (f *sinkFlow) insert() sinkChange {
	f.lastID++
	return f.change(sdk.Insert, f.lastID)
}

func (f *sinkFlow) replace(id int64) sinkChange {
	if f.accepts(sdk.UpdateAfter) {
		return f.change(sdk.UpdateAfter, id)
	}
	return f.change(sdk.Insert, id)
}

func (f *sinkFlow) accepts(kind sdk.RowKind) bool { return slices.Contains(f.plan.RowKinds, kind) }

// rows makes a batch of new rows. A keyed target would hide a checkpoint that is applied
// again, so there each batch also replaces the first row, which a late repeat would undo.
func (f *sinkFlow) rows(n int) *sinkBatch {
	b := f.batch()
	for range n {
		b.changes = append(b.changes, f.insert())
	}
	if f.plan.Keyed != nil && f.want[1] != nil {
		b.changes = append(b.changes, f.replace(1))
	}
	return b
}

// apply does to the wanted rows what a batch must do to the target.
func (f *sinkFlow) apply(b *sinkBatch) {
	deletes := f.plan.Keyed != nil && !f.plan.Keyed.IgnoresDeletes
	switch {
	case b.event == sdk.ReloadBegin:
		clear(f.reloaded)
	case b.event == sdk.Truncate && deletes:
		clear(f.want)
	case b.event == sdk.ReloadEnd && deletes:
		maps.DeleteFunc(f.want, func(id int64, _ sinkRow) bool { return !f.reloaded[id] })
	}
	for i, c := range b.changes {
		if c.kind == sdk.UpdateBefore {
			continue
		}
		from := c.id
		if i > 0 && b.changes[i-1].kind == sdk.UpdateBefore {
			from = b.changes[i-1].id
		}
		row := sinkRow{}
		for _, field := range b.schema.Fields() {
			if row[field.Name] = c.row[field.Name]; field.Name == c.absent {
				row[field.Name] = f.want[from][field.Name]
			}
		}
		if deletes {
			delete(f.want, from)
		}
		if c.kind != sdk.Delete {
			f.want[c.id], f.reloaded[c.id] = row, true
		}
	}
}

// encode builds the batch's record as a source would: with the target's types, if there is one.
func (b *sinkBatch) encode(d sdk.Dataset, target *arrow.Schema) (err error) {
	fields := b.schema.Fields()
	for i, field := range fields {
		if target == nil {
			break
		}
		found, ok := target.FieldsByName(field.Name)
		if !ok {
			return fmt.Errorf("%w: %s", errSinkLacksColumn, field.Name)
		}
		fields[i] = found[0]
	}
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
	out := sdk.Batch{Dataset: d, Event: b.event, Absent: map[string][]byte{}}
	for at, c := range b.changes {
		for i, field := range fields {
			value := c.row[field.Name]
			if field.Name == c.absent {
				if value = nil; out.Absent[c.absent] == nil {
					out.Absent[c.absent] = make([]byte, (len(b.changes)+7)/8)
				}
				bitutil.SetBit(out.Absent[c.absent], at)
			}
			if err := sinkAppend(builder.Field(i), value); err != nil {
				return fmt.Errorf("the target's column %s, of type %s, cannot hold %s: %w", field.Name, field.Type, sinkShow(value), err)
			}
		}
		out.Kinds = append(out.Kinds, c.kind)
	}
	if !slices.ContainsFunc(out.Kinds, func(k sdk.RowKind) bool { return k != sdk.Insert }) {
		out.Kinds = nil
	}
	out.Record, b.target = builder.NewRecordBatch(), target
	b.encoded, err = host.EncodeRows(out)
	return err
}
