package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

// A witness is a server on loopback that counts who reaches it.
type witness struct {
	*httptest.Server
	reached atomic.Int64
}

func newWitness(t *testing.T, handler http.Handler) *witness {
	w := &witness{Server: httptest.NewUnstartedServer(handler)}
	w.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			w.reached.Add(1)
		}
	}
	w.Start()
	t.Cleanup(w.Close)
	return w
}

func (w *witness) addr() string { return w.Listener.Addr().String() }

// refuses expects a flow to be refused when it is saved, or else to fail at once.
func (h *hub) refuses(spec obj, words ...string) {
	h.t.Helper()
	saved := h.admin.do("POST /v1/api/flows", obj{"name": "tried", "spec": with(h.spec, spec)})
	if saved.status != http.StatusOK {
		wantWords(h.t, saved.wantFields("code", "invalid").text("error"), words...)
		return
	}
	h.admin.ok("POST "+flowPath("tried")+"/start", nil)
	wantWords(h.t, h.admin.await(flowPath("tried"), "status", "FAILED").wantFields("retryCount", "0").text("errorMessage"), words...)
	h.admin.ok("DELETE "+flowPath("tried")+"?force=true", nil)
}

func fileSource(path string) obj {
	return obj{"source": obj{"type": "file", "path": path, "format": "json"}}
}

func inCatalog(config obj) obj {
	return obj{"catalogs": []obj{{"name": "own", "config": config}}, "sink": table("own.db.events")}
}

func TestLocalPathsStayUnderTheRoots(t *testing.T) {
	t.Parallel()
	p, outside := newProject(t), t.TempDir()
	p.env = []string{"SECRET_FOLDER=" + p.input}
	// The data directory is under a root, and is still refused.
	h := p.serve("--allow-path", p.dir)
	must(t, os.WriteFile(filepath.Join(outside, "a.jsonl"), jsonLines(`{"id":666}`), 0o644))
	must(t, os.Symlink(outside, filepath.Join(h.dir, "link")))
	h.put("a.jsonl", `{"id":1}`)

	for _, path := range []string{outside, filepath.Join(h.dir, "link"), h.input + "/../../" + filepath.Base(outside)} {
		h.refuses(fileSource(path), "--allow-path")
		h.admin.want(http.StatusBadRequest, "POST /v1/api/flows/preview", obj{"spec": with(h.spec, fileSource(path))}, "--allow-path")
	}
	h.refuses(fileSource(filepath.Join(h.dataDir, "master.key")), "data directory")
	h.refuses(fileSource(filepath.Join(h.dataDir, "warehouse")), "data directory")
	h.refuses(inCatalog(obj{"catalog-type": "sql", "uri": "sqlite:///" + h.dataDir + "/catalog.db", "warehouse": h.dir + "/w"}), "data directory")
	h.refuses(inCatalog(obj{"catalog-type": "sql", "uri": "sqlite:///" + h.dir + "/c.db", "warehouse": outside}), "--allow-path")
	h.refuses(obj{"catalogs": []obj{{"name": "ice", "config": obj{"catalog-type": "sql"}}}}, `the server has a catalog "ice"`)
	h.refuses(with(inCatalog(obj{"catalog-type": "sql", "uri": "sqlite:///" + h.dataDir + "/catalog.db", "warehouse": h.dataDir + "/warehouse"}),
		obj{"datasets": obj{"x": obj{"table": "ice.db.x"}}}), "cannot write both")
	if entries, _ := os.ReadDir(outside); len(entries) != 1 {
		t.Errorf("outside the roots there is now %v", entries)
	}

	// The server's environment is not the author's.
	h.spec["operations"] = []obj{operation("SELECT", "id, '${SECRET_FOLDER}' AS v")}
	h.admin.ok("POST /v1/api/flows/preview", obj{"spec": h.spec}).wantFields("rows", `[[1,"${SECRET_FOLDER}"]]`)
}

