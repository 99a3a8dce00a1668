package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

// replayed is what runnel flows replay --json prints.
type replayed struct{ Replayed, Filtered, Superseded, Reloading, StillRejected, Held int }

// mend writes the flow's file, and returns the flags that make a command use it.
func (p *project) mend() []string {
	p.t.Helper()
	must(p.t, os.WriteFile(filepath.Join(p.dir, flowFile), []byte(toJSON(p.spec)), 0o644))
	return []string{"--flow", flowFile}
}

func (p *project) wantReplay(want replayed, flags ...string) {
	p.t.Helper()
	out := p.output(append([]string{"flows", "replay", flowName, "--json"}, flags...)...)
	var got replayed
	if must(p.t, json.Unmarshal([]byte(out), &got)); got != want {
		p.t.Fatalf("replay = %s, want %+v", out, want)
	}
}

// alter has PyIceberg change the schema of a table, as a line of Python on u says.
func (p *project) alter(name, change string) {
	p.t.Helper()
	testbed.Python(p.t, `
import sys
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import *
table = SqlCatalog("ice", uri=f"sqlite:///{sys.argv[1]}/catalog.db").load_table(sys.argv[2])
with table.update_schema(allow_incompatible_changes=True) as u:
    `+change, p.dataDir, "db."+name)
}

func TestRejectsOfFilesAreReplayedOnceAfterTheFlowIsMended(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.keepRejects()
	p.set("source", obj{"maxRecordBytes": 100})
	p.spec["operations"] = []obj{operation("SELECT", "id, 12 / n AS share")}
	zero, hidden, broken := `{"id":2,"n":0}`, `{"id":5,"n":0}`, `{"id":`
	long, longZero := `{"id":3,"n":4,"pad":"`+strings.Repeat("x", 3<<20)+`"}`, `{"id":4,"n":0}`+strings.Repeat(" ", 100)
	p.put("1.jsonl", `{"id":1,"n":1}`, zero, long, longZero, hidden, broken)
	wantCounts(t, p.runUntilIdle(), 1, map[string]int{"expression": 2, "too_large": 2, "json_parse": 1})
	p.put("2.jsonl", `{"id":6,"n":6}`)

	p.wantReplay(replayed{StillRejected: 5})
	p.set("source", obj{"maxRecordBytes": 4 << 20})
	p.wantReplay(replayed{Replayed: 1, StillRejected: 4}, p.mend()...)
	for _, r := range p.rejects() {
		if r.Payload == longZero && (r.Reason != "expression" || !strings.HasSuffix(r.Source, "1.jsonl:4")) {
			t.Errorf("reject = %+v, want its new cause and its first origin", r)
		}
	}
	p.spec["operations"] = []obj{operation("FILTER", "id <> 5"), operation("SELECT", "id, 12 / NULLIF(n, 0) AS share")}
	wantWords(t, p.output(append([]string{"flows", "replay", flowName}, p.mend()...)...),
		"2 records replayed", "1 dropped by a filter", "1 still rejected, for json_parse")
	p.wantReplay(replayed{StillRejected: 1}, p.mend()...)

	events, rejected := p.eventsAndRejected()
	wantSame(t, "ids, with nothing new read", column(events, "id"), []string{"1", "2", "3", "4"})
	wantSame(t, "the log", payloads(p.rejects()), []string{broken})
	wantSame(t, "the errorSink", column(rejected, "__payload"), []string{zero, long, longZero, hidden, broken})
	if f := p.show(); f.Status == "RUNNING" {
		t.Errorf("the flow is %s", f.Status)
	}
	wantCounts(t, p.runUntilIdle(), 1, nil)
}

func TestARunningFlowReplaysIntoATableThatWasMended(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.put("1.jsonl", `{"id":1,"name":"a"}`)
	p.runUntilIdle()
	p.alter("events", `u.update_column("name", required=True)`)
	run := p.start()
	p.put("2.jsonl", `{"id":2}`, `{"id":3,"name":"c"}`)
	p.awaitRows(run, "ice.db.events", 2)

	p.wantReplay(replayed{StillRejected: 1})
	refused := p.launch("flows", "replay", flowName, "--flow", flowFile)
	refused.wantExit(2)
	wantWords(t, refused.stderr(), "stop the run first")
	p.alter("events", `u.make_column_optional("name")`)
	p.wantReplay(replayed{Replayed: 1})
	p.wantReplay(replayed{})
	p.put("3.jsonl", `{"id":4}`)
	p.awaitRows(run, "ice.db.events", 4)
	if s := run.stop(); s.RetryCount > 0 {
		t.Errorf("status = %+v, want no retry", s)
	}
	wantRows(t, p.events(), `{"id":1,"name":"a"}`, `{"id":2,"name":null}`, `{"id":3,"name":"c"}`, `{"id":4,"name":null}`)
}

