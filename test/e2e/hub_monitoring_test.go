package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/runnelhq/runnel/test/testbed"
)

// serveWithLineage starts a server that tells an OpenLineage endpoint.
func (p *project) serveWithLineage(url string) *hub {
	p.t.Helper()
	p.env = []string{"RUNNEL_OPENLINEAGE_API_KEY=lineage-key"}
	return p.serve("--openlineage-url", url)
}

// awaitWords polls a path until its answer has all the words.
func (c caller) awaitWords(path string, words ...string) (text string) {
	c.h.t.Helper()
	c.h.process.await(fmt.Sprint(path, " with ", words), func() bool {
		text = string(c.ok("GET "+path, nil).body)
		return hasWords(text, words...)
	})
	return text
}

func TestLineageFollowsColumnsThroughASelect(t *testing.T) {
	t.Parallel()
	p, endpoint := newProject(t), testbed.StartOpenLineage(t, "lineage-key")
	p.keepRejects()
	p.spec["operations"] = []obj{operation("FILTER", "region = 'eu'"), operation("SELECT", "id AS order_id, price * qty AS total")}
	h, source := p.serveWithLineage(endpoint.URL), "file://"+p.input
	h.admin.launchFlow("orders", p.spec)
	h.admin.awaitWords("/admin/lineage/graph?root=ice.db.events&direction=upstream", `"source":"`+source+`","target":"ice.db.events","job":"flow-orders"`)

	p.put("a.json", `{"id":1,"price":2.5,"qty":2,"region":"eu","note":"x"}`)
	h.admin.awaitWords("/admin/lineage/columns?table=ice.db.events", "total")
	h.restart(syscall.SIGTERM)
	var lineage struct {
		Columns []struct{ SourceColumn, Column, Kind string }
	}
	h.admin.ok("GET /admin/lineage/columns?table=ice.db.events", nil).into(&lineage)
	if got := fmt.Sprint(lineage.Columns); got != "[{id order_id IDENTITY} {price total TRANSFORMATION} {qty total TRANSFORMATION} {region  FILTER}]" {
		t.Errorf("after a restart, the columns are %s", got)
	}
	wantWords(t, p.output("lineage", "columns", "ice.db.events"), "order_id", "IDENTITY")
	wantWords(t, p.output("lineage", "impact", source, "--json"), "ice.db.events", "ice.db.rejected")
	wantWords(t, p.output("lineage", "graph"), "ice.db.rejected (rejects)")
	h.admin.want(400, "GET /admin/lineage/graph?direction=sideways", nil, "direction")
	h.admin.want(400, "GET /admin/lineage/columns", nil, "table")

	h.admin.awaitWords("/v1/api/flows/orders", `"phase":"reading"`)
	h.admin.ok("POST /v1/api/flows/orders/stop", nil)
	h.admin.ok("DELETE /v1/api/flows/orders", nil)
	h.admin.want(200, "GET /admin/lineage/graph", nil, "flow-orders")
	h.process.stopServer()
	var kinds, runs []string
	for _, e := range endpoint.Events() {
		kinds, runs = append(kinds, fmt.Sprint(e["eventType"])), append(runs, fmt.Sprint(e["run"]))
	}
	if !regexp.MustCompile(`^START( RUNNING){2,} COMPLETE$`).MatchString(strings.Join(kinds, " ")) || len(slices.Compact(runs)) != 1 {
		t.Errorf("the events are %v of %v", kinds, runs)
	}
	wantWords(t, fmt.Sprint(endpoint.Events()), "columnLineage", "field:qty", "name:total type:DOUBLE")
	t.Run("published schemas", endpoint.Validate)
}

func TestAHangingLineageEndpointDelaysNothing(t *testing.T) {
	t.Parallel()
	called := make(chan struct{}, 100)
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		called <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(endpoint.Close)
	p := newProject(t)
	p.put("a.json", `{"id":1}`)
	h := p.serveWithLineage(endpoint.URL)
	h.admin.launchFlow("orders", p.spec)
	h.admin.awaitWords("/admin/lineage/columns?table=ice.db.events", "IDENTITY")
	h.nobody().awaitWords("/metrics", `runnel_flow_rows_total{flow="orders"} 1`, "runnel_openlineage_lost_events_total 0")
	h.process.await("a call of the endpoint", func() bool { return len(called) > 0 })
	// No event has been given up, so all that happened while the first was still being tried.
	start := time.Now()
	if h.process.stopServer(); time.Since(start) > 9*time.Second {
		t.Errorf("stopping took %v", time.Since(start))
	}
	if log := h.process.stderr(); !strings.Contains(log, "OpenLineage events are not being delivered") || strings.Contains(log, "lineage-key") {
		t.Errorf("the log is\n%s", log)
	}
}

