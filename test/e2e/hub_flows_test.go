package e2e

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

func TestAFlowsLife(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	me, path := h.admin, flowPath("events")
	h.spec["checkpointIntervalMs"] = 3_600_000 // so only a stop can commit
	h.put("a.jsonl", ids(0, 3)...)
	me.create("events", h.spec).wantFields("status", "READY", "owner", "admin", "jobId", "")
	me.want(http.StatusConflict, "POST /v1/api/flows", obj{"name": "events", "spec": h.spec}, "taken")

	first := me.ok("POST "+path+"/start", nil).wantFields("status", "RUNNING").text("jobId")
	me.await(path, "processedRows", "3")
	edited := with(h.spec, obj{"description": "edited"})
	me.want(http.StatusConflict, "POST "+path+"/start", nil, "is running")
	me.want(http.StatusConflict, "PUT "+path, obj{"spec": edited}, "stop it first")
	me.want(http.StatusConflict, "DELETE "+path, nil, "stop it first")
	me.ok("PUT "+path, obj{"spec": h.spec}).wantFields("changes", "[]", "status", "RUNNING")
	me.ok("POST "+path+"/stop", nil).wantFields("status", "STOPPED", "totalProcessedRows", "3")
	wantRows(t, h.events(), ids(0, 3)...)

	me.want(http.StatusConflict, "PUT "+path, obj{"spec": edited, "revision": 7}, "revision 1")
	me.ok("PUT "+path, obj{"spec": edited, "revision": 1}).wantFields("status", "READY", "revision", "2", "changes", `[{"field":"description","new":"edited"}]`)
	h.put("b.jsonl", ids(3, 5)...)
	me.want(http.StatusBadRequest, "POST "+path+"/start", obj{"from": "now"}, "from: ", "fresh")
	second := me.ok("POST "+path+"/start", obj{}).text("jobId")
	me.await(path, "processedRows", "2")
	me.ok("POST /v1/api/job/kill/"+second, nil)
	me.ok("GET "+path, nil).wantFields("status", "KILLED")
	wantRows(t, h.events(), ids(0, 5)...)

	me.ok("POST "+path+"/start", obj{"fresh": true, "from": "now"})
	me.await(path, "phase", "reading")
	h.put("c.jsonl", ids(5, 6)...)
	me.await(path, "processedRows", "1")
	me.ok("POST "+path+"/stop", nil)
	me.ok("PUT "+path, obj{"spec": with(h.spec, obj{"startFrom": "fresh", "durationMs": 3000})})
	me.ok("POST "+path+"/start", nil)
	me.await(path, "status", "COMPLETED")
	wantRows(t, h.events(), append(ids(0, 6), ids(0, 6)...)...)

	me.ok("PUT "+path, obj{"spec": with(h.spec, obj{"startFrom": "fresh", "operations": []obj{operation("FILTER", "idd > 0")}})})
	me.ok("POST "+path+"/start", nil)
	wantWords(t, me.await(path, "status", "FAILED").text("errorMessage"), "operations[0].value", `"id"`)

	me.ok("DELETE "+path, nil)
	h.restart(syscall.SIGTERM)
	me.want(http.StatusNotFound, "GET "+path, nil)
	runs := me.ok("GET "+path+"/runs", nil)
	if got := fmt.Sprint(runs.column("status"), runs.column("processedRows"), runs.column("name")[0]); got != "[FAILED COMPLETED STOPPED KILLED STOPPED] [0 6 1 2 3]flow-events" {
		t.Errorf("the history is %s", got)
	}
	wantWords(t, me.ok("GET /v1/api/job/"+first+"/log?from=1", nil).text("lines"), "created table", "STOPPED")
}

