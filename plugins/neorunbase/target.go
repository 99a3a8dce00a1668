package neorunbase

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/internal/suggest"
	"github.com/runnelhq/runnel/plugins/neorunbase/internal/server"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

func (s *sink) Target(ctx context.Context, d sdk.Dataset) (sdk.Target, error) {
	return s.Evolve(ctx, d, arrow.NewSchema(nil, nil))
}

// Evolve alters no table. It gives the hub the columns' types, so that a value is
// converted exactly or rejected, where the server would round it or drop its time zone.
func (s *sink) Evolve(ctx context.Context, d sdk.Dataset, wanted *arrow.Schema) (target sdk.Target, err error) {
	if s.bulk != nil {
		return sdk.Target{Schema: s.bulk.take(d, wanted)}, nil
	}
	table, _, err := s.destination(d)
	if err != nil {
		return target, err
	}
	session, err := s.wire.Connect(ctx)
	if err != nil {
		return target, err
	}
	defer session.Close()
	columns, err := session.Columns(ctx, table)
	if err != nil {
		return target, err
	}
	fields, names := make([]arrow.Field, len(columns)), make([]string, len(columns))
	for i, c := range columns {
		t, err := format.ParseType(c.Type)
		if err != nil {
			return target, err
		}
		fields[i], names[i] = arrow.Field{Name: c.Name, Type: t, Nullable: true}, c.Name
	}
	for _, f := range wanted.Fields() {
		if at := slices.Index(names, f.Name); at < 0 {
			return target, missingColumn(table, f.Name, names)
		} else if columns[at].Printed {
			fields[at].Type = f.Type // any value can be written as JSON
		}
	}
	target.Schema = arrow.NewSchema(fields, nil)
	target.Marker, err = s.marker.Read(ctx, session)
	return target, err
}

// take returns all the columns that the flow has had for a dataset, or nil. The route's own are not known.
func (k *bulk) take(d sdk.Dataset, wanted *arrow.Schema) *arrow.Schema {
	fields := k.columns[d]
	for _, f := range wanted.Fields() {
		f = arrow.Field{Name: f.Name, Type: f.Type, Nullable: true}
		if at := slices.IndexFunc(fields, named(f.Name)); at >= 0 {
			fields[at] = f
		} else {
			fields = append(fields, f)
		}
	}
	if k.columns[d] = fields; fields == nil {
		return nil
	}
	return arrow.NewSchema(fields, nil)
}

func named(name string) func(arrow.Field) bool {
	return func(f arrow.Field) bool { return f.Name == name }
}

func missingColumn(table server.Name, name string, names []string) error {
	hint := ""
	if nearest := suggest.Nearest(name, names); nearest != "" {
		hint = fmt.Sprintf(" (did you mean %q?)", nearest)
	}
	return sdk.Fatalf("the table %s has no column %q%s: add it there, or rename it or leave it out with a SELECT operation", table, name, hint)
}
