package postgres_test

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
	"github.com/runnelhq/runnel/test/testbed"
)

// No Discard is needed: a slot gives up at once what it was told to.
func TestConformance(t *testing.T) {
	url := testbed.StartPostgres(t).URL("postgres")
	conn, err := pgx.Connect(t.Context(), url+"&client_encoding=UTF8")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	report := conformance.Test(t, conformance.Suite{
		Binary: conformance.Build(t, "github.com/runnelhq/runnel/cmd/runnel-plugin-postgres"),
		Source: &conformance.Source{
			Setup: func(ctx context.Context, d conformance.Dataset) (conformance.Settings, error) {
				var columns []string
				for _, f := range d.Schema.Fields() {
					columns = append(columns, f.Name+" "+sqlType(f.Type))
				}
				_, err := conn.Exec(ctx, fmt.Sprintf("CREATE TABLE %[1]s (%[2]s, PRIMARY KEY (id)); ALTER TABLE %[1]s REPLICA IDENTITY FULL",
					d.Name, strings.Join(columns, ", ")))
				return conformance.Settings{"url": url, "table": "public." + d.Name}, err
			},
			Seed: func(ctx context.Context, d conformance.Dataset, records []json.RawMessage) error {
				return insertRecords(ctx, conn, d, records)
			},
		},
	})
	for _, name := range report.With(conformance.NotChecked) {
		if name != "source/previous-version" {
			t.Errorf("%s was not checked", name)
		}
	}
	var slots int
	if err := conn.QueryRow(t.Context(), "SELECT count(*) FROM pg_replication_slots").Scan(&slots); err != nil || slots > 0 {
		t.Errorf("the suite left %d slots behind: %v", slots, err)
	}
}

func insertRecords(ctx context.Context, conn *pgx.Conn, d conformance.Dataset, records []json.RawMessage) error {
	var values []string
	for _, f := range d.Schema.Fields() {
		if values = append(values, f.Name); f.Type.ID() == arrow.BINARY {
			values[len(values)-1] = fmt.Sprintf("decode(encode(%s, 'escape'), 'base64')", f.Name)
		}
	}
	list := []byte{'['}
	for _, record := range records {
		list = append(append(list, record...), ',')
	}
	list[len(list)-1] = ']'
	if bytes.Contains(list, []byte(`"late":`)) {
		if _, err := conn.Exec(ctx, "ALTER TABLE "+d.Name+" ADD COLUMN IF NOT EXISTS late text"); err != nil {
			return err
		}
		values = append(values, "late")
	}
	_, err := conn.Exec(ctx, fmt.Sprintf("INSERT INTO %[1]s SELECT %[2]s FROM json_populate_recordset(NULL::%[1]s, $1)",
		d.Name, strings.Join(values, ", ")), list)
	return err
}

func sqlType(t arrow.DataType) string {
	switch t := t.(type) {
	case *arrow.ListType:
		return sqlType(t.Elem()) + "[]"
	case *arrow.Decimal128Type:
		return fmt.Sprintf("numeric(%d,%d)", t.Precision, t.Scale)
	case *arrow.TimestampType:
		if t.TimeZone != "" {
			return "timestamptz"
		}
		return "timestamp"
	}
	return map[arrow.Type]string{
		arrow.BOOL: "boolean", arrow.INT32: "integer", arrow.INT64: "bigint", arrow.FLOAT32: "real", arrow.FLOAT64: "float8",
		arrow.STRING: "text", arrow.BINARY: "bytea", arrow.DATE32: "date", arrow.TIME64: "time",
	}[t.ID()]
}
