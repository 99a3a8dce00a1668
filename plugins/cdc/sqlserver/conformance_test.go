package sqlserver

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/conformance"
	"github.com/runnelhq/runnel/sdk"
)

const serveFlag = "-serve-stand-in"

// TestMain is also the plugin, with the driver of the stand-in whose file follows serveFlag.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != serveFlag {
		os.Exit(m.Run())
	}
	c, o := Connector, (&sessions{path: os.Args[2]}).options()
	o.poll = 40 * time.Millisecond
	c.Source = sdk.SourceOf(o.newSource).Carrying(carried...)
	sdk.Serve(c)
}

func (d db) binary() string {
	s, ok := d.server.(*standIn)
	if !ok {
		return conformance.Build(d.t, "github.com/runnelhq/runnel/cmd/runnel-plugin-sqlserver")
	}
	self, err := os.Executable()
	must(d.t, err)
	script := filepath.Join(d.t.TempDir(), "plugin")
	must(d.t, os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nexec '%s' %s '%s'\n", self, serveFlag, s.path), 0o700))
	return script
}

func TestConformance(t *testing.T) {
	d := newDB(t)
	var widened sync.Map
	report := conformance.Test(t, conformance.Suite{
		Binary: d.binary(),
		// The stand-in is slow to take a backlog under the race detector.
		Patience: 5 * time.Minute,
		Source: &conformance.Source{
			Setup: func(_ context.Context, set conformance.Dataset) (conformance.Settings, error) {
				var columns []string
				for _, f := range set.Schema.Fields() {
					columns = append(columns, quote(f.Name)+" "+sqlType(f.Type))
				}
				return conformance.Settings{"url": d.url(), "table": set.Name},
					d.each("CREATE TABLE "+set.Name+" ("+strings.Join(columns, ", ")+", PRIMARY KEY (id))", enable(dbo(set.Name), ""))
			},
			Seed: func(_ context.Context, set conformance.Dataset, records []json.RawMessage) error {
				fields := set.Schema.Fields()
				if slices.ContainsFunc(records, func(r json.RawMessage) bool { return bytes.Contains(r, []byte(`"late":`)) }) {
					fields = append(fields, arrow.Field{Name: "late", Type: arrow.BinaryTypes.String})
					if _, had := widened.LoadOrStore(set.Name, true); !had {
						next := enable(dbo(set.Name), ", @capture_instance = "+literal(set.Name+"_v2"))
						if err := d.each("ALTER TABLE "+set.Name+" ADD late nvarchar(max)", next); err != nil {
							return err
						}
					}
				}
				if len(records) == 0 {
					return nil
				}
				return d.run(inserts(set.Name, fields, records)...)
			},
		},
	})
	for _, name := range report.With(conformance.NotChecked) {
		if name != "source/previous-version" {
			t.Errorf("%s was not checked", name)
		}
	}
}

func (d db) each(texts ...string) error {
	for _, text := range texts {
		if err := d.run(statement{text: text}); err != nil {
			return err
		}
	}
	return nil
}

func inserts(table string, fields []arrow.Field, records []json.RawMessage) (list []statement) {
	var names []string
	for _, f := range fields {
		names = append(names, quote(f.Name))
	}
	for some := range slices.Chunk(records, 20) {
		var rows []string
		var args []any
		for _, record := range some {
			var members map[string]json.RawMessage
			_ = json.Unmarshal(record, &members)
			var cells []string
			for _, f := range fields {
				cell := "NULL"
				if member := members[f.Name]; member != nil && string(member) != "null" {
					args = append(args, argumentOf(f.Type, member))
					cell = "CAST(" + parameter(len(args)) + " AS " + sqlType(f.Type) + ")"
				}
				cells = append(cells, cell)
			}
			rows = append(rows, "("+strings.Join(cells, ", ")+")")
		}
		list = append(list, statement{"INSERT INTO " + table + " (" + strings.Join(names, ", ") + ") VALUES " + strings.Join(rows, ", "), args})
	}
	return list
}

func argumentOf(t arrow.DataType, member json.RawMessage) any {
	text, raw := string(member), []byte{}
	switch t.ID() {
	case arrow.BINARY:
		_ = json.Unmarshal(member, &raw)
		return raw
	case arrow.BOOL:
		return map[string]string{"true": "1", "false": "0"}[text]
	}
	if bytes.ContainsRune(member, '\\') {
		_ = json.Unmarshal(member, &text)
		return text
	}
	return strings.Trim(text, `"`)
}

func sqlType(t arrow.DataType) string {
	switch t := t.(type) {
	case *arrow.Decimal128Type:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case *arrow.TimestampType:
		if t.TimeZone != "" {
			return "datetimeoffset(6)"
		}
	}
	return map[arrow.Type]string{
		arrow.BOOL: "bit", arrow.INT32: "int", arrow.INT64: "bigint", arrow.FLOAT32: "real", arrow.FLOAT64: "float",
		arrow.STRING: "nvarchar(max)", arrow.BINARY: "varbinary(max)", arrow.DATE32: "date", arrow.TIME64: "time(6)", arrow.TIMESTAMP: "datetime2(6)",
	}[t.ID()]
}
