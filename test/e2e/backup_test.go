package e2e

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/runnelhq/runnel/test/testbed"
)

const backupMasterKey = "the-master-key-of-the-backups"

// backUpToFolder returns the folder that the hub's backups now go to.
func (h *hub) backUpToFolder(more obj) string {
	folder := filepath.Join(h.dir, "backups")
	h.admin.ok("POST /admin/backup/configure", with(obj{"path": folder}, more))
	return folder
}

func (h *hub) backUp() string {
	h.t.Helper()
	return h.admin.ok("POST /admin/backup/run", nil).wantFields("status", "COMPLETED", "notes", "").text("backupId")
}

func (h *hub) restore(id string) answer {
	h.t.Helper()
	done := h.admin.ok("POST /admin/backup/restore", obj{"backupId": id})
	h.admin.want(http.StatusUnauthorized, "GET /v1/api/flows", nil)
	h.admin = h.login("admin", adminPassword)
	return done
}

func (h *hub) backups() []string { return h.admin.ok("GET /admin/backup/list", nil).column("backupId") }

func s3Connection(id string, store *testbed.S3) obj {
	return obj{"id": id, "type": "s3", "properties": store.Config()}
}

func TestABackupBringsAnEmptyHubBack(t *testing.T) {
	t.Parallel()
	const password = "planted-kafka-8d41"
	p, store := newProject(t), testbed.MinIO(t)
	broker := p.readKafka(1, kfake.EnableSASL(), kfake.Superuser("PLAIN", "app", password))
	broker.ClientOptions = []kgo.Opt{kgo.SASL(plain.Auth{User: "app", Pass: password}.AsMechanism())}
	produce(t, broker, 0, `{"id":0}`, "planted-reject")
	p.env = []string{"RUNNEL_MASTER_KEY=" + backupMasterKey}
	old, path := p.serve(), flowPath(flowName)
	catalog := testbed.SQLCatalog("pg", testbed.Postgres(t), store.URL("warehouse")).WithS3(store)
	old.admin.ok("POST /admin/catalogs", obj{"name": "pg", "config": catalog.Config})
	old.admin.ok("POST /admin/connections", s3Connection("lake", store))
	old.admin.ok("POST /admin/connections", obj{"id": "prod", "type": "kafka", "properties": obj{
		"bootstrap.servers": broker.Addr, "security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN",
		"sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required username="app" password="` + password + `";`,
	}})
	ana := old.user("ana", allow("data:table:pg.*", "data:Insert"), allow("connection:prod", "connection:Use"))
	first := ana.launchFlow(flowName, with(p.spec, obj{"source": obj{"type": "kafka", "topic": topic, "connectionId": "prod"}, "sink": table("pg.db.events")}))
	ana.await(path, "keptRejects", "1")
	ana.ok("POST "+path+"/stop", nil)
	wantWords(t, old.admin.cli(0, "backup", "configure", store.URL("backups"), "--connection", "lake", "--interval-hours", "6"), "6 h", "14 backups")
	old.backUp()
	old.admin.ok("POST /admin/iam/groups", obj{"groupName": "only-in-the-newest"})
	id := old.backUp()
	want := string(old.admin.ok("GET /admin/iam/users", nil).body) + string(old.admin.ok("GET /admin/iam/groups", nil).body)
	old.process.stopServer()
	must(t, os.RemoveAll(old.dataDir))

	keys := []string{"AWS_ENDPOINT_URL=" + store.Endpoint, "AWS_ACCESS_KEY_ID=" + store.AccessKey, "AWS_SECRET_ACCESS_KEY=" + store.SecretKey}
	from := []string{"backup", "restore", "--from", store.URL("backups")}
	wantRestored := func(h *hub) caller {
		h.admin = h.login("admin", adminPassword)
		if got := string(h.admin.ok("GET /admin/iam/users", nil).body) + string(h.admin.ok("GET /admin/iam/groups", nil).body); got != want {
			t.Errorf("users and groups are\n%s\nwant\n%s", got, want)
		}
		h.admin.ok("GET /admin/backup/config", nil).wantFields("connectionId", "lake", "intervalHours", "6")
		wantSame(t, "own backups", h.admin.ok("GET /admin/backup/list", nil).column("own"), []string{"false", "false"})
		ana := h.login("ana", "ana-password-77")
		wantWords(t, ana.cli(0, "flows", "rejects", flowName), "planted-reject")
		wantNoSecretIn(t, h.dataDir, []string{password, store.SecretKey, backupMasterKey})
		return ana
	}

	// Into a running hub, which has a master key and a storage of its own.
	running := newProject(t).serve()
	running.env = keys
	running.admin.ok("POST /admin/connections", obj{"id": "lake", "type": "s3", "properties": with(store.Config(), obj{"s3.region": "eu-west-1"})})
	running.admin.ok("POST /admin/config/storage", obj{"connectionId": "lake", "s3Prefix": store.URL("files")})
	wantWords(t, running.admin.cli(2, from...), "another master key", "--key-file")
	running.write("saved.key", backupMasterKey+"\n")
	wantWords(t, running.admin.cli(1, append(from, "--key-file", "saved.key")...), "--replace")
	wantWords(t, running.admin.cli(0, append(from, "--key-file", "saved.key", "--replace")...), id, "lake-kept")
	running.restart(syscall.SIGKILL)
	wantRestored(running)
	running.admin.want(http.StatusConflict, "DELETE /admin/connections/lake-kept", nil, "the cluster's files")

	// Into no data directory at all.
	empty := newProject(t)
	for key, words := range map[string]string{"": "set RUNNEL_MASTER_KEY", "a-wrong-master-key-0123": "another master key", backupMasterKey: ""} {
		if empty.env = append(slices.Clip(keys), "RUNNEL_MASTER_KEY="+key); words != "" {
			refused := empty.launch(from...)
			refused.wantExit(2)
			wantWords(t, refused.stderr(), words)
		}
	}
	if _, err := os.Stat(empty.dataDir); err == nil {
		t.Error("a refused restore has made the data directory")
	}
	empty.env = append(slices.Clip(keys), p.env...)
	wantWords(t, empty.output(from...), id)
	empty.env = p.env
	ana = wantRestored(empty.serve())
	produce(t, broker, 0, `{"id":1}`)
	if job := ana.ok("POST "+path+"/start", nil).text("jobId"); job <= first {
		t.Errorf("the job %s follows %s", job, first)
	}
	ana.await(path, "totalProcessedRows", "2")
	ana.ok("POST "+path+"/stop", nil)
	wantRows(t, testbed.ReadIceberg(t, catalog, "db.events"), ids(0, 2)...)
}

