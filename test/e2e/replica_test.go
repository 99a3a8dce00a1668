package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/runnelhq/runnel/test/testbed"
)

// Ontul Flow's manual gives this spec. Only the connection is added to it.
const referenceReplica = `{
  "source": { "type": "cdc", "connector": "postgres", "connectionId": "pg-sales", "tables": ["public.orders"], "snapshot": "initial" },
  "operations": [
    { "type": "FILTER", "value": "amount > 50" },
    { "type": "SELECT", "value": "order_id, customer_id, amount" }
  ],
  "sink": { "type": "table", "table": "ice.sales.orders", "schemaEvolution": "add" },
  "errorSink": { "type": "table", "table": "ice.sales.orders_rejected" },
  "write": { "mode": "cdc", "keys": ["order_id"], "delete": "soft", "opColumn": "__op", "deletedFlag": "is_deleted", "deletedAt": "deleted_at" },
  "commitIntervalMs": 1000,
  "numWorkers": 2,
  "durationMs": 9999999999
}`

func TestReferenceReplicaRunsAsWritten(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(`CREATE TABLE orders (order_id bigint PRIMARY KEY, customer_id int, amount numeric(10,2), note text);
		INSERT INTO orders VALUES (1, 7, 60), (2, 7, 70), (3, 8, 80), (4, 8, 10), (5, 9, 20), (6, 9, 30)`)
	address, err := url.Parse(db.URL)
	must(t, err)
	p.spec = obj{"connections": []obj{{"id": "pg-sales", "type": "jdbc", "properties": obj{
		"url": "jdbc:postgresql://" + address.Host + address.Path, "username": "postgres", "password": "any-password",
	}}}}
	must(t, json.Unmarshal([]byte(referenceReplica), &p.spec))
	orders := func() *testbed.Table { return testbed.ReadIceberg(t, p.catalog(), "sales.orders") }

	hub := p.start()
	p.awaitRows(hub, "ice.sales.orders", 3)
	db.sql(`UPDATE orders SET amount = 5 WHERE order_id = 1; DELETE FROM orders WHERE order_id = 2; UPDATE orders SET amount = 55.5 WHERE order_id = 4`)
	p.awaitRows(hub, "ice.sales.orders", 4)
	hub.stop()
	before := orders()
	for _, row := range before.Rows {
		row["deleted_at"] = row["deleted_at"] != nil
	}
	wantRows(t, before,
		`{"order_id":1,"customer_id":7,"amount":"60.00","is_deleted":true,"deleted_at":true}`,
		`{"order_id":2,"customer_id":7,"amount":"70.00","is_deleted":true,"deleted_at":true}`,
		`{"order_id":3,"customer_id":8,"amount":"80.00","is_deleted":false,"deleted_at":false}`,
		`{"order_id":4,"customer_id":8,"amount":"55.50","is_deleted":false,"deleted_at":false}`)

	db.sql(`DELETE FROM orders WHERE order_id = 5; UPDATE orders SET amount = 31 WHERE order_id = 6`)
	p.runUntilIdle()
	if after := orders(); len(after.Snapshots) != len(before.Snapshots) || len(after.Rows) != 4 {
		t.Errorf("changes to keys that the replica never had made %+v of %+v", after, before)
	}
	wantWords(t, p.output("flows", "verify", flowName), "public.orders: equal, 2 rows")
}

const twoTables = `CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (id int PRIMARY KEY, n int);
	INSERT INTO a SELECT g, g FROM generate_series(1, 5) g; INSERT INTO b SELECT * FROM a;`

