package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runnelhq/runnel/test/testbed"
)

func TestErrorSinkHoldsEachRejectInSixColumns(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	p.keepRejects()
	p.set("source", obj{"schema": obj{"id": "BIGINT"}})
	produce(t, broker, 0, `{"id":1}`, `{"id": 2,`, ``, `{"id":"three"}`, `nonsense`, `{"id":4}`)

	before := time.Now().UnixMilli()
	wantCounts(t, p.runUntilIdle(), 2, map[string]int{"json_parse": 2, "empty_payload": 1, "schema_mismatch": 1})
	after := time.Now().UnixMilli()
	wantCounts(t, p.runUntilIdle(), 0, nil)

	events, rejected := p.eventsAndRejected()
	wantRows(t, events, `{"id":1}`, `{"id":4}`)
	wantTypes(t, rejected, map[string]string{
		"__flow": "string", "__reason": "string", "__error": "string", "__source": "string", "__payload": "string", "__ts": "long",
	})
	for _, row := range rejected.Rows {
		number, _ := row["__ts"].(json.Number)
		if ts, _ := number.Int64(); ts < before || ts > after {
			t.Errorf("__ts = %v, want epoch milliseconds from %d to %d", row["__ts"], before, after)
		}
		if message, _ := row["__error"].(string); message == "" {
			t.Errorf("no __error in %v", row)
		}
		delete(row, "__ts")
		delete(row, "__error")
	}
	wantRows(t, rejected,
		`{"__flow":"events","__reason":"json_parse","__source":"orders-0@1","__payload":"{\"id\": 2,"}`,
		`{"__flow":"events","__reason":"empty_payload","__source":"orders-0@2","__payload":""}`,
		`{"__flow":"events","__reason":"schema_mismatch","__source":"orders-0@3","__payload":"{\"id\":\"three\"}"}`,
		`{"__flow":"events","__reason":"json_parse","__source":"orders-0@4","__payload":"nonsense"}`,
	)
}

func TestRejectsAreKeptWholeWithoutAnErrorSink(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	bad := []string{`{"cut short":`, `{"long":"` + strings.Repeat("x", 200<<10), "\xff\xfe binary"}
	p.put("1.jsonl", append(ids(0, 1), bad...)...)
	wantCounts(t, p.runUntilIdle(), 1, map[string]int{"json_parse": 3})

	rejects := p.rejects()
	wantSame(t, "rejects", payloads(rejects), bad)
	for _, r := range rejects {
		if r.Flow != flowName || r.Reason != "json_parse" || r.Error == "" || r.Ts == 0 || !strings.Contains(r.Source, "1.jsonl") {
			t.Errorf("reject = %.200v, want its flow, reason, error, time and file", r)
		}
	}

	// An errorSink that is added later gets them too, as text.
	p.keepRejects()
	p.runUntilIdle()
	_, rejected := p.eventsAndRejected()
	wantSame(t, "rejects in the errorSink", column(rejected, "__payload"), []string{bad[0], bad[1], `\xff\xfe binary`})
}

func TestRejectsWaitForAnErrorSinkThatCannotBeWritten(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	// A file stands where the catalog's folder should be.
	home := filepath.Join(p.dir, "quarantine")
	must(t, os.WriteFile(home, nil, 0o644))
	catalog := testbed.SQLCatalog("dead", "sqlite:///"+filepath.Join(home, "catalog.db"), "file://"+filepath.Join(home, "warehouse"))
	p.spec["catalogs"] = []obj{{"name": catalog.Name, "config": catalog.Config}}
	p.spec["errorSink"] = table("dead.db.rejected")

	p.put("1.jsonl", `{"id":0}`, "first")
	s := p.runUntilIdle()
	wantCounts(t, s, 1, map[string]int{"json_parse": 1})
	if s.ErrorSinkError == "" {
		t.Errorf("status = %+v, want the errorSink's error", s)
	}

	p.put("2.jsonl", `{"id":1}`, "second")
	hub := p.start()
	p.awaitRows(hub, "ice.db.events", 2)
	hub.awaitLog("WARN", "errorSink")
	wantSame(t, "kept rejects", payloads(p.rejects()), []string{"first", "second"})

	must(t, os.Remove(home))
	must(t, os.MkdirAll(home, 0o755))
	p.awaitRows(hub, "dead.db.rejected", 2)
	if s := hub.stop(); s.ErrorSinkError != "" || s.RetryCount != 0 {
		t.Errorf("status = %+v, want no error left, and a flow that never restarted", s)
	}
	wantSame(t, "rejects in the errorSink", column(testbed.ReadIceberg(t, catalog, "db.rejected"), "__payload"), []string{"first", "second"})
}

func TestRowThatBreaksAnExpressionIsRejected(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.spec["operations"] = []obj{operation("FILTER", "id <> 1"), operation("SELECT", "id, CAST(n AS BIGINT) AS n")}
	p.put("1.jsonl", `{"id":1,"n":"1"}`, `{"id":2,"n":"two"}`, `{"id":3,"n":"3"}`)
	s := p.runUntilIdle()
	wantCounts(t, s, 1, map[string]int{"expression": 1})
	if s.FilteredRows != 1 {
		t.Errorf("filteredRows = %d, want 1", s.FilteredRows)
	}
	if kept := payloads(p.rejects()); !slices.Equal(kept, []string{`{"id":2,"n":"two"}`}) {
		t.Errorf("rejects = %q, want the second record", kept)
	}
}
