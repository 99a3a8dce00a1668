package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

func TestPreviewOfKafkaMovesNoOffset(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	broker := h.readKafka(1)
	produce(t, broker, 0, `{"id":1,"v":"a"}`, `{"id":2,"v":"b"}`, "broken", `{"id":3,"v":"c"}`)
	must(t, broker.CommitOffset("g", topic, 0, 1))
	h.set("source", obj{"groupId": "g", "autoOffsetReset": "latest"})
	h.spec["operations"] = []obj{operation("FILTER", "id > 1"), operation("SELECT", "UPPER(v) AS big")}
	preview := func(node string, limit int) answer {
		t.Helper()
		return h.admin.ok("POST /v1/api/flows/preview", obj{"spec": h.spec, "node": node, "limit": limit})
	}
	preview("source", 2).wantFields("dataset", topic, "columns", `["id","v"]`, "types", `["BIGINT","STRING"]`, "rows", `[[1,"a"],[2,"b"]]`)
	preview("operations[0]", 9).wantFields("rows", `[[2,"b"],[3,"c"]]`)
	wantWords(t, preview("output", 9).wantFields("columns", `["big"]`, "rows", `[["B"],["C"]]`).text("rejects"), "json_parse", "broken")
	wantWords(t, preview("sink", 9).wantFields("rows", "[]").text("note"), "does not exist")
	h.admin.want(http.StatusBadRequest, "POST /v1/api/flows/preview", obj{"spec": with(h.spec, obj{"operations": []obj{operation("FILTER", "idd > 1")}})}, `"id"`).
		wantFields("field", "operations[0].value")
	if offsets, err := broker.GroupOffsets("g", topic); err != nil || offsets[0] != 1 {
		t.Errorf("the group is at %v (%v), want 1", offsets, err)
	}
	wantSame(t, "tables", h.admin.ok("GET /admin/catalogs/ice/datasets", nil).column("name"), nil)

	h.admin.create("events", h.spec)
	h.admin.want(http.StatusConflict, "GET "+flowPath("events")+"/sample", nil, "not running")
	h.admin.ok("POST "+flowPath("events")+"/start", nil)
	h.admin.await(flowPath("events"), "totalProcessedRows", "2")
	wantWords(t, h.admin.ok("GET "+flowPath("events")+"/sample?waitMs=50", nil).wantFields("rows", "[]").text("note"), "no more rows came")
	go func() {
		for t.Context().Err() == nil && broker.Produce(topic, kafkabed.Values(0, `{"id":0,"v":"dropped"}`, `{"id":9,"v":"live"}`)...) == nil {
			time.Sleep(20 * time.Millisecond)
		}
	}()
	h.admin.ok("GET "+flowPath("events")+"/sample?limit=2&waitMs=60000", nil).wantFields("rows", `[["LIVE"],["LIVE"]]`)
	wantWords(t, h.admin.cli(0, "flows", "preview", "events", "--node", "sink", "--limit", "1000"), "big", "B\n")
}

func TestPreviewOfADatabaseMakesNoSlot(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	db := h.readPostgres(`CREATE TABLE a (id int PRIMARY KEY, price numeric(6,2)); CREATE TABLE b (id int PRIMARY KEY);
		INSERT INTO a SELECT i, i * 1.5 FROM generate_series(1, 5000) i; INSERT INTO b VALUES (7)`)
	h.spec["datasets"] = obj{"a": obj{"operations": []obj{operation("FILTER", "id = 4000")}}}
	preview := func(more obj) answer {
		t.Helper()
		return h.admin.do("POST /v1/api/flows/preview", with(obj{"spec": h.spec}, more))
	}
	preview(nil).wantFields("dataset", "public.a", "datasets", `["public.a","public.b"]`, "rows", "[[4000,6000.00]]")
	preview(obj{"node": "source", "limit": 1}).wantFields("rows", "[[1,1.50]]")
	preview(obj{"dataset": "b"}).wantFields("rows", "[[7]]")
	preview(obj{"dataset": "c"}).wantFields("field", "dataset")
	if left := db.sql("SELECT slot_name FROM pg_replication_slots UNION ALL SELECT pubname FROM pg_publication"); left != "" {
		t.Errorf("the preview has made %s", left)
	}
}

