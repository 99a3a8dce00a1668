package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

func (h *hub) startFlow(flags ...string) {
	h.t.Helper()
	h.admin.cli(0, append([]string{"flows", "start", flowName}, flags...)...)
}

// stopOnce stops the flow once each query gives the one number.
func (h *hub) stopOnce(want string, queries ...string) {
	h.t.Helper()
	for _, query := range queries {
		h.process.await(query+" to give "+want, func() bool {
			if f := h.admin.ok("GET "+flowPath(flowName), nil); f.text("status") == "FAILED" {
				h.process.fatalf("the flow has failed: %s", f.text("errorMessage"))
			}
			return h.admin.do("POST /v1/api/sql", obj{"sql": query}).text("rows") == "[["+want+"]]"
		})
	}
	h.admin.ok("POST "+flowPath(flowName)+"/stop", nil)
}

// wantAhead starts the flow, which must fail with the cause and the way on.
func (h *hub) wantAhead(how obj, words ...string) {
	h.t.Helper()
	h.admin.ok("POST "+flowPath(flowName)+"/start", how)
	wantWords(h.t, h.admin.await(flowPath(flowName), "status", "FAILED").text("errorMessage"), append(words, "ahead", "--fresh")...)
}

func TestAnAppendedTableThatIsAheadOfABackupGetsNoRowTwiceUnasked(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	h := p.serve()
	h.backUpToFolder(nil)
	stopAtRows := func(n int) { h.stopOnce(strconv.Itoa(n), "SELECT COUNT(*) FROM ice.db.events") }
	produce(t, broker, 0, ids(0, 3)...)
	h.admin.launchFlow(flowName, h.spec)
	stopAtRows(3)
	id := h.backUp()

	produce(t, broker, 0, ids(3, 5)...)
	h.restore(id)
	h.startFlow()
	stopAtRows(5)
	wantRows(t, h.events(), ids(0, 5)...)

	h.restore(id)
	h.wantAhead(obj{}, "the target holds checkpoint", "--accept-duplicates")
	wantRows(t, h.events(), ids(0, 5)...)
	h.startFlow("--accept-duplicates")
	stopAtRows(7)
	produce(t, broker, 0, ids(5, 6)...)
	h.startFlow()
	stopAtRows(8)
	wantRows(t, h.events(), append(ids(0, 6), ids(3, 5)...)...)
}

func TestAReplicaThatIsAheadOfABackupIsReloaded(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(twoTables)
	h := p.serve()
	h.backUpToFolder(nil)
	stopAtRow := func(id string) {
		h.stopOnce(id, "SELECT id FROM ice.db.a WHERE id = "+id, "SELECT id FROM ice.db.b WHERE id = "+id)
		db.wantReplicas(h.catalog(), "a", "b")
	}
	h.admin.launchFlow(flowName, h.spec)
	stopAtRow("5")
	id := h.backUp()

	db.sql(`DELETE FROM a WHERE id = 1; INSERT INTO a VALUES (6, 6); INSERT INTO b VALUES (6, 6)`)
	h.restore(id)
	h.startFlow()
	stopAtRow("6")

	// The slot no longer has what the backup would read next, so to go on would skip changes.
	db.sql(`DELETE FROM a WHERE id = 2; INSERT INTO a VALUES (7, 7); INSERT INTO b VALUES (7, 7)`)
	h.restore(id)
	h.wantAhead(obj{})
	h.wantAhead(obj{"acceptDuplicates": true}, "replication slot")
	h.startFlow("--fresh")
	stopAtRow("7")

	db.sql(`DELETE FROM a WHERE id = 3; INSERT INTO a VALUES (8, 8); INSERT INTO b VALUES (8, 8)`)
	h.restore(id)
	h.admin.cli(0, "flows", "resnapshot", flowName)
	h.startFlow("--accept-duplicates")
	stopAtRow("8")
}

func TestRowsThatWereOnlySpooledAreInTheBackup(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	files := p.spec["source"]
	db := p.readPostgres(`CREATE TABLE markers (key text PRIMARY KEY, generation bigint DEFAULT 0, n bigint DEFAULT 0)`)
	goIn(t, testbed.Checkout(t), "build", "-o", p.dir, "./examples/plugins/jsonb")
	p.spec["source"], p.spec["sink"] = files, obj{"type": "jsonb", "url": db.URL, "table": "events"}
	p.env = []string{"RUNNEL_MASTER_KEY=" + backupMasterKey, "RUNNEL_PLUGIN=" + filepath.Join(p.dir, "jsonb")}
	p.put("a.jsonl", ids(0, 3)...)
	h := p.serve()
	folder := h.backUpToFolder(nil)
	h.admin.launchFlow(flowName, h.spec)
	h.admin.awaitWords(flowPath(flowName), "events", "does not exist")
	h.backUp()
	h.process.signal(syscall.SIGKILL)
	h.process.wait()
	must(t, errors.Join(os.RemoveAll(h.dataDir), os.Remove(filepath.Join(p.input, "a.jsonl"))))

	db.sql(`CREATE TABLE events (doc jsonb)`)
	p.output("backup", "restore", "--from", folder)
	h = p.serve()
	h.startFlow()
	h.process.await("the rows", func() bool { return db.sql(`SELECT string_agg(doc->>'id', ' ' ORDER BY doc) FROM events`) == "0 1 2" })
}