func TestAKafkaRejectIsNeverReplayedOverANewerValueOfItsKey(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	p.set("sink", obj{"upsertKeys": []string{"id"}})
	p.set("source", obj{"maxRecordBytes": 60})
	p.spec["operations"] = []obj{operation("SELECT", "id, v, 6 / n AS x")}
	pad := strings.Repeat(" ", 60)
	value := func(id int, v string, n int, pad string) kafkabed.Record {
		return kafkabed.Record{Key: fmt.Append(nil, id), Value: fmt.Appendf(nil, `{"id":%d,"v":%q,"n":%d}%s`, id, v, n, pad)}
	}
	good := func(id int, v string) kafkabed.Record { return value(id, v, 1, "") }
	long := func(id int, v string) kafkabed.Record { return value(id, v, 1, pad) }
	zero := func(id int, v string) kafkabed.Record { return value(id, v, 0, "") }
	must(t, broker.Produce(topic,
		good(1, "old"), long(1, "update"),
		zero(2, "insert"),
		long(3, "stale"), good(3, "same batch"),
		zero(4, "stale"),
		good(5, "old"), zero(5, "deleted later"),
		zero(6, "older reject"), long(6, "newer reject"),
		good(7, "old"), kafkabed.Record{Key: []byte(`{"id":7}` + pad)},
		long(8, "older reject"), zero(8, "newer reject"),
	))
	wantCounts(t, p.runUntilIdle(), 4, map[string]int{"expression": 5, "too_large": 5})
	must(t, broker.Produce(topic, good(4, "later run"), kafkabed.Record{Key: []byte("5")}))
	wantCounts(t, p.runUntilIdle(), 2, nil)

	// A replay needs no broker.
	p.set("source", obj{"maxRecordBytes": 1000})
	broker.Close()
	p.wantReplay(replayed{Replayed: 4, Superseded: 1, StillRejected: 5}, p.mend()...)
	p.spec["operations"] = []obj{operation("SELECT", "id, v, 6 / COALESCE(NULLIF(n, 0), 1) AS x")}
	p.wantReplay(replayed{Replayed: 2, Superseded: 3}, p.mend()...)
	p.wantReplay(replayed{}, p.mend()...)
	wantRows(t, p.events(), `{"id":1,"v":"update","x":6}`, `{"id":2,"v":"insert","x":6}`, `{"id":3,"v":"same batch","x":6}`,
		`{"id":4,"v":"later run","x":6}`, `{"id":6,"v":"newer reject","x":6}`, `{"id":8,"v":"newer reject","x":6}`)
}

func TestARejectFromBeforeItsTargetHadAKeyIsHeld(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.set("source", obj{"maxRecordBytes": 30})
	stale := `{"id":1,"v":"stale, and too long"}`
	p.put("1.jsonl", stale, `{"id":1,"v":"new"}`)
	p.runUntilIdle()
	p.set("source", obj{"maxRecordBytes": 100})
	p.set("sink", obj{"upsertKeys": []string{"id"}})
	wantWords(t, p.output(append([]string{"flows", "replay", flowName}, p.mend()...)...), "0 records replayed", "1 held", "cannot be proven")
	wantRows(t, p.events(), `{"id":1,"v":"new"}`)
	wantSame(t, "the log", payloads(p.rejects()), []string{stale})
}

func TestAReplicasRejectedChangesAreSettledByAReload(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(`CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
		CREATE TABLE other (id int PRIMARY KEY)`)
	p.runUntilIdle()
	p.alter("t", `u.update_column("name", required=True)`)
	run := p.start()
	db.sql(`UPDATE t SET name = NULL; UPDATE t SET name = 'newer' WHERE id = 2; DELETE FROM t WHERE id = 3`)
	p.awaitQuery(run, "SELECT COUNT(*) AS n FROM ice.db.t", "2")
	wantWords(t, p.output("flows", "show", flowName), "diverged")

	p.alter("t", `u.make_column_optional("name")`)
	wantWords(t, p.output("flows", "replay", flowName), "3 left to a reload of public.t,")
	p.awaitQuery(run, "SELECT COUNT(*) AS n FROM ice.db.t WHERE name IS NULL", "1")
	p.awaitState(run, "public.t", "streaming")
	p.wantReplay(replayed{})
	run.stop()
	db.wantReplicas(p.catalog(), "t")
	if shown := p.output("flows", "show", flowName); strings.Contains(shown, "diverged") || len(p.rejects()) > 0 {
		t.Errorf("after the reload:\n%s", shown)
	}
}

func TestAReplicaThatWasReloadedSinceNeedsNoReplay(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.readPostgres(`CREATE TABLE t (id int PRIMARY KEY, until date); INSERT INTO t VALUES (1, 'infinity')`)
	p.runUntilIdle()
	p.spec["operations"] = []obj{operation("SELECT", "id")}
	p.runUntilIdle()
	p.wantReplay(replayed{Superseded: 1})
	wantCounts(t, p.runUntilIdle(), 0, nil)
}

