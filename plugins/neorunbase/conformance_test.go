package neorunbase

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/jackc/pgx/v5"

	"github.com/runnelhq/runnel/conformance"
)

func TestConformance(t *testing.T) {
	binary := conformance.Build(t, "github.com/runnelhq/runnel/cmd/runnel-plugin-neorunbase")
	for _, mode := range []string{"jdbc", "rest"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			b := newBed(t)
			conn, err := pgx.Connect(t.Context(), b.direct)
			must(t, err)
			defer conn.Close(t.Context())
			db, in := tables{conn}, b.jdbc
			sink := &conformance.Sink{Read: db.read, Setup: func(ctx context.Context, d conformance.Dataset) (conformance.Settings, error) {
				// The sink alters no table, so the columns that the suite adds are there.
				return b.jdbc(settings{"tableName": d.Name}), db.create(ctx, d, "added text, amount bigint")
			}}
			if mode == "rest" {
				in = b.mock.settings
				sink = &conformance.Sink{
					Ordered: true,
					Setup: func(_ context.Context, d conformance.Dataset) (conformance.Settings, error) {
						return in(settings{"tableName": d.Name}), nil
					},
					Read: func(_ context.Context, d conformance.Dataset) ([]json.RawMessage, error) {
						return b.mock.rows(d.Name), nil
					},
				}
			}
			report := conformance.Test(t, conformance.Suite{Binary: binary, Sink: sink, Source: &conformance.Source{
				Seed: db.seed,
				Setup: func(ctx context.Context, d conformance.Dataset) (conformance.Settings, error) {
					return in(settings{"pollQuery": "select * from " + d.Name, "cursorColumn": "tick", "pollIntervalMs": 50}), db.create(ctx, d, tick)
				},
			}})
			for _, name := range report.With(conformance.NotChecked) {
				if !strings.HasSuffix(name, "/previous-version") {
					t.Errorf("%s was not checked", name)
				}
			}
		})
	}
}

// tick is a cursor whose ties span the suite's seedings. Its index has the id too, so
// that a tie comes in the order in which it was written.
const tick = "tick bigint GENERATED ALWAYS AS (id / 7) STORED, UNIQUE (tick, id)"

type tables struct{ conn *pgx.Conn }

func (db tables) create(ctx context.Context, d conformance.Dataset, more string) error {
	var columns []string
	for _, f := range d.Schema.Fields() {
		columns = append(columns, f.Name+" "+map[string]string{
			"bool": "boolean", "int32": "integer", "int64": "bigint", "float32": "real", "float64": "float8", "utf8": "text",
			"binary": "bytea", "date32": "date", "time64[us]": "time", "decimal(38, 10)": "numeric(38,10)",
			"timestamp[us]": "timestamp", "timestamp[us, tz=UTC]": "timestamptz",
		}[f.Type.String()])
	}
	_, err := db.conn.Exec(ctx, fmt.Sprintf("CREATE UNLOGGED TABLE %[1]s (%s, %s); ALTER TABLE %[1]s ALTER text SET STORAGE EXTERNAL",
		d.Name, strings.Join(columns, ", "), more))
	return err
}

func (db tables) seed(ctx context.Context, d conformance.Dataset, records []json.RawMessage) error {
	list := []byte{'['}
	for _, record := range records {
		list = append(append(list, record...), ',')
	}
	list[len(list)-1] = ']'
	fields := d.Schema.Fields()
	if bytes.Contains(list, []byte(`"late":`)) {
		if _, err := db.conn.Exec(ctx, "ALTER TABLE "+d.Name+" ADD IF NOT EXISTS late text"); err != nil {
			return err
		}
		fields = append(fields, arrow.Field{Name: "late", Type: arrow.BinaryTypes.String})
	}
	var names, values []string
	for _, f := range fields {
		value := f.Name
		if f.Type.ID() == arrow.BINARY {
			value = "decode(convert_from(" + value + ", 'UTF8'), 'base64')"
		}
		names, values = append(names, f.Name), append(values, value)
	}
	_, err := db.conn.Exec(ctx, fmt.Sprintf("INSERT INTO %[1]s (%s) SELECT %s FROM json_populate_recordset(NULL::%[1]s, $1)",
		d.Name, strings.Join(names, ", "), strings.Join(values, ", ")), list)
	return err
}

func (db tables) read(ctx context.Context, d conformance.Dataset) ([]json.RawMessage, error) {
	rows, _ := db.conn.Query(ctx, "SELECT row_to_json(t) FROM "+d.Name+" t") // CollectRows has the error
	return pgx.CollectRows(rows, pgx.RowTo[json.RawMessage])
}