// The seed picks the signals and the pauses between them.
func TestRunningFlowsComeBackAfterRestarts(t *testing.T) {
	t.Parallel()
	rounds, random := 4, rand.New(rand.NewPCG(5, 5))
	if os.Getenv("RUNNEL_SOAK") != "" {
		rounds = 40
	}
	h := startHub(t)
	broker := h.readKafka(2)
	h.spec["checkpointIntervalMs"] = 50
	// A restart is no Start, so it must not start over.
	id := h.admin.launchFlow("events", with(h.spec, obj{"startFrom": "fresh"}))
	job := h.admin.ok("POST /v1/api/job/submit", obj{"type": "streaming", "config": with(h.spec, obj{"sink": table("ice.db.job")})}).text("jobId")
	h.admin.launchFlow("stopped", with(h.spec, obj{"sink": table("ice.db.stopped")}))
	h.admin.ok("POST "+flowPath("stopped")+"/stop", nil)

	sent := 0
	for round := range rounds {
		for range 1 + random.IntN(30) {
			produce(t, broker, int32(sent/10%2), ids(sent, sent+10)...)
			sent += 10
			time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
		}
		h.restart([]syscall.Signal{syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM}[round%3])
	}
	for _, id := range []string{id, job} {
		h.admin.await("/v1/api/job/status/"+id, "processedRows", fmt.Sprint(sent)).wantFields("status", "RUNNING")
	}
	h.admin.ok("GET "+flowPath("stopped"), nil).wantFields("status", "STOPPED")
	wantSame(t, "runs", h.admin.ok("GET "+flowPath("events")+"/runs", nil).column("jobId"), []string{id})

	// Without a server, commands see what will resume, and can stop it.
	h.process.signal(syscall.SIGTERM)
	h.process.wantExit(0)
	wantRows(t, h.events(), ids(0, sent)...)
	wantRows(t, h.read("job"), ids(0, sent)...)
	wantWords(t, h.output("flows", "list"), "RUNNING (suspended)")
	run := h.start()
	run.wantExit(1)
	wantWords(t, run.stderr(), "runnel flows stop events")
	h.output("flows", "stop", "events")
	h.boot()
	h.admin.ok("GET "+flowPath("events"), nil).wantFields("status", "STOPPED")
}

func TestARetryingRunSaysWhyAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	gone, err := kafkabed.Start(kfake.SeedTopics(1, topic))
	must(t, err)
	gone.Close()
	h.admin.ok("POST /admin/connections", obj{"id": "k", "type": "kafka", "properties": obj{"bootstrap.servers": gone.Addr}})
	id := h.admin.launchFlow("down", obj{"source": obj{"type": "kafka", "connectionId": "k", "topic": topic}, "sink": obj{"type": "console"}})
	h.put("a.jsonl", ids(0, 2)...)
	h.admin.launchFlow("up", h.spec)

	wantWords(t, h.admin.await("/v1/api/job/status/"+id, "phase", "retrying").wantFields("status", "RUNNING").text("errorMessage"), gone.Addr)
	h.admin.await(flowPath("up"), "totalProcessedRows", "2")

	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, h.url+"/v1/api/job/"+id+"/log/stream", nil)
	must(t, err)
	req.Header.Set("Authorization", h.admin.authorization)
	resp, err := h.http.Do(req)
	must(t, err)
	defer resp.Body.Close()
	events := bufio.NewScanner(resp.Body)
	awaitEvent := func(words ...string) {
		t.Helper()
		for !hasWords(events.Text(), words...) {
			if !events.Scan() {
				t.Fatalf("the stream ended before %q: %v", words, events.Err())
			}
		}
	}
	awaitEvent("data: ", "will be retried")

	// The next attempt gets the mended connection, with no stop.
	broker := kafkabed.New(t, kfake.SeedTopics(1, topic))
	produce(t, broker, 0, `{"id":41}`)
	h.admin.ok("PUT /admin/connections/k", obj{"properties": obj{"bootstrap.servers": broker.Addr}})
	awaitEvent("data: ", `{"id":41}`)
	h.admin.ok("POST "+flowPath("down")+"/stop", nil)
	awaitEvent("event: end")
	awaitEvent("data: STOPPED")
}

