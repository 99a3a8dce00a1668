package e2e

import (
	_ "embed"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

//go:embed queries.py
var queriesScript string

func (c caller) token() string { return strings.TrimPrefix(c.authorization, "Bearer ") }

// sql runs a statement that must succeed.
func (c caller) sql(format string, args ...any) answer {
	c.h.t.Helper()
	a := c.ok("POST /v1/api/sql", obj{"sql": fmt.Sprintf(format, args...)})
	if a.text("status") != "ok" {
		c.h.process.fatalf("%s: %s", fmt.Sprintf(format, args...), a.body)
	}
	return a
}

func (c caller) sqlFails(statement string, words ...string) answer {
	c.h.t.Helper()
	return c.want(http.StatusOK, "POST /v1/api/sql", obj{"sql": statement}, words...).wantFields("status", "error")
}

func jobPath(id string) string { return "/v1/api/job/status/" + id }

func hasEnded(job answer) bool { return job.text("endTime") != "" }

// ended waits for a job's end, and expects a status.
func (c caller) ended(id, status string) (job answer) {
	c.h.t.Helper()
	c.h.process.await("the end of "+id, func() bool {
		job = c.ok("GET "+jobPath(id), nil)
		return hasEnded(job)
	})
	if job.text("status") != status {
		c.h.t.Fatalf("%s is not %s: %s\n%s", id, status, job.body, c.logOf(id))
	}
	return job
}

func (c caller) submit(job obj) string {
	c.h.t.Helper()
	return c.ok("POST /v1/api/job/submit", job).wantFields("status", "SUBMITTED").text("jobId")
}

func (c caller) logOf(id string) string {
	var log struct{ Lines []string }
	c.ok("GET /v1/api/job/"+id+"/log", nil).into(&log)
	return strings.Join(log.Lines, "\n")
}

func (h *hub) connectPostgres(setup string) *database {
	db := h.readPostgres(setup)
	h.admin.ok("POST /admin/connections", obj{"id": "pg", "type": "jdbc", "properties": obj{"url": db.URL}})
	return db
}

func TestBatchResultsEqualDuckDBs(t *testing.T) {
	t.Parallel()
	data := testbed.VegaDatasets(t)
	h := startHub(t, "--allow-path", data)
	db := h.connectPostgres("CREATE TABLE routes (origin text, destination varchar(3), flights int, share numeric(9, 3) GENERATED ALWAYS AS (flights * 0.001) STORED)")
	h.admin.sql("INSERT INTO pg.public.routes SELECT * FROM FILES('%s/flights-airport.csv', inferTypes => true)", data).wantFields("commandTag", "INSERT 5366")
	wantWords(t, db.sql("SELECT count(*), sum(flights) FROM routes"), "5366|7009728")
	checkout := testbed.Checkout(t)
	out := testbed.Python(t, queriesScript, filepath.Join(checkout, "sdk", "python"), h.url, h.admin.token(), data, filepath.Join(checkout, "test", "e2e", "testdata", "queries.sql"))
	if out != "51 agree\n" {
		t.Error(out)
	}
}

func TestStatementsMakeFillAndDropTables(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	me := h.admin
	me.sql("CREATE TABLE ice.db.t (id BIGINT NOT NULL, `a note` STRING, d DATE, m DECIMAL(9, 2)) PARTITIONED BY (d) WITH ('owner.team' = 'x')").wantFields("commandTag", "CREATE TABLE")
	me.sql("INSERT INTO ice.db.t VALUES (1, 'it''s', '2026-01-01', 1.5), (2, NULL, '2026-01-02', 7)").wantFields("commandTag", "INSERT 2", "rowCount", "2")
	me.sql("INSERT INTO ice.db.t (d, ID) SELECT d, id + 10 FROM ice.db.t WHERE id = 2")
	me.sql("INSERT INTO ice.db.t BY NAME SELECT * FROM ice.db.t WHERE id = 0").wantFields("rowCount", "0")
	for statement, words := range map[string]string{
		"INSERT INTO ice.db.t (id) VALUES (5), (NULL)":                 `"id" has no value`,
		"INSERT INTO ice.db.t (id, m) VALUES (5, 1.001)":               "does not fit",
		"INSERT INTO ice.db.t BY NAME SELECT 5 AS id, 1 AS other":      `no column "other"`,
		"INSERT INTO ice.db.t VALUES (5)":                              "has 1 columns",
		"INSERT INTO ice.db.absent VALUES (5)":                         "does not exist",
		"CREATE TABLE ice.db.t AS SELECT 1 AS id":                      "exists already",
		"CREATE TABLE ice.db.u AS SELECT 1 / (id - 12) FROM ice.db.t":  "by zero",
		"CREATE TABLE ice.db.u AS SELECT NULL AS x":                    "no type",
		"DROP TABLE ice.db.u":                                          "does not exist",
		"SELECT SUM(x) FROM (VALUES (9223372036854775807), (1)) t (x)": "does not fit BIGINT",
		"SELECT nope FROM ice.db.t":                                    "line 1, column 8",
		"SELECT * FROM FILES('/etc/passwd')":                           "--allow-path",
	} {
		me.sqlFails(statement, words)
	}
	me.sql("WITH z (x) AS (VALUES (0e0), (-1e0 * 0e0)) SELECT COUNT(*), COUNT(DISTINCT a.x) FROM z a JOIN z b ON a.x = b.x GROUP BY b.x").wantFields("rows", "[[4,1]]")
	me.sql("SELECT SUM(x) FROM (VALUES (9223372036854775807), (1), (-2)) t (x)").wantFields("rows", "[[9223372036854775806]]")
	me.sql("CREATE TABLE IF NOT EXISTS ice.db.t AS SELECT 1 AS id")
	me.sql("DROP TABLE IF EXISTS ice.db.u")
	table := testbed.ReadIceberg(t, h.catalog(), "db.t")
	wantRows(t, table, `{"id":1,"a note":"it's","d":"2026-01-01","m":"1.50"}`, `{"id":2,"a note":null,"d":"2026-01-02","m":"7.00"}`, `{"id":12,"a note":null,"d":"2026-01-02","m":null}`)
	if len(table.Snapshots) != 2 || !table.Schema[0].Required || table.Properties["owner.team"] != "x" {
		t.Errorf("the table has the snapshots %v, the columns %v and the properties %v", table.Snapshots, table.Schema, table.Properties)
	}
	me.sql("SHOW TABLES").wantFields("rows", `[["ice","db","t"]]`)
	me.sql("DESCRIBE ice.db.t").wantFields("rows", `[["id","BIGINT"],["a note","STRING"],["d","DATE"],["m","DECIMAL(9, 2)"]]`)

	// A query that still works without a file has not opened it.
	for _, f := range table.Files {
		if strings.Contains(fmt.Sprint(f.Partition), "01-01") || fmt.Sprint(f.Partition) == "[20454]" {
			must(t, os.Remove(strings.TrimPrefix(f.Path, "file://")))
		}
	}
	me.sql("SELECT SUM(id) FROM ice.db.t WHERE d > DATE '2026-01-01'").wantFields("rows", "[[14]]")
	me.sql("SELECT id FROM ice.db.t WHERE id IN (12, 13)").wantFields("rows", "[[12]]")
	me.sqlFails("SELECT SUM(id) FROM ice.db.t", "no such file")
	me.sql("DROP TABLE ice.db.t")
	me.sql("SHOW TABLES FROM ice.db").wantFields("rows", "[]")

	// Columns that only the last records have are not lost.
	h.put("a.jsonl", ids(0, 200_000)...)
	h.put("b.jsonl", `{"id":-1,"late":"x"}`)
	me.sql("CREATE TABLE ice.db.all_of_it AS SELECT * FROM FILES('%s')", h.input).wantFields("rowCount", "200001")
	me.sql("SELECT COUNT(*), COUNT(DISTINCT id), MAX(late) FROM ice.db.all_of_it").wantFields("rows", `[[200001,200001,"x"]]`)
	me.sqlFails(fmt.Sprintf("SELECT late FROM FILES('%s')", h.input), "sample => 'all'")
	me.sql("SELECT MAX(late) FROM FILES('%s', sample => 'all')", h.input).wantFields("rows", `[["x"]]`)
	me.sql("SELECT id FROM FILES('%s')", h.input).wantFields("rowCount", "200001")
	h.put("c.jsonl", `{"id":0.5}`)
	me.sql("SELECT SUM(id) FROM FILES('%s')", h.input).wantFields("rows", "[[19999899999.5]]")
	h.put("c.jsonl", `{"id":"many"}`)
	me.sqlFails(fmt.Sprintf("SELECT SUM(id) FROM FILES('%s')", h.input), "c.jsonl:1", "schema.NAME")
	me.sql("SELECT COUNT(*) FROM FILES('%s')", h.input).wantFields("rows", "[[200002]]")
	me.sql("SELECT COUNT(id) FROM FILES('%s/*.csv', schema.id => 'BIGINT')", h.input).wantFields("rows", "[[0]]")
	h.put("c.jsonl", "broken")
	me.sqlFails(fmt.Sprintf("INSERT INTO ice.db.all_of_it (id) SELECT id FROM FILES('%s')", h.input), "c.jsonl:1")
	me.sql("SELECT COUNT(*) FROM ice.db.all_of_it").wantFields("rows", "[[200001]]")

	me.ok("POST /admin/cluster/maintenance", obj{"enabled": true})
	me.want(http.StatusServiceUnavailable, "POST /v1/api/sql", obj{"sql": "DROP TABLE ice.db.all_of_it"}, "maintenance")
	me.sql("SELECT 1")
}

func TestStatementsWorkWithoutAServer(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.put("a.jsonl", ids(0, 3)...)
	p.output("sql", fmt.Sprintf("CREATE TABLE ice.db.events AS SELECT * FROM FILES('%s') WHERE id > 0", p.input))
	wantWords(t, p.output("sql", "SHOW TABLES"), "events")
	wantRows(t, p.events(), ids(1, 3)...)

	p.set("sink", obj{"table": "ice.db.keyed", "upsertKeys": []string{"id"}})
	p.runUntilIdle()
	insert := p.launch("sql", "INSERT INTO ice.db.keyed VALUES (1)")
	insert.wantExit(2)
	wantWords(t, insert.stderr(), "has a key")
}

func TestStatementsUseADatabasesTables(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	db := h.connectPostgres(`CREATE TABLE "Odd name" (id int PRIMARY KEY, note text, secret text); CREATE VIEW asked AS SELECT *, current_query() AS query FROM "Odd name";
		CREATE VIEW slow AS SELECT i FROM generate_series(1, 2) i WHERE i = 1 OR pg_sleep(600) IS NULL;
		CREATE VIEW stuck AS SELECT 1 AS i WHERE pg_sleep(600) IS NULL`)
	me := h.admin
	me.sql("INSERT INTO pg.public.`Odd name` (id, note) VALUES (1, 'a'), (2, 'b''); DROP TABLE x; --')")
	me.sqlFails("INSERT INTO pg.public.`Odd name` (id) VALUES (3), (1), (4)", "duplicate key")
	wantWords(t, db.sql(`SELECT string_agg(id || note, ',' ORDER BY id) || '.' FROM "Odd name"`), "1a,2b'); DROP TABLE x; --.")
	asked := me.sql("SELECT query FROM pg.asked WHERE id < 2 AND note = 'a'").text("rows")
	if !hasWords(asked, `\"id\" < 2`, `\"note\" = 'a'`) || strings.Contains(asked, "secret") {
		t.Errorf("the database was asked %s", asked)
	}
	me.sql("SELECT id FROM pg.asked WHERE note = 'b''); DROP TABLE x; --'").wantFields("rows", "[[2]]")
	me.sqlFails("DROP TABLE pg.public.asked", "its owner's")
	wantWords(t, me.sql("SHOW TABLES FROM pg.public").text("rows"), `["pg","public","Odd name"]`)

	id := me.submit(obj{"type": "BATCH", "sql": "SELECT * FROM pg.stuck"})
	me.await(jobPath(id), "status", "PLANNING")
	me.ok("POST /v1/api/job/kill/"+id, nil)
	me.ended(id, "KILLED")

	id = me.submit(obj{"type": "BATCH", "sql": "CREATE TABLE ice.db.never AS SELECT * FROM pg.slow"})
	h.process.await("the new table", func() bool { return hasWords(me.sql("SHOW TABLES").text("rows"), "never") })
	me.ok("GET "+jobPath(id), nil).wantFields("status", "RUNNING", "type", "BATCH")
	again := me.submit(obj{"type": "BATCH", "sql": "CREATE TABLE IF NOT EXISTS ice.db.never AS SELECT 7 AS other"})
	h.process.await("the second to wait", func() bool { return hasWords(me.logOf(again), "waiting for the job") })
	me.ok("POST /v1/api/job/kill/"+id, nil).wantFields("killed", "true")
	me.ended(id, "KILLED")
	me.ended(again, "COMPLETED")
	wantRows(t, testbed.ReadIceberg(t, h.catalog(), "db.never"), `{"other":7}`)
}

func TestStatementsNeedRightsAndLeaveTraces(t *testing.T) {
	t.Parallel()
	h, store := startHub(t), testbed.MinIO(t)
	h.admin.ok("POST /admin/connections", obj{"id": "pg", "type": "jdbc", "properties": obj{"url": "postgres://nobody@127.0.0.1:1/x"}})
	h.admin.sql("CREATE TABLE ice.raw.a AS SELECT 1 AS id")
	h.admin.sql("CREATE TABLE ice.raw.hidden AS SELECT 2 AS id")
	read := allow("data:table:ice.raw.a", "data:Select")
	ana := h.user("ana", read)
	const copying = "CREATE TABLE ice.mart.b AS SELECT * FROM ice.raw.a"
	for statement, right := range map[string]string{
		"SELECT * FROM ice.raw.a JOIN ice.`raw`.hidden h ON TRUE": "data:Select on data:table:ice.raw.hidden", "DESCRIBE ice.raw.hidden": "data:Select",
		copying: "data:CreateTable", "INSERT INTO ice.raw.a VALUES (3)": "data:Insert", "DROP TABLE ice.raw.a": "data:AlterTable",
		"SELECT * FROM pg.public.t": "connection:Use",
	} {
		ana.sqlFails(statement, right).wantFields("code", "forbidden")
	}
	ana.want(http.StatusForbidden, "POST /v1/api/job/submit", obj{"type": "BATCH", "sql": copying})
	ana.sql("SHOW TABLES").wantFields("rows", `[["ice","raw","a"]]`)
	ana.sql("SHOW CATALOGS").wantFields("rows", `[["ice"]]`)
	h.grant("ana", read, allow("data:table:ice.mart.*", "data:CreateTable", "data:Insert"))
	ana.ended(ana.submit(obj{"type": "BATCH", "name": "copy", "sql": copying}), "COMPLETED").wantFields("processedRows", "1", "username", "ana")
	h.process.await("lineage", func() bool {
		return hasWords(string(ana.ok("GET /admin/lineage/graph", nil).body), "ice.raw.a", "ice.mart.b", "copy")
	})
	wantWords(t, string(h.admin.ok("GET /admin/audit?user=ana&action=data:CreateTable", nil).body), `"ALLOW"`, `"DENY"`, copying)

	store.Put(t, "in/a.jsonl", jsonLines(`{"id":7}`))
	files := fmt.Sprintf("FILES('%s', s3.endpoint => '%s', s3.pathStyle => true, s3.accessKey => '%s', s3.secretKey => '%s')", store.URL("in/"), store.Endpoint, store.AccessKey, store.SecretKey)
	id := ana.submit(obj{"type": "BATCH", "sql": "INSERT INTO ice.mart.b SELECT * FROM " + files})
	ana.ended(id, "COMPLETED")
	ana.sqlFails("SELECT nope FROM "+files, "nope")
	wantWords(t, ana.logOf(id)+string(h.admin.ok("GET /admin/audit", nil).body), "s3.secretKey => '***'")
	wantRows(t, testbed.ReadIceberg(t, h.catalog(), "mart.b"), `{"id":1}`, `{"id":7}`)
	h.process.stopServer()
	seen := h.replies.String() + h.process.stderr()
	must(t, filepath.WalkDir(h.dataDir, func(path string, _ os.DirEntry, err error) error {
		if text, _ := os.ReadFile(path); !strings.Contains(path, "plugins") {
			seen += string(text)
		}
		return err
	}))
	if strings.Contains(seen, store.SecretKey) {
		t.Error("the store's key is in a reply, a log or the data directory")
	}
}

func TestASortAndAJoinSpill(t *testing.T) {
	t.Parallel()
	testbed.NeedProc(t)
	data := testbed.VegaDatasets(t)
	p := newProject(t)
	p.env = []string{"GOGC=100"}
	h := p.serve("--allow-path", data, "--query-memory-mb", "16")
	flights := "'" + data + "/flights-3m.parquet'"
	for _, query := range []string{
		"SELECT delay, distance, origin FROM FILES(%s) ORDER BY distance, delay, origin, destination, `date` LIMIT 3 OFFSET 2999000",
		"SELECT COUNT(*), SUM(a.delay - b.distance) FROM FILES(%[1]s) a JOIN FILES(%[1]s) b ON a.`date` = b.`date` AND a.origin = b.destination AND a.distance = b.distance",
	} {
		query = fmt.Sprintf(query, flights)
		want := testbed.Python(t, "import duckdb, json, sys; duckdb.sql('SET enable_progress_bar = false'); print(json.dumps(duckdb.sql(sys.argv[1]).fetchall(), separators=',:'), end='')",
			strings.NewReplacer("FILES(", "read_parquet(", "`", `"`).Replace(query))
		h.admin.sql("%s", query).wantFields("rows", want)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", h.process.pid))
	must(t, err)
	var peakKB int
	_, after, _ := strings.Cut(string(status), "VmHWM:")
	// Held whole, the join's rows take 300 MB. The rest is the server's own, and the tests' lazy collector.
	if _, err := fmt.Sscan(after, &peakKB); err != nil || peakKB > 250_000 && !testbed.Racing() {
		t.Errorf("the server's peak is %d kB (%v)", peakKB, err)
	}
	t.Logf("the server's peak is %d kB", peakKB)
	if left, _ := os.ReadDir(filepath.Join(h.dataDir, "scratch")); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