func TestVerifyTellsDamageFromChangesInFlightAndResnapshotMendsIt(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(twoTables)
	p.runUntilIdle()
	db.sql(`UPDATE a SET n = 0 WHERE id = 1; DELETE FROM a WHERE id = 2; UPDATE a SET id = 9 WHERE id = 3`)
	const slot = "SELECT confirmed_flush_lsn FROM pg_replication_slots"
	confirmed := db.sql(slot)
	wantWords(t, p.output("flows", "verify", flowName), "public.a: equal", "4 keys are in flight", "public.b: equal, 5 rows")
	if now := db.sql(slot); now != confirmed {
		t.Errorf("verify moved the slot from %s to %s", confirmed, now)
	}

	// One cell is wrong, and one row is under a key that the source does not have.
	testbed.Python(t, plantScript, p.dataDir, "db.a", "id", "4", "n")
	testbed.Python(t, plantScript, p.dataDir, "db.a", "id", "5", "id")
	hub := p.start()
	p.awaitState(hub, "public.a", "streaming")
	verify := p.launch("flows", "verify", flowName)
	verify.wantExit(1)
	wantWords(t, verify.stdout.String(), "differs under 3 keys", `different  {"id":4} in n`, `missing    {"id":5}`, `extra      {"id":6}`, "public.b: equal")

	p.output("flows", "resnapshot", flowName, "a")
	db.sql(`INSERT INTO b VALUES (6, 6)`)
	hub.await("the replicas to be equal", func() bool { return p.launch("flows", "verify", flowName).wait() == 0 })
	p.awaitRows(hub, "ice.db.b", 6)
	hub.stop()
	db.wantReplicas(p.catalog(), "a", "b")
}

func TestAStoppedFlowShowsItsLogAndDeletingItLeavesNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(twoTables)
	hub := p.start()
	p.awaitRows(hub, "ice.db.b", 5)
	p.launch("flows", "delete", flowName).wantExit(1)
	stop := p.launch("flows", "stop", flowName)
	stop.wantExit(0)
	hub.wantExit(0)
	for _, c := range []*command{stop, hub} {
		wantWords(t, c.stderr(), "Warning: replication slot", "WAL", "flows delete")
	}

	db.sql(`CREATE TABLE filler AS SELECT g FROM generate_series(1, 100000) g`)
	if kept := p.show().RetainedBytes; kept == nil || *kept < 3<<20 {
		t.Errorf("retainedBytes = %s, want megabytes", toJSON(kept))
	}
	p.output("flows", "delete", flowName)
	if left := db.sql(`SELECT slot_name FROM pg_replication_slots UNION ALL SELECT pubname FROM pg_publication`); left != "" {
		t.Errorf("left behind: %s", left)
	}
	db.wantReplicas(p.catalog(), "a", "b")
}

// The case pg-lost-slot.
func TestALostSlotFailsTheFlowUntilItIsReloaded(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(`CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)`)
	p.runUntilIdle()
	db.sql(`SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots; INSERT INTO t VALUES (2); DELETE FROM t WHERE id = 1`)
	p.runToFailure("replication slot", "runnel flows resnapshot "+flowName)
	wantRows(t, p.read("t"), `{"id":1}`)
	if slots := db.sql(`SELECT slot_name FROM pg_replication_slots`); slots != "" {
		t.Errorf("a slot was made unasked: %s", slots)
	}
	p.output("flows", "resnapshot", flowName)
	p.runUntilIdle()
	wantRows(t, p.read("t"), `{"id":2}`)
}

func TestATableIsParkedWhileTheOthersGoOn(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(twoTables + `CREATE TABLE keyless (id int); INSERT INTO keyless VALUES (1)`)
	hub := p.start()
	wantWords(t, p.awaitState(hub, "public.keyless", "parked"), "keyless")
	db.sql(`UPDATE keyless SET id = 2; INSERT INTO a VALUES (6, 6); CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)`)
	p.awaitRows(hub, "ice.db.a", 6)
	hub.stop()
	bounded := p.start("--until-idle")
	bounded.wantExit(1)
	wantWords(t, bounded.status().ErrorMessage, "public.keyless is parked")

	db.sql(`ALTER TABLE keyless ADD PRIMARY KEY (id)`)
	p.runUntilIdle()
	db.wantReplicas(p.catalog(), "a", "b", "keyless", "later")
}