func TestABadBackupChangesNothing(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	folder, path := h.backUpToFolder(nil), flowPath(flowName)
	h.put("a.jsonl", noise(400<<10))
	h.admin.launchFlow(flowName, h.spec)
	h.admin.await(path, "keptRejects", "1")
	good, bad := h.backUp(), h.backUp()
	h.admin.ok("POST /admin/iam/groups", obj{"groupName": "later"})
	file := filepath.Join(folder, bad+".backup")
	whole, err := os.ReadFile(file)
	must(t, err)
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/3] ^= 1
	for words, data := range map[string][]byte{"cut short": whole[:len(whole)-1], "bytes have changed": flipped} {
		must(t, os.WriteFile(file, data, 0o600))
		h.admin.want(http.StatusBadRequest, "POST /admin/backup/restore", obj{"backupId": bad}, "damaged", words, "nothing has changed", good)
	}
	h.admin.want(http.StatusBadRequest, "POST /admin/backup/restore", obj{"backupId": good, "masterKey": backupMasterKey}, "another master key")
	h.admin.want(http.StatusNotFound, "POST /admin/backup/restore", obj{"backupId": "../" + good}, "no backup")
	h.admin.ok("GET /admin/iam/groups/later", nil)
	h.admin.ok("GET "+path, nil).wantFields("status", "RUNNING", "retryCount", "0")

	// The good one deposes the running flow, and brings back what that had dropped.
	h.admin.ok("DELETE "+path+"/rejects?through=1", nil)
	h.restore(good)
	h.admin.want(http.StatusNotFound, "GET /admin/iam/groups/later", nil)
	h.admin.ok("GET "+path, nil).wantFields("status", "STOPPED", "keptRejects", "1")
	h.put("b.jsonl", `{"id":1}`)
	h.admin.ok("POST "+path+"/start", nil)
	h.admin.await(path, "totalProcessedRows", "1")
	if rejects := h.rejects(); len(rejects) != 1 || len(rejects[0].Payload) != 400<<10 {
		t.Errorf("the rejects are %.100v", rejects)
	}
	wantSame(t, "audited", h.admin.ok("GET /admin/audit?action=backup:Restore", nil).column("resource"), []string{"backup:" + good})
}

