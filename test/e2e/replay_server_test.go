package e2e

import (
	"net/http"
	"testing"
)

func TestAServerReplaysForTheOwnerWhoHasTheRights(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	right := allow("data:table:ice.db.events", "data:Insert", "data:Update", "data:Delete")
	ana, path := h.user("ana", right), flowPath("events")
	h.set("sink", obj{"upsertKeys": []string{"id"}})
	h.spec["operations"] = []obj{operation("FILTER", "6 / n > 0")}
	h.spec["checkpointIntervalMs"] = 3_600_000 // so that no checkpoint holds the rejects yet
	h.put("1.jsonl", `{"id":1,"n":0}`, `{"id":1,"n":1}`, `{"id":2,"n":1}`, `{"id":2,"n":0}`)
	job := ana.launchFlow("events", h.spec)
	ana.await(path, "rejectedRows", "2")

	h.grant("ana")
	ana.want(http.StatusForbidden, "POST "+path+"/replay", nil, "ana lacks data:Insert")
	h.grant("ana", right)
	ana.ok("POST "+path+"/replay", nil).wantFields("replayed", "0", "stillRejected", "2", "rejectsByReason", `{"expression":2}`, "heldBecause", "{}")
	ana.await(path, "phase", "reading").wantFields("jobId", job, "rejectedRows", "2", "processedRows", "2", "retryCount", "0")
	ana.ok("POST "+path+"/stop", nil)
	delete(h.spec, "operations")
	ana.ok("PUT "+path, obj{"spec": h.spec})

	h.user("bob", right).want(http.StatusNotFound, "POST "+path+"/replay", nil)
	h.grant("ana")
	h.admin.want(http.StatusForbidden, "POST "+path+"/replay", nil, "ana lacks data:Insert")
	h.grant("ana", right)
	wantWords(t, ana.cli(0, "flows", "replay", "events"), "1 record replayed", "1 superseded")
	ana.ok("GET "+path, nil).wantFields("status", "READY", "totalProcessedRows", "3")
	wantRows(t, h.events(), `{"id":1,"n":1}`, `{"id":2,"n":0}`)
	wantSame(t, "audited replays", h.admin.ok("GET /admin/audit?action=flow:Replay", nil).column("decision"), []string{"ALLOW", "DENY", "DENY", "ALLOW", "DENY"})
}
