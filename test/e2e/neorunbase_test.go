package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

// PostgreSQL stands in for NeorunBase, on both sides.
func TestNeorunBasePollsIntoATable(t *testing.T) {
	p := newProject(t)
	db := p.readPostgres(`
		CREATE TABLE orders (id int, at timestamptz, amount numeric(10,3), total numeric(10,2), doc jsonb, due date);
		INSERT INTO orders SELECT g, '2026-01-01Z', g, g, '{"it''s": "\\"}', '2026-02-01' FROM generate_series(1, 2000) g;
		UPDATE orders SET amount = -1 WHERE id = 7;
		UPDATE orders SET amount = 0.001 WHERE id = 8;
		UPDATE orders SET due = 'infinity' WHERE id = 9;
		CREATE TABLE orders_copy (id bigint, at timestamp, amount numeric(10,2) CONSTRAINT positive CHECK (amount > 0), total numeric, doc jsonb, due date)`)
	p.spec["connections"] = []obj{{"id": "base", "type": "neorunbase", "properties": obj{"jdbcUrl": "jdbc:postgresql://127.0.0.1:" + db.server.Port + "/postgres", "username": "postgres"}}}
	node := obj{"type": "neorunbase", "mode": "jdbc", "connectionId": "base"}
	p.spec["source"] = with(node, obj{"pollQuery": "SELECT * FROM orders", "cursorColumn": "at", "batchSize": 300, "pollIntervalMs": 20})
	p.spec["sink"] = with(node, obj{"tableName": "{dataset}_copy"})

	run := p.start()
	run.await("the first rows", func() bool { return db.sql("SELECT count(*) > 0 FROM orders_copy") == "t" })
	run.signal(syscall.SIGKILL)
	run.wait()
	// One row joins the tie that has been read, and one follows it.
	db.sql("INSERT INTO orders (id, at, amount) VALUES (0, '2026-01-01Z', 1), (2001, '2026-01-02Z', 1)")
	p.runUntilIdle()
	wantCopyWithout := func(ids string) {
		t.Helper()
		rows := func(from string) []string {
			return strings.Split(db.sql("SELECT id, extract(epoch FROM at), amount::numeric(10,3), total, doc, due FROM "+from+" ORDER BY id"), "\n")
		}
		testbed.WantSame(t, "rows", rows("orders_copy"), rows("orders WHERE id NOT IN ("+ids+")"))
	}
	wantCopyWithout("7, 8, 9")
	reasons := map[string]int{}
	for _, r := range p.rejects() {
		reasons[r.Reason]++
	}
	if got := toJSON(reasons); got != `{"schema_mismatch":2,"sink_refused":1}` {
		t.Errorf("rejects = %s", got)
	}

	db.sql("ALTER TABLE orders_copy DROP CONSTRAINT positive, ALTER amount TYPE numeric(10,3)")
	wantWords(t, p.output("flows", "replay", flowName), "2 records replayed", "1 still rejected")
	wantCopyWithout("9")
}