func TestConnectionsAndCatalogs(t *testing.T) {
	t.Parallel()
	h, store := startHub(t), testbed.MinIO(t)
	me := h.admin
	db, broker := h.readPostgres("CREATE SCHEMA shop; CREATE TABLE shop.orders (id int PRIMARY KEY)"), h.readKafka(1)
	lake := obj{"endpoint": store.Endpoint, "accessKey": store.AccessKey, "secretKey": store.SecretKey, "region": store.Region, "pathStyle": true}
	for id, c := range map[string]struct {
		kind       string
		properties obj
		datasets   []string
	}{
		"lake": {"S3", lake, []string{store.Bucket}},
		"pg":   {"jdbc", obj{"url": db.URL}, []string{"orders"}},
		"k":    {"kafka", obj{"bootstrap.servers": broker.Addr}, []string{topic}},
	} {
		me.ok("POST /admin/connections", obj{"id": id, "type": c.kind, "properties": c.properties}).wantFields("type", strings.ToLower(c.kind))
		me.ok("POST /admin/connections/test", obj{"id": id}).wantFields("success", "true")
		wantSame(t, "datasets of "+id, me.ok("GET /admin/connections/"+id+"/datasets", nil).column("name"), c.datasets)
	}
	me.want(http.StatusConflict, "POST /admin/connections", obj{"id": "k", "type": "kafka", "properties": obj{}}, "exists already")
	me.want(http.StatusBadRequest, "POST /admin/connections", obj{"id": "pg2", "type": "postgres", "properties": obj{"url": db.URL}}, "of type jdbc").wantFields("field", "type")
	me.ok("POST /admin/connections/test", obj{"type": "s3", "properties": with(lake, obj{"secretKey": "not-the-key"})}).wantFields("success", "false")

	// What is read can be sent back.
	var shown obj
	me.ok("GET /admin/connections/lake", nil).into(&shown)
	if secret := shown["properties"].(obj)["secretKey"]; secret != "***" {
		t.Errorf("the secret key reads back as %v", secret)
	}
	me.ok("PUT /admin/connections/lake", with(shown, obj{"description": "the lake"})).wantFields("description", "the lake")

	catalog := testbed.SQLCatalog("prod", db.URL, store.URL("warehouse"))
	me.ok("POST /admin/catalogs", obj{"name": "prod", "config": with(catalog.Config, obj{"connector": "iceberg", "s3.connectionId": "lake"})})
	me.ok("POST /admin/catalogs/test", obj{"name": "prod"}).wantFields("success", "true")
	produce(t, broker, 0, ids(0, 2)...)
	me.launchFlow("events", with(h.spec, obj{"source": obj{"type": "kafka", "connectionId": "k", "topic": topic}, "sink": table("prod.db.events")}))
	me.await(flowPath("events"), "totalProcessedRows", "2")
	me.ok("POST "+flowPath("events")+"/stop", nil)
	wantRows(t, testbed.ReadIceberg(t, catalog.WithS3(store), "db.events"), ids(0, 2)...)
	wantSame(t, "tables", me.ok("GET /admin/catalogs/prod/datasets", nil).column("name"), []string{"events"})
	user := h.user("ana")
	wantSame(t, "tables without a right", user.ok("GET /admin/catalogs/prod/datasets", nil).column("name"), nil)
	user.ok("GET /admin/catalogs/prod", nil).wantFields("config", "")

	me.want(http.StatusConflict, "PUT /admin/connections/k", obj{"properties": obj{"bootstrap.servers": "127.0.0.1:1"}}, "bootstrapServers", "events", "positions to keep")
	me.want(http.StatusConflict, "DELETE /admin/connections/k", nil, "used by events")
	me.want(http.StatusConflict, "DELETE /admin/connections/lake", nil, "used by catalog:prod")

	// The data directory's catalogs serve commands without a server too.
	h.process.stopServer()
	wantWords(t, h.output("sql", "SELECT COUNT(*) AS n FROM prod.db.events", "--json"), `{"n":2}`)
}