func TestAReplicaFollowsEditsToItsFlow(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(twoTables)
	p.set("source", obj{"tables": []string{"public.a"}})
	p.spec["operations"] = []obj{operation("FILTER", "n > 30")}
	wantCounts(t, p.runUntilIdle(), 0, nil)
	p.spec["operations"] = []obj{operation("FILTER", "n > 3")}
	p.runUntilIdle()
	wantSame(t, "ids", column(p.read("a"), "id"), []string{"4", "5"})

	p.set("source", obj{"tables": []string{"public.a", "public.b"}})
	p.spec["operations"] = []obj{operation("FILTER", "n < 3")}
	p.runUntilIdle()
	wantSame(t, "ids", append(column(p.read("a"), "id"), column(p.read("b"), "id")...), []string{"1", "2", "1", "2"})

	db.sql(`DELETE FROM a WHERE id = 1`)
	delete(p.spec, "operations")
	p.runUntilIdle("--fresh")
	db.wantReplicas(p.catalog(), "a", "b")
	if slots := db.sql(`SELECT count(*) FROM pg_replication_slots`); slots != "1" {
		t.Errorf("%s slots", slots)
	}
}

// Each case runs its steps with a restart between them, in a table of its own.
func TestFieldCasesReachTheReplica(t *testing.T) {
	t.Parallel()
	const toasted = `CREATE TABLE $t (id int PRIMARY KEY, n int, big text); ALTER TABLE $t ALTER big SET STORAGE EXTERNAL;`
	const plain = `CREATE TABLE $t (id int PRIMARY KEY, v text NOT NULL); INSERT INTO $t VALUES (1, 'a');`
	const big = `INSERT INTO $t VALUES (1, 0, repeat('x', 10000));`
	cases := map[string][3]string{
		"pg_toast_together":     {toasted, big + `UPDATE $t SET n = 1`},
		"pg_toast_apart":        {toasted + big, `UPDATE $t SET n = 1`, `UPDATE $t SET id = 2`},
		"pg_toast_full":         {toasted + `ALTER TABLE $t REPLICA IDENTITY FULL`, big + `UPDATE $t SET n = 1`, `UPDATE $t SET big = NULL`},
		"pg_pk_update":          {plain, `UPDATE $t SET id = 2`, `INSERT INTO $t VALUES (1, 'b'); UPDATE $t SET id = id + 10`},
		"pg_replica_identity":   {plain, `DELETE FROM $t`},
		"pg_add_column_default": {plain, `ALTER TABLE $t ADD c int NOT NULL DEFAULT 11; INSERT INTO $t VALUES (2, 'b', 22)`},
		"pg_truncate":           {plain, `BEGIN; INSERT INTO $t VALUES (2, 'b'); TRUNCATE $t; INSERT INTO $t VALUES (3, 'c'); COMMIT`},
		"a_column_named_op":     {`CREATE TABLE $t (id int PRIMARY KEY, __op text); INSERT INTO $t VALUES (1, 'd')`, `INSERT INTO $t VALUES (2, 'd'), (3, NULL)`},
		"widened":               {plain, `ALTER TABLE $t ALTER id TYPE bigint; INSERT INTO $t VALUES (5000000000, 'b')`, `UPDATE $t SET v = 'z'`},
		"changed_key":           {plain, `ALTER TABLE $t DROP CONSTRAINT $t_pkey, ADD PRIMARY KEY (v); INSERT INTO $t VALUES (1, 'b')`, `DELETE FROM $t WHERE v = 'a'`},
		"pg_partitioned": {
			`CREATE TABLE $t (id int, r int, PRIMARY KEY (id, r)) PARTITION BY LIST (r); CREATE TABLE leaf1 PARTITION OF $t FOR VALUES IN (1)`,
			`CREATE TABLE leaf2 PARTITION OF $t FOR VALUES IN (2); INSERT INTO $t VALUES (1, 1), (2, 2); UPDATE $t SET r = 2 WHERE id = 1`,
		},
		"ice_partition_move": {
			`CREATE TABLE $t (id int PRIMARY KEY, region text); INSERT INTO $t VALUES (1, 'eu'), (2, 'eu')`,
			`UPDATE $t SET region = 'us' WHERE id = 1; DELETE FROM $t WHERE id = 2`,
		},
	}
	p := newProject(t)
	db := p.readPostgres("")
	p.spec["datasets"] = obj{"public.ice_partition_move": obj{"partitionBy": []string{"region"}}}
	for step := range 3 {
		var names []string
		for name, steps := range cases {
			db.sql(strings.ReplaceAll(steps[step], "$t", name))
			names = append(names, name)
		}
		if s := p.runUntilIdle(); s.RejectedRows > 0 {
			t.Errorf("rejected: %v", p.rejects())
		}
		db.wantReplicas(p.catalog(), names...)
		p.output("flows", "verify", flowName)
	}
}