func TestEditsThatUndoPositionsAreExplainedFirst(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	files, path := h.spec["source"], flowPath("events")
	broker, other := h.readKafka(1), kafkabed.New(t, kfake.SeedTopics(1, topic))
	produce(t, broker, 0, ids(0, 2)...)
	produce(t, other, 0, ids(10, 13)...)
	h.put("a.jsonl", ids(20, 21)...)
	move := func(rows string) {
		t.Helper()
		h.admin.ok("POST "+path+"/start", nil)
		h.admin.await(path, "processedRows", rows)
		h.admin.ok("POST "+path+"/stop", nil)
	}
	h.admin.create("events", h.spec)
	move("2")

	retargeted := h.admin.ok("PUT "+path, obj{"spec": with(h.spec, obj{"sink": table("ice.db.other")}), "dryRun": true})
	wantWords(t, retargeted.wantFields("revision", "1").text("effects"), "ice.db.other gets only the rows that the flow has not read yet")

	// The other cluster's offsets 0 and 1 would be skipped.
	h.set("source", obj{"bootstrapServers": other.Addr})
	h.admin.want(http.StatusConflict, "PUT "+path, obj{"spec": h.spec}, "bootstrapServers", "Nothing was changed", "keep or discard").wantFields("field", "positions")
	h.admin.ok("PUT "+path, obj{"spec": h.spec, "positions": "discard"})
	move("3")

	h.spec["source"] = files
	h.admin.want(http.StatusConflict, "PUT "+path, obj{"spec": h.spec, "positions": "keep"}, "plugin kafka, which file cannot use", "to discard")
	h.admin.ok("PUT "+path, obj{"spec": h.spec, "positions": "discard"})
	move("1")
	move("0")
	wantRows(t, h.events(), slices.Concat(ids(0, 2), ids(10, 13), ids(20, 21))...)
}

func TestAnEditUnderStartFromFreshLeavesNoOldPositions(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	path := flowPath("events")
	broker, other := h.readKafka(1), kafkabed.New(t, kfake.SeedTopics(1, topic))
	produce(t, broker, 0, ids(0, 2)...)
	produce(t, other, 0, ids(10, 13)...)
	h.admin.launchFlow("events", h.spec)
	h.admin.await(path, "processedRows", "2")
	h.admin.ok("POST "+path+"/stop", nil)

	h.set("source", obj{"bootstrapServers": other.Addr})
	wantWords(t, h.admin.ok("PUT "+path, obj{"spec": with(h.spec, obj{"startFrom": "fresh"})}).text("effects"), "are discarded")
	h.admin.ok("PUT "+path, obj{"spec": h.spec})
	h.admin.ok("POST "+path+"/start", nil)
	h.admin.await(path, "processedRows", "3")
}

func TestTheEmbeddedCatalogIsNotReplacedUnderItsFlows(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	path, ice := flowPath("events"), obj{"name": "ice", "config": obj{"catalog-type": "rest", "uri": "http://127.0.0.1:1"}}
	h.put("a.jsonl", ids(0, 2)...)
	h.admin.launchFlow("events", h.spec)
	h.admin.await(path, "processedRows", "2")
	h.admin.ok("POST "+path+"/stop", nil)
	h.admin.want(http.StatusConflict, "POST /admin/catalogs", ice, "embedded catalog", "events")
	h.admin.ok("DELETE "+path, nil)
	h.admin.ok("POST /admin/catalogs", ice)
}

func TestAJobKilledInAnOutageLosesItsSlotOnceTheDatabaseIsBack(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	db := h.readPostgres("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)")
	id := h.admin.ok("POST /v1/api/job/submit", obj{"type": "STREAMING", "config": h.spec}).text("jobId")
	h.admin.await("/v1/api/job/status/"+id, "processedRows", "1")
	db.server.Stop(testbed.Immediate)
	h.admin.ok("POST /v1/api/job/kill/"+id, nil)
	h.admin.want(http.StatusOK, "GET /v1/api/job/"+id+"/log", nil, "may still keep data")
	db.server.Start()
	h.process.await("the slot to go", func() bool {
		return db.sql("SELECT slot_name FROM pg_replication_slots UNION ALL SELECT pubname FROM pg_publication") == ""
	})
}
