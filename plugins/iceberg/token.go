package iceberg

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/partition"
	"github.com/runnelhq/runnel/sdk"
)

const (
	tokenVersion = 1
	// entryFormat is the table format whose manifest entries a token holds,
	// whatever the table's own.
	entryFormat = 2
)

// token is what one writer staged for one checkpoint.
type token struct {
	Files []fileSet `json:"files"`
}

// fileSet is files that were written to one table under one schema and spec.
type fileSet struct {
	Table    tableName `json:"table"`
	UUID     uuid.UUID `json:"uuid"`
	SchemaID int       `json:"schema"`
	SpecID   int       `json:"spec"`
	// Data holds a manifest entry for each data file.
	Data [][]byte `json:"data"`
}

func (s fileSet) sameShape(o fileSet) bool {
	return s.UUID == o.UUID && s.SchemaID == o.SchemaID && s.SpecID == o.SpecID
}

// groupByTable merges the tokens of all writers, so that a table has one set for each schema and spec.
func groupByTable(staged []sdk.Token) (map[string][]fileSet, error) {
	tables := map[string][]fileSet{}
	for _, encoded := range staged {
		if len(encoded) == 0 {
			continue
		}
		var t token
		if _, err := sdk.DecodeState(encoded, tokenVersion, &t); err != nil {
			return nil, err
		}
		for _, set := range t.Files {
			name := set.Table.String()
			sets := tables[name]
			if i := slices.IndexFunc(sets, set.sameShape); i >= 0 {
				sets[i].Data = append(sets[i].Data, set.Data...)
			} else {
				tables[name] = append(sets, set)
			}
		}
	}
	return tables, nil
}

// decoded is a fileSet in the terms of its table.
type decoded struct {
	schema *iceberg.Schema
	spec   iceberg.PartitionSpec
	files  []iceberg.DataFile
}

func (s fileSet) decode(meta table.Metadata) (decoded, error) {
	spec := meta.PartitionSpecByID(s.SpecID)
	if s.UUID != meta.TableUUID() || spec == nil {
		return decoded{}, sdk.Fatalf("the table was replaced while rows were on their way to it: start over with --fresh to fill the new one")
	}
	// A schema that no snapshot uses may have been expired.
	d := decoded{schema: meta.CurrentSchema(), spec: partition.ForAvro(*spec)}
	for _, schema := range meta.Schemas() {
		if schema.ID == s.SchemaID {
			d.schema = schema
		}
	}
	for _, entry := range s.Data {
		file, err := codec.DecodeDataFile(entry, d.spec, d.schema, entryFormat)
		if err != nil {
			return d, fmt.Errorf("read a staged file's description: %w", err)
		}
		d.files = append(d.files, file)
	}
	return d, nil
}