func TestAFullDiskCostsNoBackup(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=256k"); err != nil {
		t.Skipf("a small disk takes the right to mount: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	h := startHub(t)
	h.admin.ok("POST /admin/backup/configure", obj{"path": disk, "retention": 1})
	kept := h.backUp()
	h.put("a.jsonl", noise(1<<20))
	h.admin.launchFlow(flowName, h.spec)
	h.admin.await(flowPath(flowName), "keptRejects", "1")

	wantWords(t, h.admin.cli(1, "backup", "run"), "disk is full", "none removed")
	if left, _ := os.ReadDir(disk); len(left) != 1 || left[0].Name() != kept+".backup" {
		t.Errorf("the disk holds %v, want only %s", left, kept)
	}
	wantWords(t, h.admin.cli(0, "backup", "history"), "FAILED", "disk is full")
	wantWords(t, h.process.stderr(), "the backup failed")
	wantWords(t, string(h.nobody().ok("GET /metrics", nil).body), "runnel_backup_failing 1")

	// Nor does a restore change anything if the storage has no room for its files.
	h.backUpToFolder(nil)
	large, path := h.backUp(), flowPath(flowName)
	h.admin.ok("DELETE "+path+"/rejects?through=1", nil)
	h.admin.ok("POST /admin/config/storage", obj{"path": disk})
	wantWords(t, h.admin.cli(1, "backup", "restore", large), "nothing has changed", "no space left")
	h.admin.ok("GET "+path, nil).wantFields("status", "RUNNING", "keptRejects", "0")
	h.admin.cli(0, "backup", "restore", "--from", filepath.Join(disk, kept), "--replace")
}

func TestScheduledBackupsOutliveARestartAndAChangeOfKey(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	h.admin.want(http.StatusConflict, "POST /admin/backup/cron", obj{"cron": "@daily"}, "no place")
	h.admin.want(http.StatusBadRequest, "POST /admin/backup/configure", obj{"path": h.dataDir}, "outside the data directory")
	folder := h.backUpToFolder(obj{"retention": 2, "intervalHours": 1.5 / 3600})
	const foreign = "20200101T000000.000Z-other"
	h.write("backups/"+foreign+".backup", "another cluster's")
	for _, wrong := range []string{"0 2 * *", "0 0 30 2 *", "CRON_TZ=Mars 0 2 * * *"} {
		h.admin.want(http.StatusBadRequest, "POST /admin/backup/cron", obj{"cron": wrong}).wantFields("field", "cron")
	}
	wantWords(t, h.admin.cli(0, "backup", "cron", "@every 1s"), "@every 1s")
	h.restart(syscall.SIGKILL)
	h.process.await("backups of both kinds", func() bool {
		history := h.admin.ok("GET /admin/backup/history", nil)
		return hasWords(string(history.body), `"cron"`, `"interval"`) && strings.Count(string(history.body), "COMPLETED") > 2
	})
	h.admin.cli(0, "backup", "cron", "")
	wantWords(t, h.admin.cli(0, "backup", "configure", "--interval-hours", "0"), "by hand only", "2 backups")
	last := h.backUp()
	if all := h.backups(); len(all) != 3 || all[0] != last || all[2] != foreign {
		t.Errorf("the store holds %q", all)
	}

	must(t, os.Rename(filepath.Join(h.dataDir, "master.key"), filepath.Join(h.dir, "old.key")))
	oldKey, err := os.ReadFile(filepath.Join(h.dir, "old.key"))
	must(t, err)
	h.env = []string{"RUNNEL_OLD_MASTER_KEY=" + string(oldKey)}
	h.restart(syscall.SIGTERM)
	wantWords(t, h.admin.cli(0, "backup", "list"), "another master key")
	h.admin.cli(0, "backup", "restore", "--from", filepath.Join(folder, last), "--key-file", "old.key")
	h.env = nil
	h.restart(syscall.SIGTERM)
	h.admin = h.login("admin", adminPassword)
	wantWords(t, h.admin.cli(0, "backup", "off"), "off")
}

// With rejects and keys, each checkpoint adds files and merges others away.
func TestABusyFlowIsBackedUpWithAllItsFiles(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	p.set("sink", obj{"upsertKeys": []string{"id"}})
	p.spec["operations"], p.spec["checkpointIntervalMs"] = []obj{operation("FILTER", "6 / n > 0")}, 20
	h, path := p.serve(), flowPath(flowName)
	h.backUpToFolder(nil)
	h.admin.launchFlow(flowName, h.spec)
	var id string
	h.process.await("twenty checkpoints with rejects", func() bool {
		produce(t, broker, 0, `{"id":1,"n":0}`, `{"id":1,"n":1}`)
		segments, _ := filepath.Glob(filepath.Join(h.dataDir, "flows", "*", "rejects", "*"))
		id = h.backUp()
		return len(segments) > 20
	})
	produce(t, broker, 0, `{"id":2,"n":1}`)

	h.restore(id)
	kept := h.admin.ok("GET "+path, nil).text("keptRejects")
	if got := toJSON(len(h.rejects())); got != kept || len(kept) < 2 {
		t.Errorf("%s of %s rejects can be read", got, kept)
	}
	h.backUp() // which would note a file that the state names in vain
	h.startFlow("--accept-duplicates")
	h.stopOnce("2", "SELECT id FROM ice.db.events WHERE id = 2")
	// Only the restored trail knows that a newer row has followed each reject.
	delete(h.spec, "operations")
	h.admin.ok("PUT "+path, obj{"spec": h.spec})
	h.admin.ok("POST "+path+"/replay", nil).wantFields("replayed", "0", "stillRejected", "0")
	wantRows(t, h.events(), `{"id":1,"n":1}`, `{"id":2,"n":1}`)
}
