package elasticsearch

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/runnelhq/runnel/conformance"
	"github.com/runnelhq/runnel/test/testbed"
)

// The suite and the cases of server_test.go share one cluster, which is slow to start.
func TestConformanceAndCasesOnOpenSearch(t *testing.T) {
	server := testbed.StartOpenSearch(t)
	binary := conformance.Build(t, "github.com/runnelhq/runnel/cmd/runnel-plugin-elasticsearch")
	hold := func(t *testing.T, mode, run string) {
		report := conformance.Test(t, conformance.Suite{Binary: binary, Run: run, Sink: &conformance.Sink{
			Setup: func(_ context.Context, d conformance.Dataset) (conformance.Settings, error) {
				// No mapping takes every extreme of every type, so the documents are only stored.
				_, err := server.Try("PUT /"+d.Name, `{"settings":{"number_of_shards":2,"number_of_replicas":0},"mappings":{"dynamic":false}}`)
				return conformance.Settings{"endpoint": server.URL, "index": "{dataset}", "mode": mode}, err
			},
			Read: func(_ context.Context, d conformance.Dataset) ([]json.RawMessage, error) {
				docs, err := server.Read(d.Name)
				return slices.Collect(maps.Values(docs)), err
			},
		}})
		for _, name := range report.With(conformance.NotChecked) {
			t.Errorf("%s was not checked", name)
		}
	}
	t.Run("upsert", func(t *testing.T) { hold(t, "upsert", "") })
	t.Run("append", func(t *testing.T) {
		if testbed.Soaking() {
			hold(t, "append", "")
		} else {
			hold(t, "append", "sink/(rows|schema-change|kill|writers)$")
		}
	})
	for name, run := range serverCases {
		t.Run(name, func(t *testing.T) { run(t, server) })
	}
}
