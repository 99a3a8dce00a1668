package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/runnelhq/runnel/test/testbed"
)

const storagePath = "/admin/config/storage"

func lakeOf(store *testbed.S3) obj {
	return obj{"endpoint": store.Endpoint, "accessKey": store.AccessKey, "secretKey": store.SecretKey, "pathStyle": true}
}

// objectsIn lists a bucket's keys, a line each.
func objectsIn(t *testing.T, store *testbed.S3) (keys string) {
	page, err := store.Client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &store.Bucket})
	must(t, err)
	for _, o := range page.Contents {
		keys += *o.Key + "\n"
	}
	return keys
}

func TestStorageIsSwitchedUnderARunningFlow(t *testing.T) {
	t.Parallel()
	h, store, path := startHub(t), testbed.MinIO(t), flowPath("events")
	me := h.admin
	me.ok("POST /admin/connections", obj{"id": "lake", "type": "s3", "properties": lakeOf(store)})
	me.ok("POST /admin/connections", obj{"id": "wrong", "type": "s3", "properties": with(lakeOf(store), obj{"secretKey": "not-the-key"})})
	h.put("1.jsonl", `{"id":1}`, "first-reject")
	job := me.launchFlow("events", h.spec)
	me.await(path, "keptRejects", "1")

	me.want(http.StatusBadGateway, "POST "+storagePath, obj{"connectionId": "wrong", "s3Prefix": store.URL("hub")}, "not changed", "SignatureDoesNotMatch")
	me.want(http.StatusBadGateway, "POST "+storagePath, obj{"connectionId": "lake", "s3Prefix": "s3://absent"}, "not changed", "NoSuchBucket")
	me.want(http.StatusBadRequest, "POST "+storagePath, obj{"connectionId": "absent", "s3Prefix": "s3://b"}, "no connection")
	me.want(http.StatusBadRequest, "POST "+storagePath, obj{"connectionId": "lake"}, "s3Prefix")
	me.want(http.StatusBadRequest, "POST "+storagePath, obj{"path": filepath.Join(h.dataDir, "x")}, "outside the data directory")
	me.want(http.StatusBadRequest, "POST "+storagePath, obj{"path": h.input}, "a folder of its own")
	me.ok("GET "+storagePath, nil).wantFields("shared", "false")

	wantWords(t, me.cli(0, "cluster", "storage", "--connection", "lake", "--s3-prefix", store.URL("hub/")), "Files go to s3://bucket/hub/runnel-")
	h.put("2.jsonl", `{"id":2}`, "second-reject")
	me.await(path, "keptRejects", "2")
	me.await(storagePath, "unmoved", "{}")
	h.process.await("all files in the bucket", func() bool {
		keys := objectsIn(t, store)
		return strings.Count(keys, "/rejects/") == 2 && hasWords(keys, "/logs/"+job, "/audit/")
	})
	me.want(http.StatusConflict, "DELETE /admin/connections/lake", nil, "the cluster's files")
	elsewhere := with(lakeOf(store), obj{"endpoint": testbed.MinIO(t).Endpoint})
	me.want(http.StatusConflict, "PUT /admin/connections/lake", obj{"properties": elsewhere}, "cannot find them")
	me.ok("PUT /admin/connections/lake", obj{"properties": with(lakeOf(store), obj{"region": store.Region})})

	// The node's own copy of the first is not needed any more.
	h.process.signal(syscall.SIGKILL)
	h.process.wait()
	must(t, os.RemoveAll(filepath.Join(h.dataDir, "flows")))
	h.boot()
	wantWords(t, me.cli(0, "flows", "rejects", "events", "--raw"), "first-reject\nsecond-reject\n")

	folder := filepath.Join(h.input, "storage")
	own := me.ok("POST "+storagePath, obj{"path": folder}).text("folder")
	me.await(storagePath, "former", "[]")
	h.process.await("an empty bucket", func() bool { return objectsIn(t, store) == "" })
	me.ok("DELETE /admin/connections/lake", nil)
	wantWords(t, me.cli(0, "flows", "rejects", "events", "--raw"), "first-reject\nsecond-reject\n")
	h.refuses(obj{"source": with(h.spec["source"].(obj), obj{"path": own})}, folder)

	wantWords(t, me.cli(0, "cluster", "storage", "--default"), "the data directory", "still in "+own)
	me.ok("POST "+path+"/stop", nil)
	wantRows(t, h.events(), `{"id":1}`, `{"id":2}`)
	me.ok("DELETE "+path, nil)
	me.await(storagePath, "former", "[]")
	if _, err := os.Stat(filepath.Join(own, "flows")); !os.IsNotExist(err) {
		t.Errorf("the deleted flow's files: %v", err)
	}
	wantSame(t, "audited switches", me.ok("GET /admin/audit?action=storage:Set", nil).column("query"),
		[]string{"each node's data directory", folder, "s3://bucket/hub through connection:lake"})
}