// A part of the case pg-special-times.
func TestAValueThatCannotBeHeldRejectsItsRowUnlessItIsNotSelected(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(`CREATE TABLE t (id int PRIMARY KEY, until date); INSERT INTO t VALUES (1, 'infinity')`)
	wantCounts(t, p.runUntilIdle(), 0, map[string]int{"schema_mismatch": 1})
	wantWords(t, p.output("flows", "show", flowName), "diverged")
	verify := p.launch("flows", "verify", flowName)
	verify.wantExit(1)
	wantWords(t, verify.stdout.String(), "incomplete", "rejects 1 row", `"until"`)

	p.spec["operations"] = []obj{operation("SELECT", "id")}
	p.runUntilIdle()
	db.sql(`INSERT INTO t VALUES (2, 'infinity')`)
	wantCounts(t, p.runUntilIdle(), 1, nil)
	wantSame(t, "ids", column(p.read("t"), "id"), []string{"1", "2"})
	wantWords(t, p.output("flows", "verify", flowName), "equal, 2 rows")
}

func TestAHistoryHasEveryVersionOfOneCheckpoint(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(`CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')`)
	p.set("sink", obj{"write": obj{"mode": "cdc", "scd": obj{"type": 2}}})
	p.runUntilIdle()
	db.sql(`UPDATE t SET v = 'b'; UPDATE t SET v = 'c'; DELETE FROM t; INSERT INTO t VALUES (1, 'd')`)
	p.runUntilIdle()
	versions := map[any]testbed.Row{}
	history := p.read("t")
	for _, row := range history.Rows {
		versions[row["v"]] = row
	}
	wantSame(t, "versions", column(history, "v"), []string{"a", "b", "c", "d"})
	wantSame(t, "current", column(history, "is_current"), []string{"false", "false", "false", "true"})
	a, b, c, d := versions["a"], versions["b"], versions["c"], versions["d"]
	if a["valid_to"] != b["valid_from"] || b["valid_to"] != c["valid_from"] || fmt.Sprint(c["valid_to"]) >= fmt.Sprint(d["valid_from"]) || d["valid_to"] != nil {
		t.Errorf("the versions do not follow each other: %v", history.Rows)
	}
	p.output("flows", "verify", flowName)
}

// That the checkpoints keep their interval is measured by make bench.
func TestFortyTablesThroughASlowCatalog(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	names := sequence("t%d", 0, 40)
	each := func(statement string, tables []string) (all string) {
		for _, name := range tables {
			all += strings.ReplaceAll(statement, "$t", name)
		}
		return all
	}
	db := p.readPostgres(`CREATE DATABASE catalog;` + each(`CREATE TABLE $t (id int PRIMARY KEY, n int); INSERT INTO $t VALUES (1, 0), (2, 0);`, names))
	store := testbed.MinIO(t)
	direct, err := url.Parse(db.URL)
	must(t, err)
	through := func(host string) testbed.Catalog {
		return testbed.SQLCatalog("lake", "postgresql+psycopg2://postgres@"+host+"/catalog?sslmode=disable", store.URL("warehouse")).WithS3(store)
	}
	catalog := through(direct.Host)
	p.useCatalog(through(testbed.Slowed(t, direct.Host, 100*time.Millisecond)))
	p.set("sink", obj{"table": "lake.db.{dataset}"})
	p.runUntilIdle()

	const versions = `\c catalog
		SELECT metadata_location FROM iceberg_tables WHERE table_name LIKE 't3_' ORDER BY 1`
	quiet := db.sql(versions)
	hub := p.start()
	for round := range 3 {
		db.sql(each(`UPDATE $t SET n = n + 1;`, names[:30]))
		p.awaitQuery(hub, "SELECT n FROM lake.db.t29 WHERE id = 1", fmt.Sprint(round+1))
	}
	hub.stop()
	if now := db.sql(versions); now != quiet || strings.Count(quiet, "\n") != 9 {
		t.Errorf("the ten quiet tables were at\n%s\nand are at\n%s", quiet, now)
	}
	db.wantReplicas(catalog, names...)
}
