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
// A column of a type that flows lack, and any in mode rest, takes what the flow offers.
func (s *sink) Evolve(ctx context.Context, d sdk.Dataset, wanted *arrow.Schema) (target sdk.Target, err error) {
	var fields []arrow.Field
	open := wanted.Fields()
	if s.wire != nil {
		if fields, open, target.Marker, err = s.match(ctx, d, wanted); err != nil {
			return target, err
		}
	}
	offered := s.offered[d]
	for _, f := range open {
		f = arrow.Field{Name: f.Name, Type: f.Type, Nullable: true}
		if at := slices.IndexFunc(offered, named(f.Name)); at >= 0 {
			offered[at] = f
		} else {
			offered = append(offered, f)
		}
	}
	s.offered[d] = offered
	for _, f := range offered {
		if !slices.ContainsFunc(fields, named(f.Name)) {
			fields = append(fields, f)
		}
	}
	if len(fields) > 0 {
		target.Schema = arrow.NewSchema(fields, nil)
	}
	return target, nil
}

func named(name string) func(arrow.Field) bool {
	return func(f arrow.Field) bool { return f.Name == name }
}

// match returns the table's columns that have a flow's type, and the wanted fields for its others.
func (s *sink) match(ctx context.Context, d sdk.Dataset, wanted *arrow.Schema) (typed, open []arrow.Field, m sdk.Marker, err error) {
	table, _, err := s.destination(d)
	if err != nil {
		return nil, nil, m, err
	}
	session, err := s.wire.Connect(ctx)
	if err != nil {
		return nil, nil, m, err
	}
	defer session.Close()
	columns, err := session.Columns(ctx, table)
	if err != nil {
		return nil, nil, m, err
	}
	var names []string
	for _, c := range columns {
		if names = append(names, c.Name); c.Printed {
			continue
		}
		t, err := format.ParseType(c.Type)
		if err != nil {
			return nil, nil, m, err
		}
		typed = append(typed, arrow.Field{Name: c.Name, Type: t, Nullable: true})
	}
	for _, f := range wanted.Fields() {
		if at := slices.Index(names, f.Name); at < 0 {
			return nil, nil, m, missingColumn(table, f.Name, names)
		} else if columns[at].Printed {
			open = append(open, f)
		}
	}
	m, err = s.marker.Read(ctx, session)
	return typed, open, m, err
}

func missingColumn(table server.Name, name string, names []string) error {
	hint := ""
	if nearest := suggest.Nearest(name, names); nearest != "" {
		hint = fmt.Sprintf(" (did you mean %q?)", nearest)
	}
	return sdk.Fatalf("the table %s has no column %q%s: add it there, or rename it or leave it out with a SELECT operation", table, name, hint)
}
