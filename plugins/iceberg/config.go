package iceberg

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/datafile"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/partition"
	"github.com/runnelhq/runnel/sdk"
)

type config struct {
	Table           string            `json:"table" jsonschema_description:"The target, as CATALOG.NAMESPACE.TABLE. It may hold {dataset} and {schema}."`
	SchemaEvolution string            `json:"schemaEvolution,omitempty" jsonschema:"default=add,enum=add,enum=none,enum=strict" jsonschema_description:"Whether a new column is added, ignored, or fails the flow."`
	TypeChange      string            `json:"typeChange,omitempty" jsonschema:"default=reject,enum=reject,enum=column,enum=fail" jsonschema_description:"Whether a value that does not fit its column is rejected, moved to a sibling column, or fails the flow."`
	PartitionBy     []string          `json:"partitionBy,omitempty" jsonschema_description:"A new table's partitions, such as day(at) or bucket(16, id)."`
	TableProperties map[string]any    `json:"tableProperties,omitempty" jsonschema_description:"Iceberg table properties."`
	UpsertKeys      []string          `json:"upsertKeys,omitempty" jsonschema_description:"Short for write mode upsert with these keys."`
	Write           writeConfig       `json:"write,omitempty" jsonschema_description:"How rows change the table."`
	Catalog         map[string]string `json:"catalog,omitempty" jsonschema_extras:"x-address=true" jsonschema_description:"The config of the table's catalog, which the hub fills in."`
}

// The values of schemaEvolution.
const (
	evolveAdd    = "add"
	evolveNone   = "none"
	evolveStrict = "strict"
)

var misfits = map[string]sdk.Misfit{"reject": sdk.MisfitReject, "column": sdk.MisfitColumn, "fail": sdk.MisfitFail}

// settings is a config that has been checked and parsed.
type settings struct {
	table       tableName
	evolution   string
	misfit      sdk.Misfit
	partitionBy []partition.Term
	properties  iceberg.Properties
	// keyed is nil in mode append.
	keyed *keyedMode
}

func (c config) parse() (*settings, error) {
	s := &settings{evolution: c.SchemaEvolution}
	var err error
	if s.table, err = parseTableName(c.Table); err != nil {
		return nil, sdk.FieldErrorf("table", "%w", err)
	}
	if !slices.Contains([]string{evolveAdd, evolveNone, evolveStrict}, s.evolution) {
		return nil, sdk.FieldErrorf("schemaEvolution", "must be add, none or strict")
	}
	var ok bool
	if s.misfit, ok = misfits[c.TypeChange]; !ok {
		return nil, sdk.FieldErrorf("typeChange", "must be reject, column or fail")
	}
	if s.evolution == evolveStrict {
		s.misfit = sdk.MisfitFail
	} else if s.evolution == evolveNone && s.misfit == sdk.MisfitColumn {
		return nil, sdk.FieldErrorf("typeChange", "column adds columns, which schemaEvolution none forbids: use reject or fail, or schemaEvolution add")
	}
	if s.partitionBy, err = partition.Parse(c.PartitionBy); err != nil {
		return nil, sdk.FieldErrorf("partitionBy", "%w", err)
	}
	if s.properties, err = parseProperties(c.TableProperties); err != nil {
		return nil, err
	}
	if s.keyed, err = c.parseMode(); err == nil && s.keyed != nil && s.properties[table.PropertyFormatVersion] == "1" {
		err = sdk.FieldErrorf("tableProperties/"+table.PropertyFormatVersion, "must be 2 in modes upsert and cdc, since format v1 cannot delete rows")
	}
	return s, err
}

func parseProperties(given map[string]any) (iceberg.Properties, error) {
	props := iceberg.Properties{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		field := []string{"tableProperties", key}
		switch value := given[key].(type) {
		case string:
			props[key] = value
		case json.Number:
			props[key] = value.String()
		case bool:
			props[key] = strconv.FormatBool(value)
		default:
			return nil, &sdk.FieldError{Path: field, Err: errors.New("must be text, a number, true or false")}
		}
		var err error
		switch {
		case key == table.PropertyFormatVersion:
			if props[key] != "1" && props[key] != "2" {
				err = errors.New("must be 1 or 2: writing format v3 is not built yet")
			}
		case key == table.WriteFormatDefaultKey && !strings.EqualFold(props[key], "parquet"):
			err = errors.New("must be parquet, the only format that is written")
		case strings.HasPrefix(key, "runnel.") || slices.Contains(table.ReservedProperties[:], key):
			err = errors.New("is reserved: remove it")
		default:
			_, err = datafile.ReadOptions(iceberg.Properties{key: props[key]})
		}
		if err != nil {
			return nil, &sdk.FieldError{Path: field, Err: err}
		}
	}
	return props, nil
}
