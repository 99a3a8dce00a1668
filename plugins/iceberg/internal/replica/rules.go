package replica

import (
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
	"github.com/runnelhq/runnel/sdk"
)

// What a delete does.
const (
	Hard   = "hard"
	Soft   = "soft"
	Ignore = "ignore"
)

// Role is what a column that the sink fills says of a row.
type Role uint8

// The roles. Soft deletes have the first two, and a history the others.
const (
	Deleted Role = iota
	DeletedAt
	ValidFrom
	ValidTo
	Current
	roles
)

// Type is the type of a new column in this role.
func (r Role) Type() arrow.DataType {
	if r == Deleted || r == Current {
		return arrow.FixedWidthTypes.Boolean
	}
	return arrow.FixedWidthTypes.Timestamp_us
}

// Fits reports whether a column of type t can have this role.
func (r Role) Fits(t arrow.DataType) bool {
	stamp, ok := t.(*arrow.TimestampType)
	return t.ID() == r.Type().ID() && (!ok || stamp.Unit == arrow.Microsecond)
}

// Rules says how changes are applied.
type Rules struct {
	Delete string
	// Equality asks for equality deletes of committed rows.
	Equality bool
	// Stamps names the column of each role, or is empty there.
	Stamps [roles]string
}

// History reports whether earlier versions are kept.
func (r Rules) History() bool { return r.Stamps[Current] != "" }

// KeepsDeleted reports whether a deleted row is written again.
func (r Rules) KeepsDeleted() bool { return r.Delete == Soft || r.History() }

// Live reports whether a row that has the rules' flags is neither deleted nor replaced.
func (r Rules) Live(rows arrow.RecordBatch) func(row int) bool {
	deleted, current := r.flag(rows, Deleted), r.flag(rows, Current)
	return func(row int) bool { return !is(deleted, row, true) && !is(current, row, false) }
}

func (r Rules) flag(rows arrow.RecordBatch, role Role) *array.Boolean {
	if r.Stamps[role] == "" {
		return nil
	}
	flags, _ := columnOf(rows, r.Stamps[role]).(*array.Boolean)
	return flags
}

// is takes a null, as in rows from before the column, for neither value.
func is(flags *array.Boolean, row int, value bool) bool {
	return flags != nil && flags.IsValid(row) && flags.Value(row) == value
}

// Identity names, by field id, the columns that tell a key's latest row.
type Identity struct {
	KeyIDs []int `json:"key,omitempty"`
	// CurrentID is 0 without a history.
	CurrentID int `json:"current,omitempty"`
}

// fieldsOf returns the key's fields, and then the flag of the current version.
func (i Identity) fieldsOf(schema *iceberg.Schema) (fields []iceberg.NestedField, err error) {
	for _, id := range append(slices.Clip(i.KeyIDs), i.CurrentID) {
		if f, ok := schema.FindFieldByID(id); ok {
			fields = append(fields, f)
		} else if id != 0 {
			return nil, sdk.Fatalf("a column that identifies the table's rows was dropped while rows were on their way to it: start over with --fresh")
		}
	}
	return fields, nil
}

// layout says where the key and the stamps are among the table's columns.
type layout struct {
	Identity
	fields []iceberg.NestedField
	schema *arrow.Schema
	keys   []string
	// stamps has the column of each role, or -1.
	stamps [roles]int
	// indexed are the key's fields, and then the flags.
	indexed []iceberg.NestedField
}

func newLayout(table columns.Table, rules Rules, keys []string) (_ *layout, err error) {
	if len(keys) == 0 {
		return nil, sdk.FieldErrorf("write/keys", "the rows came without a key: name the columns that identify a row")
	}
	l := &layout{fields: table.Schema.Fields(), keys: keys}
	if l.schema, err = table.Arrow(); err != nil {
		return nil, err
	}
	for _, name := range keys {
		f, ok := table.Find([]string{name})
		if !ok {
			return nil, errGone(name)
		}
		l.KeyIDs, l.indexed = append(l.KeyIDs, f.ID), append(l.indexed, f)
	}
	for role := range roles {
		name := rules.Stamps[role]
		if l.stamps[role] = -1; name == "" {
			continue
		}
		at := l.schema.FieldIndices(name)
		if len(at) == 0 || !role.Fits(l.schema.Field(at[0]).Type) {
			return nil, errGone(name)
		}
		l.stamps[role] = at[0]
		if role == Deleted || role == Current {
			l.indexed = append(l.indexed, l.fields[at[0]])
		}
		if role == Current {
			l.CurrentID = l.fields[at[0]].ID
		}
	}
	return l, nil
}

func (l *layout) isStamp(column int) bool { return slices.Contains(l.stamps[:], column) }

// timeOr returns a time in epoch microseconds, or the present for 0.
func timeOr(at int64) int64 {
	if at == 0 {
		return time.Now().UnixMicro()
	}
	return at
}
