package iceberg

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/trust"
	"github.com/runnelhq/runnel/test/testbed"
)

func under(policy trust.Policy) func(*sdk.Env) {
	policy.Confined = true
	return func(env *sdk.Env) { env.Trust = policy }
}

// tryToWrite returns the first error on the way to a commit of three rows.
func (l *lake) tryToWrite(settings object, policy trust.Policy) error {
	ctx := l.t.Context()
	a, err := l.try(settings, under(policy), func(env *sdk.Env) { env.Task.Incarnation = fmt.Sprint(incarnations.Add(1)) })
	if err != nil {
		return err
	}
	target, err := a.Evolve(ctx, events, ids)
	if err != nil {
		return err
	}
	if err := a.Write(ctx, sdk.SinkBatch{Batch: sdk.Batch{Dataset: events, Record: parseRows(l.t, ids, threeRows)}, Checkpoint: 1, Target: target.Schema}); err != nil {
		return err
	}
	staged, err := a.Stage(ctx, a.checkpoint(1))
	if err != nil {
		return err
	}
	return a.Commit(ctx, a.checkpoint(1), []sdk.Token{staged})
}

var incarnations atomic.Int32

func (l *lake) connect(policy trust.Policy) *connection {
	config := map[string]string{}
	for key, value := range l.Config {
		config[key] = fmt.Sprint(value)
	}
	policy.Confined = true
	c, err := newConnection(&sdk.Env{Task: sdk.Task{Node: l.Name}, Trust: policy}, config)
	must(l.t, err)
	l.t.Cleanup(func() { must(l.t, c.Close()) })
	return c
}

func (l *lake) wantTables(policy trust.Policy, want string) {
	l.t.Helper()
	c := l.connect(policy)
	must(l.t, c.Check(l.t.Context()))
	tables, err := c.Discover(l.t.Context())
	must(l.t, err)
	wantEqual(l.t, "tables", fmt.Sprint(tables), want)
}

func serve(t *testing.T, handle http.HandlerFunc) (url, address string) {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL, server.Listener.Addr().String()
}

func TestEmbeddedCatalogUnderAPolicy(t *testing.T) {
	t.Parallel()
	l, root := newLake(t), t.TempDir()
	policy := trust.Policy{Roots: []string{root, l.dir}, Forbidden: []string{l.dir}}
	wantFatal(t, l.tryToWrite(nil, policy), "data directory")
	policy.Exempt = []string{l.dir + "/catalog.db", l.dir + "/warehouse"}
	l.wantTables(policy, "[]")
	must(t, os.Symlink(l.dir+"/warehouse/db/other", root+"/link"))

	// The first round is refused a new table, and the second a change to one.
	for range 2 {
		for _, key := range []string{table.WriteDataPathKey, table.WriteMetadataPathKey} {
			for folder, words := range map[string]string{
				l.dir + "/warehouse/db/other": "data directory", "file://" + l.dir + "/warehouse/db/events/../other": "data directory",
				l.dir + "/catalog.db": "data directory", root + "/link": "data directory", t.TempDir(): "--allow-path",
			} {
				wantFatal(t, l.tryToWrite(object{"tableProperties": object{key: folder}}, policy), key, words)
			}
		}
		must(t, l.tryToWrite(nil, policy))
	}
	for _, folder := range []string{root + "/data", l.dir + "/warehouse/db/events/own"} {
		must(t, l.tryToWrite(object{"tableProperties": object{table.WriteDataPathKey: folder}}, policy))
	}
	wantEqual(t, "rows", len(l.read("db.events").Rows), 12)
	if _, err := os.Stat(l.dir + "/warehouse/db/other"); err == nil {
		t.Error("another table's folder was made")
	}
	l.wantTables(policy, "[db.events]")

	other := lakeOf(t, testbed.SQLCatalog("other", "sqlite:///"+root+"/other.db", l.dir+"/warehouse"))
	wantFatal(t, other.tryToWrite(nil, policy), "data directory")
	must(t, other.with(object{"warehouse": root + "/warehouse"}).tryToWrite(nil, policy))
}

func TestSQLServersUnderAPolicy(t *testing.T) {
	t.Parallel()
	uri, root, tunnel := testbed.Postgres(t), t.TempDir(), testbed.NewTunnel(t)
	u, err := url.Parse(uri)
	must(t, err)
	l, policy := lakeOf(t, testbed.SQLCatalog("lake", uri, root)), trust.Policy{Roots: []string{root}}
	bare := "postgresql://postgres@" + u.Host + u.Path
	for _, uri := range []string{bare, "mysql://me@" + u.Host + "/db"} {
		wantFatal(t, l.with(object{"uri": uri}).tryToWrite(nil, trust.Policy{Deny: []string{u.Host}}), "--deny-address")
	}
	for parameter, words := range map[string]string{"sslrootcert": "--allow-path", "passfile": "--allow-path", "host": "--allow-path", "servicefile": "cannot be used"} {
		missing := l.with(object{"uri": bare + "?" + parameter + "=" + t.TempDir() + "/missing"})
		wantFatal(t, missing.tryToWrite(nil, policy), words)
		// A plan reads no file.
		_, err := newConnection(&sdk.Env{}, map[string]string{"uri": missing.Config["uri"].(string), "warehouse": root})
		must(t, err)
	}
	must(t, l.with(object{"proxy": tunnel.URL("socks5"), "uri": bare + "?options=-c%20jit=off"}).tryToWrite(nil, policy))
	wantEqual(t, "targets", strings.Join(tunnel.Targets(), " "), u.Host)
	l.wantTables(policy, "[db.events]")
	wantFatal(t, l.with(object{"warehouse": "s3://bucket/lake", "s3.endpoint": "http://" + tunnel.Addr}).tryToWrite(nil, policy), "useMachineRole")
}

