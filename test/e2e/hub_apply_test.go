package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestApplyMakesFlowsEqualToAFolder(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	produce(t, broker, 0, ids(0, 3)...)
	p.env = []string{"BROKER=" + broker.Addr}
	h := p.serve()
	me := h.admin
	const orders = "source: {type: kafka, connectionId: prod, topic: orders}\ncommitIntervalMs: 100\nsink:\n  table: ice.db.events\n"
	files := fmt.Sprintf(`{"name": "from files", "source": {"type": "file", "path": %q, "format": "json"}, "sink": {"type": "console"}}`, h.input)
	h.write("flows/shared.yaml", "connections:\n  - {id: prod, type: kafka, properties: {bootstrap.servers: '${BROKER}'}}\n")
	h.write("flows/orders.yaml", orders)
	h.write("flows/team/files.json", files)
	h.write("flows/README.md", "not a flow")
	h.write("flows/.github/ci.yml", "not: a flow")

	empty := h.everything()
	wantWords(t, me.cli(0, "flows", "apply", "flows", "--dry-run"), "connection prod: would be created", "flow orders: would be created", "flow from files: would be created")
	if h.everything() != empty {
		t.Error("a dry run has changed the state")
	}
	wantWords(t, me.cli(0, "flows", "apply", "flows", "--start"), "connection prod: created", "flow orders: created, started")
	me.await(flowPath("orders"), "totalProcessedRows", "3")
	if again := me.cli(0, "flows", "apply", "flows", "--start"); strings.Count(again, ": unchanged\n") != 3 {
		t.Errorf("applying again says:\n%s", again)
	}
	wantWords(t, me.cli(0, "flows", "validate", "flows"), "orders.yaml is valid")

	h.write("flows/team/files.json", strings.Replace(files, "{", `{"description": "new", `, 1))
	h.write("flows/orders.yaml", orders+"  partitonBy: [id]\n")
	wantWords(t, me.cli(2, "flows", "apply", "flows", "--restart"), `flows/orders.yaml:5: sink.partitonBy: unknown key (did you mean "partitionBy"?)`)
	h.write("flows/orders.yaml", strings.Replace(orders, "100", "150", 1))
	wantWords(t, me.cli(0, "flows", "apply", "flows", "--dry-run"), "flow orders: would be updated (it is running)\n  - commitIntervalMs: 100\n  + commitIntervalMs: 150\n")
	wantWords(t, me.cli(1, "flows", "apply", "flows"), "flow orders has changed, and is running", "--restart", "no flow was changed")
	wantSame(t, "revisions", me.ok("GET /v1/api/flows", nil).column("revision"), []string{"1", "1"})
	wantWords(t, me.cli(0, "flows", "apply", "flows", "--restart"), "flow orders: updated, started")
	produce(t, broker, 0, ids(3, 4)...)
	me.await(flowPath("orders"), "totalProcessedRows", "4")

	wantWords(t, me.cli(0, "flows", "stop", "orders"), "orders is STOPPED")
	wantRows(t, h.events(), ids(0, 4)...)
	wantWords(t, me.cli(0, "flows", "runs", "orders"), "flow-orders", "STOPPED", "admin")
	wantWords(t, me.cli(0, "flows", "logs", "orders", "-f"), "started", "STOPPED rows=1")
	wantWords(t, me.cli(0, "flows", "start", "orders"), "orders is RUNNING (reading)")
	wantWords(t, me.cli(0, "__complete", "flows", "show", ""), "from files\norders\n")
	wantWords(t, me.cli(0, "__complete", "connections", "test", ""), "prod\n")
	wantWords(t, me.cli(0, "connections", "datasets", "prod"), topic)
	me.cli(0, "connections", "update", "prod", "--set", "client.id=runnel-test")
	wantWords(t, me.cli(0, "connections", "show", "prod"), "client.id: runnel-test", broker.Addr)

	h.write("job.yaml", "source: {type: kafka, connectionId: prod, topic: orders}\nsink: {type: console}\ndurationMs: 3000\n")
	wantWords(t, me.cli(0, "submit", "job.yaml"), `{"id":3}`, "COMPLETED")
	wantWords(t, me.cli(0, "jobs", "list"), " job ", "COMPLETED")

	// Whoever is no admin keeps a file's connections inside its flow.
	h.write("mine.yaml", strings.Replace(orders, "prod", "mine", 1)+"connections: [{id: mine, type: kafka, properties: {bootstrap.servers: '${BROKER}'}}]\n")
	ana := h.user("ana", allow("data:table:*", "data:Insert"))
	wantWords(t, ana.cli(0, "flows", "apply", "mine.yaml", "--start"), "Only an admin", "flow mine: created, started")
	wantSame(t, "connections", me.ok("GET /admin/connections", nil).column("id"), []string{"prod"})
	wantWords(t, ana.cli(1, "flows", "apply", "flows/team"), `the name "from files" is taken`)
}

func TestARefusedApplyChangesNoConnection(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	me := h.admin
	const shared = "connections: [{id: prod, type: kafka, properties: {bootstrap.servers: '127.0.0.1:1', client.id: %s}}]\n"
	h.write("flows/shared.yaml", fmt.Sprintf(shared, "first"))
	me.cli(0, "flows", "apply", "flows")

	h.write("flows/shared.yaml", fmt.Sprintf(shared, "second"))
	h.write("flows/orders.yaml", "source: {type: kafka, connectionId: prod, topic: orders}\nsink: {type: consol}\n")
	wantWords(t, me.cli(2, "flows", "apply", "flows"), "orders.yaml:2")
	wantWords(t, me.cli(0, "connections", "show", "prod"), "client.id: first")
}

func TestApplyTellsOfAFlowThatFailsAtItsStart(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	h.write("lost.yaml", fmt.Sprintf("source: {type: file, path: %q}\nsink: {type: console}\n", h.input+"/missing.jsonl"))
	wantWords(t, h.admin.cli(1, "flows", "apply", "lost.yaml", "--start"), "flow lost is saved, and has failed", "missing.jsonl")
}
