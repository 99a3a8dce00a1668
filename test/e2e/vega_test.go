package e2e

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

// These tests land public data from the Vega project's vega-datasets;
// docs/testing.md credits its sources.

//go:embed vega.py
var vegaScript string

// landVega runs a flow for each data set, and compares every value in its table
// with what Python reads from the same lines. source sets the flow's source.
func (p *project) landVega(catalog testbed.Catalog, source func(name, file string)) {
	t := p.t
	t.Helper()
	testbed.Python(t, vegaScript, "split", testbed.VegaDatasets(t), p.input)
	delete(p.spec, "checkpointIntervalMs")
	want := ""
	for _, set := range []struct {
		name string
		rows int
	}{{"earthquakes", 1707}, {"flights", 20_000}, {"movies", 3201}} {
		source(set.name, filepath.Join(p.input, set.name+".jsonl"))
		p.spec["name"], p.spec["sink"] = set.name, table(catalog.Name+".vega."+set.name)
		wantCounts(t, p.runUntilIdle(), set.rows, nil)
		want += fmt.Sprintln(set.name, set.rows)
	}
	if got := testbed.Python(t, vegaScript, "compare", p.input, catalog.Name, toJSON(catalog.PyIceberg)); got != want {
		t.Errorf("compared\n%swant\n%s", got, want)
	}
}

func (p *project) readOneFile(_, file string) { p.spec["source"] = obj{"type": "file", "path": file} }

func TestVegaThroughAFile(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.landVega(testbed.EmbeddedCatalog(p.dataDir), p.readOneFile)
}

func TestVegaThroughKafka(t *testing.T) {
	t.Parallel()
	kcat := testbed.Tool(t, "kcat")
	p := newProject(t)
	broker := p.readKafka(1)
	p.landVega(testbed.EmbeddedCatalog(p.dataDir), func(name, file string) {
		must(t, broker.CreateTopic(name, 3, nil))
		producer := exec.CommandContext(t.Context(), kcat, "-P", "-b", broker.Addr, "-t", name, "-l", file)
		if out, err := producer.CombinedOutput(); err != nil {
			t.Fatalf("kcat: %v\n%s", err, out)
		}
		p.set("source", obj{"topic": name})
	})
}

func TestVegaOnMinIOWithAPostgresCatalog(t *testing.T) {
	t.Parallel()
	p, store := newProject(t), testbed.MinIO(t)
	catalog := testbed.SQLCatalog("pg", testbed.Postgres(t), store.URL("warehouse")).WithS3(store)
	p.useCatalog(catalog)
	p.landVega(catalog, func(name, file string) {
		lines, err := os.ReadFile(file)
		must(t, err)
		store.Put(t, name+"/all.jsonl", lines)
		p.spec["source"] = with(store.Config(), obj{"type": "file", "path": store.URL(name + "/")})
	})
}

func TestVegaOnARESTCatalog(t *testing.T) {
	t.Parallel()
	p, catalog := newProject(t), testbed.RESTCatalog(t)
	p.useCatalog(catalog)
	p.landVega(catalog, p.readOneFile)
}
