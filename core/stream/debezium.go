package stream

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/core/plan"
	"github.com/runnelhq/runnel/core/row"
	"github.com/runnelhq/runnel/core/sql/vector"
	"github.com/runnelhq/runnel/sdk"
)

const wholeRows = "have the database log whole rows (in PostgreSQL, REPLICA IDENTITY FULL)"

// envelopeFields returns an envelope's parts, followed by the metadata columns; and the columns of its rows.
func envelopeFields(columns []arrow.Field, scan *plan.Scan) (outside, inside []arrow.Field) {
	for _, name := range plan.EnvelopeParts(scan.WithSchema) {
		outside = append(outside, arrow.Field{Name: name, Type: arrow.BinaryTypes.String, Nullable: true})
	}
	for _, f := range columns {
		if slices.Contains(scan.Metadata, f.Name) {
			outside = append(outside, f)
		} else {
			inside = append(inside, f)
		}
	}
	return outside, inside
}

// change is an envelope, taken apart. An image is nil if it is missing, or is not needed.
type change struct {
	op            string
	before, after *image
	err           error
}

// open checks an envelope, and gives its rows to s.images.
func (s *Source) open(in batch, i int) change {
	part := func(at int) []byte {
		if in.columns[at].IsNull(i) {
			return nil
		}
		return []byte(in.columns[at].(*array.String).Value(i))
	}
	var e struct {
		Before, After json.RawMessage
		Op            string
	}
	var schema *connectSchema
	var err error
	if !s.scan.WithSchema {
		e.Before, e.After, e.Op = part(0), part(1), string(part(2))
	} else if json.Unmarshal(part(1), &e) != nil {
		return change{err: errors.New(`it has no change under "payload": if the converter's schemas.enable is off, remove 'debezium-json.schema-include'`)}
	} else if schema, err = s.images.schemaOf(part(0)); err != nil {
		return change{err: err}
	}
	c, keyed := change{op: e.Op}, s.scan.Keys != nil
	switch {
	case e.Op == "" && !s.scan.WithSchema:
		c.err = errors.New(`it has no "op": if that is under "payload", set 'debezium-json.schema-include' = 'true'`)
	case e.Op == "t":
		c.err = errors.New("a truncation cannot be applied: empty the target yourself, and add t to Debezium's skipped.operations")
	case e.Op != "c" && e.Op != "r" && e.Op != "u" && e.Op != "d":
		c.err = fmt.Errorf(`its "op" is %.20q, and must be c, r, u or d`, e.Op)
	case e.Op == "d" && isNull(e.Before):
		c.err = errors.New(`the delete has no "before": ` + wholeRows)
	case e.Op == "u" && isNull(e.Before) && !keyed:
		c.err = errors.New(`the update has no "before": declare the table's PRIMARY KEY, or ` + wholeRows)
	case e.Op != "d" && isNull(e.After):
		c.err = errors.New(`the change has no "after"`)
	default:
		if (e.Op == "u" || e.Op == "d") && !isNull(e.Before) {
			c.before = s.images.add(e.Before, schema.field("before"))
		}
		if e.Op != "d" {
			c.after = s.images.add(e.After, schema.field("after"))
		}
	}
	return c
}

// unwrap turns envelopes into changes. It takes and returns the record of each row, and the records that have failed.
func (s *Source) unwrap(in batch, records []int32, failed []operator.RowError) (out batch, _ []int32, _ []operator.RowError, err error) {
	changes := make([]change, in.rows)
	for i := range changes {
		changes[i] = s.open(in, i)
	}
	columns, err := s.images.decode(s.g.ctx)
	if err != nil {
		return out, nil, nil, err
	}
	var keys []row.Appender
	for i, f := range s.images.fields {
		if columns != nil && slices.Contains(s.scan.Keys, f.Name) {
			keys = append(keys, row.AppenderOf(columns[i]))
		}
	}
	rows, envelopes, absent := []int32{}, []int32{}, map[string][]int{}
	for i, c := range changes {
		add := func(kind sdk.RowKind, m *image) {
			// An old row is only a stand-in for the one that is kept by key.
			for at := 0; !retracts(kind) && at < len(m.unavailable); at++ {
				absent[m.unavailable[at]] = append(absent[m.unavailable[at]], len(rows))
			}
			out.kinds, rows, envelopes = append(out.kinds, kind), append(rows, m.row), append(envelopes, int32(i))
		}
		switch err := s.faultOf(c, columns); {
		case err != nil:
			record := i
			if records != nil {
				record = int(records[i])
			}
			failed = append(failed, operator.RowError{Row: record, Reason: sdk.ReasonSchemaMismatch, Err: err})
		case c.after == nil:
			add(sdk.Delete, c.before)
		case c.before == nil:
			add(sdk.Insert, c.after)
		case !bytes.Equal(row.AppendRow(nil, keys, int(c.before.row)), row.AppendRow(nil, keys, int(c.after.row))):
			// The two keys may belong to different tasks.
			add(sdk.Delete, c.before)
			add(sdk.Insert, c.after)
		default:
			add(sdk.UpdateBefore, c.before)
			add(sdk.UpdateAfter, c.after)
		}
	}
	out.rows = len(rows)
	for _, c := range s.node.Columns {
		if at := slices.IndexFunc(s.images.fields, func(f arrow.Field) bool { return f.Name == c.Name }); out.rows == 0 {
			out.columns = append(out.columns, complete(nil, c.Type, 0))
		} else if at >= 0 {
			out.columns = append(out.columns, vector.Take(columns[at], rows))
		} else {
			out.columns = append(out.columns, vector.Take(in.columns[s.Schema.FieldIndices(c.Name)[0]], envelopes))
		}
		var cells vector.Bits
		if absent[c.Name] != nil {
			cells = vector.NoRows(out.rows)
		}
		for _, at := range absent[c.Name] {
			cells.Set(at)
		}
		out.absent = append(out.absent, cells)
	}
	if records != nil {
		envelopes = vector.Pick(records, envelopes)
	}
	return out, envelopes, failed, nil
}