func TestAuditAndLineageRespectOwners(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	h := p.serve()
	ann := h.user("ann")
	h.admin.launchFlow("allowed", p.spec)
	ann.ok("POST /v1/api/flows", obj{"name": "refused", "spec": p.spec})
	ann.want(403, "POST /v1/api/flows/refused/start", obj{})

	var events []struct {
		UserID, Decision, Resource, Query, Reason, Client string
		Tables                                            []string
		Timestamp                                         int64
	}
	h.admin.ok("GET /admin/audit?action=data:Write&table=ice.db.events", nil).into(&events)
	if len(events) != 2 {
		t.Fatalf("the events are %+v", events)
	}
	wantWords(t, fmt.Sprint(events[0]), "{ann DENY ice.db.events SUBMIT STREAMING {", "data:Insert", "127.0.0.1 [file://"+p.input+" ice.db.events]")
	wantWords(t, fmt.Sprint(events[1]), "{admin ALLOW ice.db.events SUBMIT STREAMING {")
	h.admin.want(200, fmt.Sprint("GET /admin/audit?q=deny&user=ann&limit=1&from=", events[0].Timestamp), nil, "data:Insert")
	h.admin.want(400, "GET /admin/audit?limit=5000", nil, "limit")
	ann.want(403, "GET /admin/audit", nil)
	wantWords(t, p.output("audit", "--user", "ann", "--from", "1h"), "/admin/audit", "DENY")
	p.launch("audit", "--from", "yesterday").wantExit(2)

	h.admin.awaitWords("/admin/lineage/graph", "flow-allowed")
	ann.want(200, "GET /admin/lineage/graph", nil, `{"nodes":[],"edges":[]}`)
	ann.want(200, "GET /admin/lineage/impact?table=file://"+p.input, nil, `"affected":[]`)
	ann.want(404, "GET /v1/api/flows/allowed/metrics", nil)
	ann.want(200, "GET /v1/api/flows/refused/metrics", nil, `"samples":[]`)
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	p, root := newProject(t), testbed.Checkout(t)
	p.put("a.json", `{"id":1}`, `{"id":`, `{"id":2}`)
	h := p.serve()
	job := h.admin.launchFlow("orders", p.spec)
	h.nobody().want(404, "GET /no/such/route", nil)
	h.nobody().want(404, "POST /admin/drivers", nil, "driver upload")
	scraped := h.nobody().awaitWords("/metrics", `runnel_flow_rows_total{flow="orders"} 2`)
	wantWords(t, scraped, `runnel_flow_status{flow="orders",status="RUNNING"} 1`, `runnel_flow_phase{flow="orders",phase="reading"} 1`,
		`runnel_flow_rejected_rows_total{flow="orders",reason="json_parse"} 1`, `runnel_flow_kept_rejects{flow="orders"} 1`,
		`runnel_http_requests_total{code="200",method="POST",route="/v1/api/flows/:name/start"} 1`, "process_resident_memory_bytes")
	for _, private := range []string{p.dir, "ice.db", "/no/such"} {
		if strings.Contains(scraped, private) {
			t.Errorf("the metrics show %s", private)
		}
	}

	h.admin.awaitWords("/v1/api/job/"+job+"/metrics", `"processedRows":2,"rejectedRows":1`)
	h.admin.ok("POST /v1/api/flows/orders/stop", nil)
	h.admin.want(200, "GET /v1/api/flows/orders/metrics", nil, job, `"processedRows":0`, `"processedRows":2`)
	h.nobody().want(200, "GET /metrics", nil, `runnel_flow_status{flow="orders",status="STOPPED"} 1`, `runnel_flow_rows_total{flow="orders"} 2`)

	// Only Kafka tells its lag in records, and only PostgreSQL keeps anything for a flow.
	produce(t, p.readKafka(1), 0, `{"id":1}`)
	h.admin.launchFlow("topic", with(p.spec, obj{"sink": obj{"type": "console"}, "operations": []obj{operation("WINDOW", "TUMBLING:1000|id"), operation("AGG", "COUNT(*)")}}))
	db := p.readPostgres("CREATE TABLE items (id int PRIMARY KEY)")
	h.admin.launchFlow("replica", p.spec)
	h.admin.awaitWords("/admin/lineage/graph", `"source":"cdc://postgres/public.items","target":"ice.db.items"`)
	scrape := h.nobody().awaitWords("/metrics", `runnel_flow_source_retained_bytes{flow="replica"}`, `runnel_flow_lag_records{flow="topic"} 0`, `runnel_flow_open_windows{flow="topic"} 1`)
	// A replica that has caught up has no lag, however old its last change.
	db.sql("INSERT INTO items VALUES (1)")
	h.nobody().awaitWords("/metrics", `runnel_flow_rows_total{flow="replica"} 1`, `runnel_flow_lag_seconds{flow="replica"} 0`+"\n")

	for _, file := range []string{"examples/prometheus/alerts.yaml", "docs/monitoring.md"} {
		text, err := os.ReadFile(filepath.Join(root, file))
		must(t, err)
		for _, name := range regexp.MustCompile(`runnel_\w+`).FindAllString(string(text), -1) {
			if !strings.Contains(scrape, "# TYPE "+name+" ") {
				t.Errorf("%s names %s, which no scrape has", file, name)
			}
		}
	}
	for _, args := range []string{"check metrics", "check rules alerts.yaml", "test rules alerts_test.yaml"} {
		cmd := exec.Command(testbed.Tool(t, "promtool"), strings.Fields(args)...)
		cmd.Dir, cmd.Env, cmd.Stdin = filepath.Join(root, "examples", "prometheus"), testbed.Env(), strings.NewReader(scrape)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, out)
		}
	}
}
