package iceberg

import (
	"encoding/json"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/replica"
	"github.com/runnelhq/runnel/sdk"
)

// keyProperty records a table's key, in its order, also where Iceberg's
// identifier fields cannot.
const (
	keyProperty = "runnel.key"
	keyVersion  = 1
)

type savedKey struct {
	Version int      `json:"version"`
	Columns []string `json:"columns"`
	History bool     `json:"history,omitempty"`
}

// checkHistory refuses to take a history for anything else, which would erase its
// versions, and to take other rows for a history.
func (s *settings) checkHistory(name tableName, meta table.Metadata) error {
	var saved savedKey
	_ = json.Unmarshal([]byte(meta.Properties()[keyProperty]), &saved) // another engine's table has none
	switch wanted := s.keyed != nil && s.keyed.rules.History(); {
	case meta.CurrentSnapshot() == nil:
	case saved.History && !wanted:
		return sdk.FieldErrorf("write/mode", "table %s holds a history, which this flow would damage: set write.scd to {type: 2}, or use a new table", name)
	case wanted:
		if _, ok := columnsOf(meta).Find([]string{s.keyed.rules.Stamps[replica.Current]}); !ok {
			return sdk.FieldErrorf("write/scd", "table %s has rows, and no column %q to say which are current: use a new table for the history",
				name, s.keyed.rules.Stamps[replica.Current])
		}
	}
	return nil
}

// keyOf falls back on the identifier fields, which other engines set too.
func keyOf(cols columns.Table) (keys []string) {
	var saved savedKey
	if json.Unmarshal([]byte(cols.Properties[keyProperty]), &saved) == nil && saved.Version == keyVersion {
		return saved.Columns
	}
	for _, id := range cols.Schema.IdentifierFieldIDs {
		if path := cols.Path(id); len(path) == 1 {
			keys = append(keys, path[0])
		} else {
			return nil
		}
	}
	return keys
}

// checkProposal refuses rows that the mode cannot apply.
func (m *keyedMode) checkProposal(d sdk.Dataset, proposed *arrow.Schema) error {
	for role, name := range m.rules.Stamps {
		if name != "" && proposed.HasField(name) {
			return sdk.FieldErrorf(stampSettings[role], "%s has a column %q of its own, and the sink would overwrite it: name another column here", d, name)
		}
	}
	return nil
}

// withStamps adds the columns that the sink fills.
func (m *keyedMode) withStamps(proposed *arrow.Schema) *arrow.Schema {
	fields := proposed.Fields()
	for role, name := range m.rules.Stamps {
		if name != "" {
			fields = append(fields, arrow.Field{Name: name, Type: replica.Role(role).Type(), Nullable: true})
		}
	}
	return arrow.NewSchema(fields, nil)
}

// record returns the schema and the properties that say what a table's key is.
//
// Identifier fields must be required, and only a new table's columns can be made
// so. A history has none, since its keys recur.
func (m *keyedMode) record(cols columns.Table, keys []string, isNew bool) (*iceberg.Schema, iceberg.Properties, error) {
	if err := m.checkStamps(cols); err != nil {
		return nil, nil, err
	}
	fields := cols.Schema.Fields()
	var ids []int
	identifies := !m.rules.History()
	for _, name := range keys {
		f, ok := cols.Find([]string{name})
		if !ok {
			return nil, nil, sdk.FieldErrorf("write/keys", "the table has no column %q: add it, or use schemaEvolution add", name)
		}
		inexact := f.Type == iceberg.PrimitiveTypes.Float32 || f.Type == iceberg.PrimitiveTypes.Float64
		if inexact && m.rules.Equality {
			return nil, nil, sdk.FieldErrorf("write/deleteFiles", "the key column %q is a %s, which Iceberg's equality deletes do not allow: use position", name, f.Type)
		}
		ids, identifies = append(ids, f.ID), identifies && !inexact && (isNew || f.Required)
	}
	for i, f := range fields {
		if isKey := slices.Contains(ids, f.ID); isKey && isNew && identifies {
			fields[i].Required = true
		} else if !isKey && slices.Contains(cols.Schema.IdentifierFieldIDs, f.ID) {
			fields[i].Required = false // the source may go on without it
		}
	}
	if !identifies {
		ids = nil
	}
	saved, err := json.Marshal(savedKey{keyVersion, keys, m.rules.History()})
	return iceberg.NewSchemaWithIdentifiers(cols.Schema.ID, ids, fields...), iceberg.Properties{keyProperty: string(saved)}, err
}

func (m *keyedMode) checkStamps(cols columns.Table) error {
	schema, err := cols.Arrow()
	if err != nil {
		return err
	}
	for i, name := range m.rules.Stamps {
		role := replica.Role(i)
		if found, ok := schema.FieldsByName(name); name != "" && (!ok || !role.Fits(found[0].Type)) {
			wanted, _ := table.ArrowTypeToIceberg(role.Type(), false)
			return sdk.FieldErrorf(stampSettings[role], "the table has no column %q of type %s: add it, or name another and use schemaEvolution add", name, wanted)
		}
	}
	return nil
}

func sameIdentifiers(a, b *iceberg.Schema) bool {
	return slices.Equal(slices.Sorted(slices.Values(a.IdentifierFieldIDs)), slices.Sorted(slices.Values(b.IdentifierFieldIDs)))
}