// faultOf says why a change cannot be passed on, once its images are decoded into columns.
func (s *Source) faultOf(c change, columns []arrow.Array) error {
	for _, m := range []*image{c.after, c.before} {
		if m == nil {
			continue
		} else if m.err != nil {
			return m.err
		} else if len(m.unavailable) > 0 && s.scan.Keys == nil {
			return fmt.Errorf("column %q is %s: declare the table's PRIMARY KEY, or %s", m.unavailable[0], unavailable, wholeRows)
		}
		for i, f := range s.images.fields {
			if slices.Contains(s.scan.Keys, f.Name) && columns[i].IsNull(int(m.row)) {
				return fmt.Errorf("the key column %q has no value: declare the database's own key, or %s", f.Name, wholeRows)
			}
		}
	}
	return c.err
}

// keyedEnvelopes keeps each key's row, since an envelope may lack the old one, have only its key, or lack large values.
type keyedEnvelopes struct {
	*normalize
	// given is the old row of the update whose new one comes next. It may be empty, and is never nil.
	given []byte
}

func newKeyedEnvelopes(d *driver) *keyedEnvelopes {
	o := &keyedEnvelopes{normalize: newNormalize(d), given: []byte{}}
	// An operator may have counted a key that has expired since, and an envelope has the row that it counted.
	o.standsIn = o.standsIn || d.g.TTL > 0
	return o
}

func (o *keyedEnvelopes) process(r *record, input int) {
	_, old := o.stored()
	switch r.kind {
	case sdk.UpdateBefore:
		o.given = append(o.given[:0], r.value...)
		return
	case sdk.Delete:
		o.removeBy(r)
		return
	}
	if at := o.firstAbsent(r.value); at >= 0 && old == nil {
		o.refuse(r, input, at)
		return
	}
	o.state = row.AppendInt(o.state[:0], o.Next())
	head := len(o.state)
	if o.state = o.filled(o.state, r.value, old); old == nil && o.standsIn && r.kind == sdk.UpdateAfter {
		old = o.given
	}
	if old == nil {
		o.emit(sdk.Insert, o.state[head:])
	} else {
		o.emit(sdk.UpdateBefore, old)
		o.emit(sdk.UpdateAfter, o.state[head:])
	}
	o.Put(valueTag, o.state)
}

// refuse is for a row that lacks a value, and whose key has had none.
func (o *keyedEnvelopes) refuse(r *record, input, column int) {
	cause := fmt.Errorf("column %q is %s, and the flow has no earlier row of that key: %s, or add Debezium's ReselectColumnsPostProcessor",
		o.n.Carried[0][column].Name, unavailable, wholeRows)
	if source := o.g.sources[o.n.Inputs[0].Op.(*plan.Scan).Source]; source.Strict {
		must(source.Lost(sdk.Reject{Source: "node " + o.n.Owner, Error: cause.Error()}))
	}
	o.reject(r, input, sdk.ReasonSchemaMismatch, cause)
}

// envelope writes an update as a delete and a create, as Flink does.
func envelope(n *plan.Node, b batch) batch {
	old, ops := vector.NoRows(b.rows), slices.Repeat([]string{"c"}, b.rows)
	for i, kind := range b.kinds {
		if retracts(kind) {
			old.Set(i)
			ops[i] = "d"
		}
	}
	all, row := vector.AllRows(b.rows), n.Columns[0].Type
	op, _ := vector.New(arrow.BinaryTypes.String, ops, all).Array() // a byte a row
	b.columns, b.kinds = []arrow.Array{vector.Nest(row, b.rows, old, nil, b.columns...), vector.Nest(row, b.rows, all.AndNot(old), nil, b.columns...), op}, nil
	return b
}

func retracts(kind sdk.RowKind) bool { return kind == sdk.Delete || kind == sdk.UpdateBefore }
