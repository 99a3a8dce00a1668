package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

// obj is a part of a flow spec.
type obj = map[string]any

// with returns base with more keys.
func with(base, more obj) obj {
	merged := maps.Clone(base)
	maps.Copy(merged, more)
	return merged
}

func table(name string) obj { return obj{"type": "table", "table": name} }

func operation(kind, value string) obj { return obj{"type": kind, "value": value} }

// A project is a user's folder: a flow file, input files and a data directory.
type project struct {
	t *testing.T
	// spec is written to flowFile before each run, so tests change it freely.
	spec                obj
	dir, input, dataDir string
	env                 []string
}

const (
	flowName = "events"
	flowFile = flowName + ".json"
)

// newProject starts with a flow from the input folder to ice.db.events.
func newProject(t *testing.T) *project {
	t.Helper()
	dir := t.TempDir()
	p := &project{t: t, dir: dir, input: filepath.Join(dir, "input"), dataDir: filepath.Join(dir, "data")}
	must(t, os.Mkdir(p.input, 0o755))
	p.spec = obj{
		"source":               obj{"type": "file", "path": p.input, "format": "json", "pollIntervalMs": 20},
		"sink":                 table("ice.db.events"),
		"checkpointIntervalMs": 200,
	}
	return p
}

// set adds settings to a node of the flow.
func (p *project) set(node string, settings obj) { p.spec[node] = with(p.spec[node].(obj), settings) }

// keepRejects gives the flow the errorSink ice.db.rejected.
func (p *project) keepRejects() { p.spec["errorSink"] = table("ice.db.rejected") }

// useCatalog moves the sink's table to another catalog.
func (p *project) useCatalog(c testbed.Catalog) {
	p.spec["catalogs"] = []obj{{"name": c.Name, "config": c.Config}}
	p.set("sink", obj{"table": c.Name + ".db.events"})
}

// readS3 makes the flow read the prefix in/ of a bucket.
func (p *project) readS3(store *testbed.S3) {
	p.set("source", with(store.Config(), obj{"path": store.URL("in/")}))
}

func jsonLines(records ...string) []byte { return []byte(strings.Join(records, "\n") + "\n") }

// put makes a file appear in the input folder, whole.
func (p *project) put(name string, records ...string) {
	p.t.Helper()
	must(p.t, p.tryPut(name, jsonLines(records...)))
}

func (p *project) tryPut(name string, content []byte) error {
	draft := filepath.Join(p.dir, "draft")
	if err := os.WriteFile(draft, content, 0o644); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(p.input, name))
}

// start starts runnel run, with its debug log, and does not wait.
func (p *project) start(flags ...string) *command {
	p.t.Helper()
	return p.startWatched(nil, flags...)
}

// startWatched is start with a trap that is set before the first log line.
func (p *project) startWatched(first *trap, flags ...string) *command {
	p.t.Helper()
	spec, err := json.MarshalIndent(p.spec, "", "  ")
	must(p.t, err)
	must(p.t, os.WriteFile(filepath.Join(p.dir, flowFile), spec, 0o644))
	args := append([]string{"run", flowFile, "--data-dir", p.dataDir, "--json", "--log-level", "debug"}, flags...)
	return startCommand(p.t, p.dir, p.env, first, args...)
}

// runUntilIdle runs the flow over what the source holds, and expects success.
func (p *project) runUntilIdle(flags ...string) status {
	p.t.Helper()
	run := p.start(append(flags, "--until-idle")...)
	run.wantExit(0)
	s := run.status()
	if s.Status != "COMPLETED" {
		p.t.Fatalf("status = %+v, want COMPLETED", s)
	}
	return s
}

// runToFailure expects the flow to fail at once, with a message that has all the words.
func (p *project) runToFailure(words ...string) {
	p.t.Helper()
	run := p.start("--until-idle")
	run.wantExit(1)
	s := run.status()
	if s.Status != "FAILED" || s.RetryCount != 0 {
		p.t.Errorf("status = %+v, want FAILED with no retry", s)
	}
	wantWords(p.t, s.ErrorMessage, words...)
}

// launch starts any runnel command on the data directory.
func (p *project) launch(args ...string) *command {
	p.t.Helper()
	return startCommand(p.t, p.dir, p.env, nil, append(args, "--data-dir", p.dataDir)...)
}

// output runs a command that must succeed, and returns its stdout.
func (p *project) output(args ...string) string {
	p.t.Helper()
	c := p.launch(args...)
	c.wantExit(0)
	return c.stdout.String()
}

// awaitRows waits until a table has at least n rows, while run goes on.
func (p *project) awaitRows(run *command, name string, n int) {
	p.t.Helper()
	// Before that, the query could take the data directory for itself.
	run.awaitLog("running: ")
	run.await("rows in "+name, func() bool {
		count := p.launch("sql", "SELECT COUNT(*) AS n FROM "+name, "--flow", flowFile, "--format", "json")
		var answer struct{ N int }
		return count.wait() == 0 && json.Unmarshal(count.stdout.Bytes(), &answer) == nil && answer.N >= n
	})
}

// A reject is a line of runnel flows rejects --json.
type reject struct {
	Flow, Reason, Error, Source, Payload string
	PayloadBase64                        []byte
	Ts                                   int64
}

func (p *project) rejects() []reject {
	p.t.Helper()
	var all []reject
	for line := range strings.Lines(p.output("flows", "rejects", flowName, "--json")) {
		var r reject
		must(p.t, json.Unmarshal([]byte(line), &r))
		all = append(all, r)
	}
	return all
}

// events reads the sink's table with PyIceberg.
func (p *project) events() *testbed.Table {
	p.t.Helper()
	return testbed.ReadIceberg(p.t, testbed.EmbeddedCatalog(p.dataDir), "db.events")
}

// eventsAndRejected reads the errorSink's table too.
func (p *project) eventsAndRejected() (events, rejected *testbed.Table) {
	p.t.Helper()
	tables := testbed.ReadIcebergTables(p.t, testbed.EmbeddedCatalog(p.dataDir), "db.events", "db.rejected")
	return tables[0], tables[1]
}