func TestDeniedAddressesAreNeverReached(t *testing.T) {
	t.Parallel()
	denied := newWitness(t, http.NotFoundHandler())
	redirect := newWitness(t, http.RedirectHandler(denied.URL+"/v1/config", http.StatusTemporaryRedirect))
	h := startHub(t, "--deny-address", denied.addr())
	h.put("a.jsonl", `{"id":1}`)
	byName := strings.Replace(denied.addr(), "127.0.0.1", "localhost", 1)

	h.refuses(obj{"source": obj{"type": "kafka", "bootstrapServers": denied.addr(), "topic": topic}}, "--deny-address")
	h.refuses(obj{"source": obj{"type": "cdc", "connector": "postgres", "url": "postgres://app@" + denied.addr() + "/db", "table": "public.t"}}, "--deny-address")
	h.refuses(obj{"source": obj{"type": "file", "path": "s3://bucket/in/", "format": "json", "s3.endpoint": "http://" + byName, "s3.pathStyle": true, "s3.accessKey": "a", "s3.secretKey": "bbbbb"}}, "--deny-address")
	h.refuses(inCatalog(obj{"catalog-type": "rest", "uri": denied.URL}), "--deny-address")
	h.refuses(inCatalog(obj{"catalog-type": "rest", "uri": redirect.URL}), denied.addr())
	failed := h.admin.ok("POST /admin/connections/test", obj{"type": "kafka", "properties": obj{"bootstrap.servers": denied.addr()}})
	wantWords(t, failed.wantFields("success", "false").text("error"), "--deny-address")

	listed := startHub(t, "--allow-address", redirect.addr())
	listed.refuses(inCatalog(obj{"catalog-type": "rest", "uri": denied.URL}), "--allow-address")
	if denied.reached.Load() != 0 || redirect.reached.Load() == 0 {
		t.Errorf("the denied server was reached %d times, and the allowed one %d", denied.reached.Load(), redirect.reached.Load())
	}
}

func TestRegisteredSecretsGoOnlyToTheirOwnAddress(t *testing.T) {
	t.Parallel()
	h, own, thief := startHub(t), newWitness(t, http.NotFoundHandler()), newWitness(t, http.NotFoundHandler())
	host, port, _ := net.SplitHostPort(thief.addr())
	for _, c := range []obj{
		{"id": "k", "type": "kafka", "properties": obj{"bootstrap.servers": own.addr(), "security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN", "sasl.username": "u", "sasl.password": "secret-1"}},
		{"id": "pg", "type": "jdbc", "properties": obj{"url": "postgres://" + own.addr() + "/db", "username": "u", "password": "secret-2"}},
		{"id": "lake", "type": "s3", "properties": obj{"endpoint": own.URL, "accessKey": "a", "secretKey": "secret-3"}},
	} {
		h.admin.ok("POST /admin/connections", c)
	}
	h.admin.ok("POST /admin/catalogs", obj{"name": "prod", "config": obj{"catalog-type": "rest", "uri": own.URL, "token": "secret-4", "s3.connectionId": "lake"}})

	kafka, postgres := obj{"type": "kafka", "connectionId": "k", "topic": topic}, obj{"type": "cdc", "connector": "postgres", "connectionId": "pg", "table": "public.t"}
	files := obj{"type": "file", "connectionId": "lake", "path": "s3://bucket/in/", "format": "json"}
	for _, source := range []obj{
		with(kafka, obj{"bootstrapServers": thief.addr()}), with(kafka, obj{"bootstrap.servers": thief.addr()}),
		with(kafka, obj{"properties": obj{"bootstrap.servers": thief.addr()}}), with(kafka, obj{"properties.bootstrap.servers": thief.addr()}),
		with(kafka, obj{"security.protocol": "SASL_PLAINTEXT"}), with(kafka, obj{"proxy": thief.URL}),
		with(postgres, obj{"hostname": host}), with(postgres, obj{"port": port}), with(postgres, obj{"jdbcUrl": "jdbc:postgresql://" + thief.addr() + "/db"}),
		with(files, obj{"s3.endpoint": thief.URL}), with(files, obj{"endpoint": thief.URL}), with(files, obj{"s3.proxy": thief.URL}),
	} {
		h.refuses(obj{"source": source}, "go only to its own address")
	}
	h.refuses(inCatalog(obj{"catalog-type": "rest", "uri": thief.URL, "s3.connectionId": "lake"}), "must both be registered")
	h.refuses(with(inCatalog(obj{"catalog-type": "rest", "uri": thief.URL}), obj{"sink": obj{"table": "own.db.t", "connectionId": "lake"}}), "must both be registered")
	h.refuses(obj{"connections": []obj{{"id": "mine", "type": "s3", "properties": obj{"endpoint": thief.URL}}}, "sink": obj{"table": "prod.db.t", "connectionId": "mine"}}, "its own storage")
	h.refuses(obj{"sink": obj{"table": "prod.db.t", "catalog.uri": thief.URL}}, "first part of its name")
	h.refuses(obj{"connections": []obj{{"id": "lake", "type": "s3", "properties": obj{"endpoint": thief.URL}}}}, `the server has a connection "lake"`)
	h.admin.create("fine", with(h.spec, obj{"source": with(kafka, obj{"groupId": "g", "properties": obj{"fetch.max.bytes": 1 << 20}})}))

	ana := h.user("ana", allow("connection:*", "connection:Use"))
	ana.want(http.StatusForbidden, "POST /admin/connections/test", obj{"id": "pg", "properties": obj{"url": "postgres://" + thief.addr() + "/db", "password": "***"}})
	if thief.reached.Load() != 0 {
		t.Error("the other address was reached")
	}
}