func TestReplayedChangesKeepTheirPlaceInAnAppendedLog(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(`CREATE TABLE t (id int PRIMARY KEY, n int)`)
	p.spec["sink"] = table("ice.db.t")
	p.spec["operations"] = []obj{operation("SELECT", "id, n, 6 / n AS x")}
	p.runUntilIdle()
	db.sql(`INSERT INTO t VALUES (1, 1); UPDATE t SET n = 0; UPDATE t SET n = 2; UPDATE t SET id = 9, n = 0; DELETE FROM t`)
	wantCounts(t, p.runUntilIdle(), 3, map[string]int{"expression": 2})

	p.spec["operations"] = []obj{operation("SELECT", "id, n, 6 / NULLIF(n, 0) AS x")}
	p.wantReplay(replayed{Replayed: 3}, p.mend()...) // a new key is a delete and an insert
	changes := testbed.Python(t, `
import sys
from pyiceberg.catalog.sql import SqlCatalog
rows = SqlCatalog("ice", uri=f"sqlite:///{sys.argv[1]}/catalog.db").load_table("db.t").scan().to_arrow().sort_by("__seq").to_pylist()
assert len({r["__seq"] for r in rows}) == len(rows) and [r["__commit_ts"] for r in rows] == sorted(r["__commit_ts"] for r in rows)
print(*(f"{r['__op']}:{r['id']}:{r['n']}" for r in rows), end="")`, p.dataDir)
	if want := "c:1:1 u:1:0 u:1:2 d:1:None c:9:0 d:9:None"; changes != want {
		t.Errorf("the changes by __seq are %s, want %s", changes, want)
	}
	if shown := p.output("flows", "show", flowName); strings.Contains(shown, "diverged") {
		t.Errorf("after the replay:\n%s", shown)
	}
}

func TestKillsDuringAReplay(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.keepRejects()
	p.spec["checkpointIntervalMs"] = 1
	p.spec["operations"] = []obj{operation("FILTER", "1 / n > 0"), operation("SELECT", "id")}
	// These fill several of a replay's windows, so that each kill meets another checkpoint.
	const n = 600
	records := append(sequence(`{"id":%d,"n":0}`+strings.Repeat(" ", 64<<10), 0, n), `{"broken":`)
	p.put("1.jsonl", records...)
	wantCounts(t, p.runUntilIdle(), 0, map[string]int{"expression": n, "json_parse": 1})

	p.spec["operations"] = []obj{operation("SELECT", "id")}
	args := append([]string{"flows", "replay", flowName, "--data-dir", p.dataDir, "--log-level", "debug"}, p.mend()...)
	partly := false
	for _, name := range []string{"stage", "decide", "commit", "decide", "stage"} {
		kill := newTrap(func(line string) bool { return hasWords(line, "step="+name, "node=sink") }, func(c *command) { c.signal(syscall.SIGKILL) })
		replay := startCommand(t, p.dir, p.env, kill, args...)
		replay.awaitTrap("the "+name, kill)
		replay.wantExit(-1)
		kept := strings.Count(p.output("flows", "rejects", flowName, "--raw"), "\n")
		partly = partly || kept > 1 && kept < n
	}
	if !partly {
		t.Error("no kill fell between two checkpoints of the replay")
	}
	startCommand(t, p.dir, p.env, nil, args...).wantExit(0)
	wantSame(t, "ids", column(p.events(), "id"), sequence("%d", 0, n))
	wantSame(t, "the log", payloads(p.rejects()), records[n:])
	wantWords(t, p.output("sql", "SELECT COUNT(*) AS n FROM ice.db.rejected", "--format", "json"), fmt.Sprint(n+1))
}

func TestRowsOfKafkasRawFormatAreReplayedAsTheyWereRead(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	p.set("source", obj{"format": "raw", "maxRecordBytes": 10})
	p.spec["operations"] = []obj{operation("FILTER", "1 / `offset` > 0"), operation("SELECT", "`offset`, topic")}
	produce(t, broker, 0, "\xff", "b", "far too long")
	wantCounts(t, p.runUntilIdle(), 1, map[string]int{"expression": 1, "too_large": 1})
	p.set("source", obj{"maxRecordBytes": 100})
	p.spec["operations"] = []obj{operation("SELECT", "`offset`, topic")}
	p.wantReplay(replayed{Replayed: 1, StillRejected: 1}, p.mend()...)
	wantRows(t, p.events(), `{"offset":0,"topic":"orders"}`, `{"offset":1,"topic":"orders"}`)
	wantWords(t, p.rejects()[0].Error, "only its value was kept")
}