func TestAFlowWaitsForItsStorage(t *testing.T) {
	t.Parallel()
	h, path := startHub(t), flowPath("events")
	me, folder := h.admin, filepath.Join(h.dir, "mount")
	me.ok("POST "+storagePath, obj{"path": folder})
	h.put("1.jsonl", `{"id":1}`, "first-reject")
	me.launchFlow("events", h.spec)
	me.await(path, "keptRejects", "1")

	must(t, os.Rename(folder, folder+"-away"))
	h.put("2.jsonl", `{"id":2}`, "second-reject")
	h.process.await("the cause in the status", func() bool { return hasWords(string(me.ok("GET "+path, nil).body), "is it mounted") })
	wantWords(t, me.ok("GET "+storagePath, nil).text("problem"), "is it mounted")
	must(t, os.Rename(folder+"-away", folder))
	me.await(path, "keptRejects", "2")
	me.ok("POST "+path+"/stop", nil)
	wantWords(t, me.cli(0, "flows", "rejects", "events", "--raw"), "first-reject\nsecond-reject\n")
	wantRows(t, h.events(), `{"id":1}`, `{"id":2}`)
}

func TestSpoolsPassThroughS3(t *testing.T) {
	t.Parallel()
	p, store := newProject(t), testbed.MinIO(t)
	files := p.spec["source"]
	db := p.readPostgres(`CREATE TABLE events (doc jsonb); CREATE TABLE markers (key text PRIMARY KEY, generation bigint DEFAULT 0, n bigint DEFAULT 0)`)
	goIn(t, testbed.Checkout(t), "build", "-o", p.dir, "./examples/plugins/jsonb")
	p.spec["source"], p.spec["sink"] = files, obj{"type": "jsonb", "url": db.URL, "table": "events"}
	plugin := []string{"--plugin", filepath.Join(p.dir, "jsonb")}
	p.output("connections", "create", "lake", "--type", "s3", "--set", "endpoint="+store.Endpoint, "--set", "pathStyle=true",
		"--set", "accessKey="+store.AccessKey, "--set", "secretKey="+store.SecretKey)
	p.output("cluster", "storage", "--connection", "lake", "--s3-prefix", store.Bucket)

	// The commit cannot end, so the spool stays.
	p.runUntilIdle(plugin...)
	db.sql(`CREATE TABLE gate (shut bool); INSERT INTO gate VALUES (true);
		CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN WHILE EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NULL; END';
		CREATE TRIGGER wait BEFORE INSERT ON events EXECUTE FUNCTION wait()`)
	p.put("1.jsonl", ids(0, 100)...)
	hub := p.start(plugin...)
	hub.await("a commit that waits", func() bool {
		return db.sql(`SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'`) == "1"
	})
	hub.kill()
	wantWords(t, objectsIn(t, store), "/spool/")
	must(t, os.RemoveAll(filepath.Join(p.dataDir, "flows")))
	db.sql(`DELETE FROM gate`)

	p.runUntilIdle(plugin...)
	wantSame(t, "ids", strings.Fields(db.sql(`SELECT doc->>'id' FROM events`)), sequence("%d", 0, 100))
	if keys := objectsIn(t, store); strings.Contains(keys, "/spool/") {
		t.Errorf("left behind: %s", keys)
	}
}
