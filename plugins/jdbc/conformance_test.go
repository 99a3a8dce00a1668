package jdbc

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/conformance"
	"github.com/runnelhq/runnel/test/testbed"
)

// TestConformanceAndCases starts each server once, for all that is tested on it.
func TestConformanceAndCases(t *testing.T) {
	for name, start := range map[string]func(*testing.T) *server{
		"postgres": startPostgres,
		"mysql":    func(t *testing.T) *server { return mysqlServer(testbed.StartMySQL(t)) },
		"mariadb":  func(t *testing.T) *server { return mysqlServer(testbed.StartMariaDB(t)) },
		"sqlite":   startSQLite,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			s.name = name
			s.testCases(t)
			t.Run("conformance", s.testConformance)
		})
	}
}

func (s *server) testConformance(t *testing.T) {
	binary := conformance.Build(t, "github.com/runnelhq/runnel/cmd/runnel-plugin-jdbc")
	// An append shares its transactions with a keyed write, so only a soak repeats every case for it.
	modes := map[string]string{"cdc": "", "append": "sink/(rows|types|huge|schema-change)$"}
	if testbed.Soaking() {
		modes["append"] = ""
	} else if s.is("mysql") {
		modes["cdc"] = "/[^b]|/bad" // back-pressure is slow, and MariaDB's measures the same code
	}
	for mode, cases := range modes {
		t.Run(mode, func(t *testing.T) {
			report := conformance.Test(t, conformance.Suite{Binary: binary, Run: cases, Seed: testbed.Seed(t), Patience: testbed.Patience, Sink: &conformance.Sink{
				Setup: func(_ context.Context, d conformance.Dataset) (_ conformance.Settings, err error) {
					// The sink makes the table for the types. It would not add the columns that other cases bring later.
					if d.Schema.NumFields() == 3 {
						text, key := "text", ""
						if s.is("mysql", "mariadb") {
							text = "longtext"
						}
						if mode == "cdc" {
							key = "PRIMARY KEY"
						}
						_, err = s.run(`CREATE TABLE ` + d.Name + ` (id bigint ` + key + `, "key" text, "text" ` + text + `, added text, amount bigint)`)
					}
					return conformance.Settings{"url": s.url, "tableName": d.Name, "mode": mode}, err
				},
				Read: func(_ context.Context, d conformance.Dataset) (rows []json.RawMessage, err error) {
					out, err := s.asJSON(d.Name)
					for line := range strings.Lines(out) {
						rows = append(rows, json.RawMessage(line))
					}
					return rows, err
				},
			}})
			for _, name := range report.With(conformance.NotChecked) {
				if name != "sink/previous-version" {
					t.Errorf("%s was not checked", name)
				}
			}
		})
	}
}
