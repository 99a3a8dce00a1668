package iceberg

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/catalog"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/partition"
	"github.com/runnelhq/runnel/sdk"
)

// newTableProperties apply where tableProperties says nothing else.
var newTableProperties = iceberg.Properties{
	table.PropertyFormatVersion:               "2",
	table.ParquetCompressionKey:               "zstd",
	table.MetadataDeleteAfterCommitEnabledKey: "true",
	table.MetadataPreviousVersionsMaxKey:      "20",
}

// Target returns the dataset's table as it is.
func (s *sink) Target(ctx context.Context, d sdk.Dataset) (sdk.Target, error) {
	settings, name, err := s.resolve(d)
	if err != nil {
		return sdk.Target{}, err
	}
	t, err := s.load(ctx, name)
	if errors.Is(err, catalog.ErrNoTable) {
		return sdk.Target{Misfit: settings.misfit}, nil
	} else if err != nil {
		return sdk.Target{}, err
	}
	return s.describe(settings, t.Metadata())
}

func (s *sink) describe(settings *settings, meta table.Metadata) (target sdk.Target, err error) {
	target.Misfit = settings.misfit
	if target.Schema, err = columnsOf(meta).Arrow(); err != nil {
		return target, sdk.Fatalf("read the table's schema: %w", err)
	}
	target.Marker, err = readMarker(meta, s.env.Task.MarkerKey())
	return target, err
}

// Evolve creates the dataset's table, or widens it as schemaEvolution allows.
func (s *sink) Evolve(ctx context.Context, d sdk.Dataset, proposed *arrow.Schema) (sdk.Target, error) {
	settings, name, err := s.resolve(d)
	if err != nil {
		return sdk.Target{}, err
	}
	cat, err := s.catalogOf(name)
	if err != nil {
		return sdk.Target{}, err
	}
	var meta table.Metadata
	err = retry(ctx, func() error {
		t, err := cat.LoadTable(ctx, name.id())
		if errors.Is(err, catalog.ErrNoTable) {
			meta, err = s.create(ctx, cat, settings, name, proposed)
		} else if err == nil {
			meta, err = s.widen(ctx, cat, settings, name, t.Metadata(), proposed)
		}
		return err
	})
	if _, wrongSetting := errors.AsType[*sdk.FieldError](err); wrongSetting {
		return sdk.Target{}, err
	} else if err != nil {
		return sdk.Target{}, fmt.Errorf("table %s: %w", name, err)
	}
	if meta == nil {
		return sdk.Target{Schema: arrow.NewSchema(nil, nil), Misfit: settings.misfit}, nil
	}
	return s.describe(settings, meta)
}

// create returns nil while no field has had a value.
func (s *sink) create(ctx context.Context, cat catalog.Catalog, settings *settings, name tableName, proposed *arrow.Schema) (table.Metadata, error) {
	if sdk.Typed(proposed).NumFields() == 0 {
		return nil, nil
	}
	cols, err := columns.New(partition.WithTimestamps(proposed, settings.partitionBy))
	if err != nil {
		return nil, err
	}
	definition := catalog.Definition{Schema: cols.Schema, Properties: maps.Clone(newTableProperties)}
	maps.Copy(definition.Properties, settings.properties)
	maps.Copy(definition.Properties, cols.Properties)
	if definition.Spec, err = partition.NewSpec(cols, settings.partitionBy); err != nil {
		return nil, sdk.FieldErrorf("partitionBy", "table %s: %w", name, err)
	}
	t, err := cat.Create(ctx, name.id(), definition)
	if err != nil {
		return nil, err
	}
	s.env.Log.Info("created table", "table", name.String())
	return t.Metadata(), nil
}

// widen assigns the new field ids itself, and has the catalog assert that no one else has meanwhile.
func (s *sink) widen(ctx context.Context, cat catalog.Catalog, settings *settings, name tableName, meta table.Metadata, proposed *arrow.Schema) (table.Metadata, error) {
	if err := errors.Join(writable(meta), settings.agree(name, meta)); err != nil || settings.evolution == evolveNone {
		return meta, err
	}
	merge := columns.Merge{Table: columnsOf(meta), LastID: meta.LastColumnID(), Strict: settings.evolution == evolveStrict}
	for _, spec := range meta.PartitionSpecs() {
		for _, field := range spec.Fields() {
			merge.PartitionNames = append(merge.PartitionNames, field.Name)
		}
	}
	merged, err := merge.With(proposed)
	if err != nil || merge.Strict {
		return meta, err
	}
	current := merge.Table.Schema
	var updates []table.Update
	if merged.Changed {
		id := 0
		for _, schema := range meta.Schemas() {
			id = max(id, schema.ID+1)
		}
		const lastAdded = -1
		schema := iceberg.NewSchemaWithIdentifiers(id, current.IdentifierFieldIDs, merged.Fields...)
		updates = append(updates, table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(lastAdded))
	}
	set := merged.Renames
	for key, value := range settings.properties {
		if have, ok := merge.Table.Properties[key]; key != table.PropertyFormatVersion && (!ok || have != value) {
			set[key] = value
		}
	}
	if len(set) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(set))
	}
	if len(updates) == 0 {
		return meta, nil
	}
	meta, _, err = cat.CommitTable(ctx, name.id(), []table.Requirement{
		table.AssertTableUUID(meta.TableUUID()),
		table.AssertCurrentSchemaID(current.ID),
		table.AssertLastAssignedFieldID(meta.LastColumnID()),
	}, updates)
	if err == nil && merged.Changed {
		s.env.Log.Info("changed the table's schema", "table", name.String(), "columns", len(merged.Fields))
	}
	return meta, err
}

// agree checks the settings that an existing table overrules.
func (s *settings) agree(name tableName, meta table.Metadata) error {
	if err := partition.Agrees(columnsOf(meta), meta.PartitionSpec(), s.partitionBy); err != nil {
		return sdk.FieldErrorf("partitionBy", "differs from table %s: %w", name, err)
	}
	return nil
}

func writable(meta table.Metadata) error {
	if meta.Version() > 2 {
		return sdk.Fatalf("the table has format v%d, and writing it is not built yet: use a table of format v2", meta.Version())
	}
	return nil
}