func TestRESTSessionUnderAPolicy(t *testing.T) {
	t.Parallel()
	m := newMockREST(t)
	uri := m.front.Config["catalog.rest.uri"].(string)
	address, policy := strings.TrimPrefix(uri, "http://"), trust.Policy{Roots: []string{m.backing.dir}}
	wantFatal(t, m.front.tryToWrite(nil, trust.Policy{Deny: []string{address}}), "--deny-address")
	wantFatal(t, m.front.tryToWrite(nil, trust.Policy{}), m.backing.dir, "--allow-path")
	must(t, m.front.tryToWrite(nil, policy))

	other, otherAddress := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("another server got %s", r.URL) })
	denied := trust.Policy{Deny: []string{otherAddress}}
	wantFatal(t, m.front.with(object{"oauth2-server-uri": other}).tryToWrite(nil, denied), "--deny-address")
	moved, _ := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, other, http.StatusTemporaryRedirect) })
	for _, config := range []object{{"oauth2-server-uri": moved}, {"catalog.rest.uri": moved, "token": mockToken}} {
		wantFatal(t, m.front.with(config).tryToWrite(nil, policy), "redirects to another server")
	}
	for words, overrides := range map[string]object{"sends its clients on": {"uri": other}, "useMachineRole": {"rest.sigv4-enabled": "true"}} {
		server, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, object{"overrides": overrides}) })
		wantFatal(t, m.front.with(object{"catalog.rest.uri": server, "token": mockToken}).tryToWrite(nil, policy), words)
	}
	wantFatal(t, m.front.with(object{"rest.sigv4-enabled": "true"}).tryToWrite(nil, policy), "SigV4", "useMachineRole")
	signed, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if auth := r.Header.Get("Authorization"); !strings.Contains(auth, "Credential=given/") || !strings.Contains(auth, "/eu-west-1/glue/") {
			t.Errorf("signed as %q", auth)
		}
		reply(w, http.StatusOK, object{})
	})
	must(t, lakeOf(t, testbed.Catalog{Name: "lake", Config: object{
		"uri": signed, "rest.sigv4-enabled": "true", "rest.signing-region": "eu-west-1", "rest.signing-name": "glue", "s3.accessKey": "given", "s3.secretKey": "s",
	}}).connect(policy).Check(t.Context()))

	behind, err := url.Parse(uri)
	must(t, err)
	secure, tunnel := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(behind)), testbed.NewTunnel(t)
	defer secure.Close()
	private := m.front.with(object{"catalog.rest.uri": secure.URL, "proxy": tunnel.URL("http")})
	wantFatal(t, private.tryToWrite(nil, policy), "CA that signed it")
	wantFatal(t, private.with(object{"ca": t.TempDir() + "/ca.pem"}).tryToWrite(nil, policy), "--allow-path")
	must(t, private.with(object{"ca": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))}).tryToWrite(nil, policy))
	wantEqual(t, "targets", strings.Join(tunnel.Targets(), " "), secure.Listener.Addr().String())
	wantEqual(t, "rows", len(m.backing.read("db.events").Rows), 6)
}

func TestRESTStorageUnderAPolicy(t *testing.T) {
	t.Parallel()
	store := testbed.MinIO(t)
	m := mockRESTOver(t, lakeOf(t, testbed.SQLCatalog("ice", "sqlite:///"+t.TempDir()+"/catalog.db", store.URL("lake")).WithS3(store)), 0)
	m.vended = object{"s3.endpoint": store.Endpoint, "s3.access-key-id": store.AccessKey, "s3.secret-access-key": store.SecretKey}
	wantFatal(t, m.front.tryToWrite(nil, trust.Policy{Deny: []string{strings.TrimPrefix(store.Endpoint, "http://")}}), "--deny-address")
	must(t, m.front.tryToWrite(nil, trust.Policy{}))

	// The config's own keys go to its own endpoint, whatever the catalog or the table says.
	other, _ := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("another server got %s", r.URL) })
	own := m.front.with(store.Config())
	m.vended = object{"s3.endpoint": other}
	must(t, own.tryToWrite(nil, trust.Policy{}))
	m.vended = nil
	wantFatal(t, own.tryToWrite(object{"tableProperties": object{"s3.endpoint": other}}, trust.Policy{}), "tableProperties.s3.endpoint")
	_, _, err := m.store.CommitTable(t.Context(), []string{"db", "events"}, nil, []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{"s3.endpoint": other})})
	must(t, err)
	wantFatal(t, own.tryToWrite(nil, trust.Policy{}), "has the property s3.endpoint")
}

func TestRealRESTCatalogAsAConnection(t *testing.T) {
	t.Parallel()
	l := lakeOf(t, testbed.RESTCatalog(t))
	must(t, l.tryToWrite(nil, trust.Policy{}))
	l.wantTables(trust.Policy{}, "[db.events]")
}
