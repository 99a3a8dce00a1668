package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/runnelhq/runnel/test/testbed"
)

// Passwords are planted in a connection, a catalog's URL, a flow's own settings, a job's flat config, a user, and requests that fail.
func TestAServerShowsAndKeepsNoPassword(t *testing.T) {
	t.Parallel()
	const kafkaPassword, wrongPassword, catalogPassword, userPassword = "planted-kafka-71b2", "planted-wrong-c90d", "planted-catalog-5e3a", "ana-password-77"
	const lineageKey = "planted-lineage-08aa"
	p, store, lineage := newProject(t), testbed.MinIO(t), testbed.StartOpenLineage(t, lineageKey)
	p.env = []string{"RUNNEL_OPENLINEAGE_URL=" + lineage.URL, "RUNNEL_OPENLINEAGE_API_KEY=" + lineageKey}
	broker := p.readKafka(1, kfake.EnableSASL(), kfake.Superuser("PLAIN", "app", kafkaPassword))
	broker.ClientOptions = []kgo.Opt{kgo.SASL(plain.Auth{User: "app", Pass: kafkaPassword}.AsMechanism())}
	produce(t, broker, 0, `{"id":1}`, "broken")
	h := p.serve()
	me, secrets := h.admin, []string{kafkaPassword, wrongPassword, catalogPassword, userPassword, adminPassword, lineageKey, store.SecretKey}
	signIn := func(password string) obj {
		return obj{
			"bootstrap.servers": broker.Addr, "security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN",
			"sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required username="app" password="` + password + `";`,
		}
	}
	uri := strings.Replace(testbed.Postgres(t), "postgres@", "postgres:"+catalogPassword+"@", 1)
	catalog := testbed.SQLCatalog("pg", uri, store.URL("warehouse")).WithS3(store)
	me.ok("POST /admin/connections", obj{"id": "prod", "type": "kafka", "properties": signIn(kafkaPassword)})
	me.ok("POST /admin/catalogs", obj{"name": "pg", "config": catalog.Config})
	source := obj{"type": "kafka", "topic": topic}
	inline := with(h.spec, obj{
		"source": with(source, obj{"properties": signIn(kafkaPassword)}), "sink": table("own.db.events"), "catalogs": []obj{{"name": "own", "config": catalog.Config}},
	})
	flat := obj{"source.kafka.topic": topic, "sink.type": "console", "commitIntervalMs": "100"}
	for key, value := range signIn(kafkaPassword) {
		flat["source.kafka."+key] = value
	}
	jobs := []string{
		me.launchFlow("registered", with(h.spec, obj{"source": with(source, obj{"connectionId": "prod"}), "sink": table("pg.db.events")})),
		me.launchFlow("inline", inline),
		me.ok("POST /v1/api/job/submit", obj{"type": "STREAMING", "config": flat}).text("jobId"),
	}
	for _, id := range jobs {
		me.await("/v1/api/job/status/"+id, "processedRows", "1")
	}

	wrong := with(h.spec, obj{"source": with(source, signIn(wrongPassword))})
	jobs = append(jobs, me.launchFlow("wrong", wrong))
	me.await(flowPath("wrong"), "status", "FAILED")
	me.want(http.StatusBadRequest, "POST /v1/api/flows/preview", obj{"spec": wrong})
	me.ok("POST /admin/connections/test", obj{"type": "kafka", "properties": signIn(wrongPassword)}).wantFields("success", "false")
	me.ok("PUT /admin/connections/prod", obj{"properties": signIn(wrongPassword), "dryRun": true})
	wantWords(t, me.ok("PUT "+flowPath("wrong"), obj{"spec": inline, "dryRun": true}).text("changes"), "***")
	me.do("POST /admin/catalogs", obj{"name": "bad", "config": with(catalog.Config, obj{"uri": strings.Replace(uri, "127.0.0.1:", "127.0.0.1:port", 1)})})
	me.do("POST /admin/catalogs/test", obj{"name": "bad"})
	me.want(http.StatusBadRequest, "POST /admin/iam/users", obj{"username": 5, "password": wrongPassword, "pasword": wrongPassword})
	me.want(http.StatusBadRequest, "POST /admin/connections", []byte(`{"properties":{"password":"`+wrongPassword+`"`))
	me.ok("POST /v1/api/sql", obj{"sql": `SUBMIT STREAMING {"source": {"password": "` + wrongPassword + `" "x"}}`}).wantFields("status", "error")
	me.ok("POST /v1/api/sql", obj{"sql": `SUBMIT STREAM {"source": {"password": "` + wrongPassword + `"}}`}).wantFields("status", "error")
	h.nobody().want(http.StatusUnauthorized, "POST /admin/auth/login", obj{"username": "admin", "password": wrongPassword})
	h.user("ana").ok("POST /v1/api/sql", obj{"sql": "SUBMIT STREAMING " + toJSON(inline)}).wantFields("code", "forbidden")

	// What is read back keeps its secrets through an edit, a rotation and a crash.
	var saved struct{ Spec obj }
	me.ok("POST "+flowPath("inline")+"/stop", nil).into(&saved)
	me.ok("PUT "+flowPath("inline"), obj{"spec": with(saved.Spec, obj{"description": "edited"})}).wantFields("changes", `[{"field":"description","new":"edited"}]`)
	me.ok("POST /admin/kms/rotate/default", nil)
	serverLog := h.process.stderr()
	h.restart(syscall.SIGKILL)
	me.ok("POST "+flowPath("inline")+"/start", nil)
	produce(t, broker, 0, `{"id":2}`)
	for _, name := range []string{"inline", "registered"} {
		me.await(flowPath(name), "totalProcessedRows", "2")
		me.cli(0, "flows", "export", name)
	}

	for _, id := range jobs {
		me.ok("GET /v1/api/job/"+id+"/log", nil)
	}
	for route := range h.routes() {
		if strings.HasPrefix(route, "GET ") && !strings.Contains(route, "{") {
			me.do(route, nil)
		}
	}
	wantWords(t, string(me.ok("GET /admin/audit?limit=1000", nil).body), "SUBMIT STREAMING", "***", "DENY")

	children, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", h.process.pid))
	plugins := 0
	for _, list := range children {
		pids, _ := os.ReadFile(list)
		for _, pid := range strings.Fields(string(pids)) {
			for _, part := range []string{"cmdline", "environ"} {
				text, _ := os.ReadFile("/proc/" + pid + "/" + part)
				wantNoSecret(t, "a plugin's "+part, text, secrets)
			}
			plugins++
		}
	}
	if plugins < 4 {
		t.Errorf("only %d plugins' arguments were seen", plugins)
	}
	wantNoSecretIn(t, h.dataDir, secrets)
	h.process.stopServer()
	wantNoSecretIn(t, h.dataDir, secrets)
	wantNoSecret(t, "the replies", h.replies.Bytes(), secrets)
	wantNoSecret(t, "the server's log", []byte(serverLog+h.process.stderr()+h.process.stdout.String()), secrets)
	wantNoSecret(t, "the lineage events", []byte(toJSON(lineage.Events())), secrets)
}