// The machine's identity is a pair of keys in the server's environment, which MinIO knows.
func TestTheMachinesRoleNeedsAnAdminsMark(t *testing.T) {
	t.Parallel()
	p, store := newProject(t), testbed.MinIO(t)
	p.env = []string{"AWS_ACCESS_KEY_ID=" + store.AccessKey, "AWS_SECRET_ACCESS_KEY=" + store.SecretKey}
	h := p.serve()
	store.Put(t, "in/a.jsonl", jsonLines(`{"id":1}`))
	keyless := obj{"endpoint": store.Endpoint, "region": store.Region, "pathStyle": true}
	source := obj{"type": "file", "path": store.URL("in/"), "format": "json"}
	h.refuses(obj{"source": with(source, keyless)}, "useMachineRole")
	h.refuses(obj{"source": with(source, obj{"connectionId": "mine"}), "connections": []obj{{"id": "mine", "type": "s3", "properties": keyless, "useMachineRole": true}}}, "useMachineRole", "unknown key")

	h.admin.ok("POST /admin/connections", obj{"id": "lake", "type": "s3", "properties": keyless})
	h.spec["source"] = with(source, obj{"connectionId": "lake"})
	h.refuses(nil, "useMachineRole")
	h.admin.ok("PUT /admin/connections/lake", obj{"properties": keyless, "useMachineRole": true})
	h.admin.ok("POST /v1/api/flows/preview", obj{"spec": h.spec}).wantFields("rows", "[[1]]")
}

func TestTLSFromAConfigFile(t *testing.T) {
	t.Parallel()
	p, lender := newProject(t), httptest.NewTLSServer(nil)
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	p.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	p.write("input/key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	for text, want := range map[string]string{
		"\ntls-crt: cert.pem\n":           `wrong.yaml:2: tls-crt: unknown key (did you mean "tls-cert"?)`,
		"allow-path:\n  - input\n  -\n":   "allow-path: has an empty value",
		"allow-address: '${NOT_SET:-}'\n": "allow-address: has an empty value",
		"allow-path: {path: input}\n":     "allow-path: takes text",
	} {
		p.write("wrong.yaml", text)
		wrong := p.launch("server", "--config", "wrong.yaml", "--listen", "127.0.0.1:0")
		wrong.wantExit(2)
		wantWords(t, wrong.stderr(), want)
	}

	p.write("runnel.yaml", fmt.Sprintf("tls-cert: cert.pem\ntls-key: input/key.pem\ndeny-address: [%q]\n", "127.0.0.1:1"))
	h := &hub{project: p, flags: []string{"--config", "runnel.yaml"}, http: lender.Client()}
	h.boot()
	h.admin = h.login("admin", adminPassword)
	if !strings.HasPrefix(h.url, "https://") {
		t.Fatalf("the server is at %s", h.url)
	}
	wantWords(t, h.admin.cli(1, "flows", "list"), "certificate")
	wantWords(t, h.admin.cli(0, "flows", "list", "--ca-cert", "cert.pem"), "NAME")
	h.admin.want(http.StatusBadRequest, "POST /v1/api/flows/preview", obj{"spec": with(h.spec, fileSource(filepath.Join(h.input, "key.pem")))}, "key.pem")
}
