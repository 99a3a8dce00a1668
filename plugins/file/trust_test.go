package file

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/trust"
	"github.com/runnelhq/runnel/test/testbed"
)

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if !sdk.IsFatal(err) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error that needs a person and says %q", err, words)
	}
}

func (f *flow) under(policy trust.Policy) *flow {
	f.policy = policy
	return f
}

func TestLocalFilesPassThePolicy(t *testing.T) {
	d := newFolder(t)
	for name, n := range map[string]int{"root/in/a.json": 1, "root/more/b.json": 2, "root/data/c.json": 3, "outside/d.json": 4} {
		d.put(name, fmt.Sprintf(`{"n":%d}`, n))
	}
	root := d.path + "/root"
	policy := trust.Policy{Confined: true, Roots: []string{root}, Forbidden: []string{root + "/data"}}
	for path, words := range map[string]string{
		"outside": "--allow-path", "outside/missing": "--allow-path", "root/../outside/d.json": "--allow-path", "*/*.json": "--allow-path",
		"root/data/c.json": "data directory", "root/d*/*.json": "data directory",
	} {
		wantRefusal(t, newFlow(t, d.path+"/"+path, nil).under(policy).try(), words)
	}

	must(t, os.Symlink(root+"/more/b.json", root+"/in/b.json"))
	f := newFlow(t, root+"/in", nil).under(policy)
	f.want("1 2")
	for to, words := range map[string]string{"../../outside": "--allow-path", "../../outside/d.json": "--allow-path", "../data/c.json": "data directory"} {
		link := root + "/in/link" + filepath.Ext(to)
		must(t, os.Symlink(to, link))
		wantRefusal(t, f.try(), words)
		must(t, os.Remove(link))
	}
	f.want("")
	// A position may name a file that a listing would no longer give.
	_, _, err := f.src.store.open(t.Context(), d.path+"/outside/d.json", 0)
	wantRefusal(t, err, "--allow-path")
}

func serve(t *testing.T, handle http.HandlerFunc) (url, address string) {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL, server.Listener.Addr().String()
}

// withoutAWS leaves the default chain nothing of this machine's.
func withoutAWS(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", t.TempDir()+"/none")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", t.TempDir()+"/none")
}

func TestS3PassesThePolicy(t *testing.T) {
	withoutAWS(t)
	minio := testbed.MinIO(t)
	minio.Put(t, "in/a.json", []byte(`{"n":1}`))
	address, confined := strings.TrimPrefix(minio.Endpoint, "http://"), trust.Policy{Confined: true}
	with := func(t *testing.T, policy trust.Policy, more map[string]any) *flow {
		f := newFlow(t, minio.URL("in"), minio.Config()).under(policy)
		maps.Copy(f.settings, more)
		return f
	}

	t.Run("address", func(t *testing.T) {
		denied := trust.Policy{Confined: true, Deny: []string{address}}
		wantRefusal(t, with(t, denied, nil).try(), "--deny-address")
		with(t, trust.Policy{Confined: true, Allow: []string{address}}, nil).want("1")
		front, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, minio.Endpoint+r.RequestURI, http.StatusTemporaryRedirect)
		})
		wantRefusal(t, with(t, denied, map[string]any{"s3.endpoint": front}).try(), "redirects to another server")
	})

	t.Run("private CA and proxy", func(t *testing.T) {
		behind, err := url.Parse(minio.Endpoint)
		must(t, err)
		front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(behind))
		defer front.Close()
		ca, d, tunnel := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})), newFolder(t), testbed.NewTunnel(t)
		d.put("ca.pem", ca)
		wantRefusal(t, with(t, confined, map[string]any{"s3.endpoint": front.URL}).try(), "s3.ca")
		byFile := map[string]any{"s3.endpoint": front.URL, "s3.ca": d.path + "/ca.pem"}
		wantRefusal(t, with(t, confined, byFile).try(), "--allow-path")
		with(t, trust.Policy{Confined: true, Roots: []string{d.path}}, byFile).want("1")
		with(t, confined, map[string]any{"s3.endpoint": front.URL, "s3.ca": ca, "s3.proxy": tunnel.URL("http")}).want("1")
		if got := tunnel.Targets(); len(got) != 1 || got[0] != front.Listener.Addr().String() {
			t.Errorf("the proxy was asked for %v", got)
		}
	})

	var asked atomic.Int32
	machine, machineAddress := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		_ = json.NewEncoder(w).Encode(map[string]string{"AccessKeyId": minio.AccessKey, "SecretAccessKey": minio.SecretKey})
	})
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", machine)
	lent := trust.Policy{Confined: true, MachineRole: true, Deny: []string{machineAddress}}

	t.Run("the machine's role", func(t *testing.T) {
		noKeys := map[string]any{"s3.accessKey": "", "s3.secretKey": ""}
		wantRefusal(t, with(t, confined, noKeys).try(), "give keys, or have an admin set useMachineRole on the connection")
		if asked.Load() != 0 {
			t.Error("the machine was asked for its role")
		}
		with(t, lent, noKeys).want("1")
		noKeys["s3.endpoint"] = machine
		wantRefusal(t, with(t, lent, noKeys).try(), "--deny-address")
	})

	t.Run("an assumed role", func(t *testing.T) {
		var caller atomic.Value
		sts, stsAddress := serve(t, func(w http.ResponseWriter, r *http.Request) {
			caller.Store(r.Header.Get("Authorization"))
			if r.FormValue("Action") != "AssumeRole" || r.FormValue("RoleArn") != "arn:aws:iam::1:role/reader" || r.FormValue("ExternalId") != "ours" {
				w.WriteHeader(http.StatusForbidden)
				_, _ = io.WriteString(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
				return
			}
			_, _ = fmt.Fprintf(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>"+
				"<SessionToken></SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>", minio.AccessKey, minio.SecretKey)
		})
		role := map[string]any{"s3.roleArn": "arn:aws:iam::1:role/reader", "s3.externalId": "ours", "s3.stsEndpoint": sts}
		for key, signer := range map[string]string{"caller": "caller", "": minio.AccessKey} {
			role["s3.accessKey"], role["s3.secretKey"] = key, key
			with(t, lent, role).want("1")
			if got, _ := caller.Load().(string); !strings.Contains(got, "Credential="+signer+"/") {
				t.Errorf("the role was asked for by %q, want %s", got, signer)
			}
		}
		role["s3.accessKey"], role["s3.secretKey"] = "caller", "caller"
		wantRefusal(t, with(t, trust.Policy{Confined: true, Deny: []string{stsAddress}}, role).try(), "--deny-address")
		role["s3.externalId"] = "theirs"
		wrong := with(t, confined, role)
		wantRefusal(t, wrong.try(), "s3.externalId")
		wantRefusal(t, connect(t, wrong.src.cfg.S3Config).Check(t.Context()), "s3.externalId")
	})

	t.Run("connection", func(t *testing.T) {
		c := S3Config{S3Endpoint: minio.Endpoint, S3AccessKey: minio.AccessKey, S3SecretKey: minio.SecretKey, S3PathStyle: true}
		must(t, connect(t, c).Check(t.Context()))
		if buckets, err := connect(t, c).Discover(t.Context()); len(buckets) != 1 || buckets[0].Name != minio.Bucket {
			t.Errorf("got %v, %v", buckets, err)
		}
		c.S3SecretKey = "wrong"
		wantRefusal(t, connect(t, c).Check(t.Context()), "check the keys")
		c.S3Endpoint, _ = serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(w, "<Error><Code>AccessDenied</Code></Error>")
		})
		must(t, connect(t, c).Check(t.Context()))
		_, err := connect(t, c).Discover(t.Context())
		wantRefusal(t, err, "may not list buckets")
	})
}

func connect(t *testing.T, config S3Config) *connection {
	c, err := newConnection(&sdk.Env{Trust: trust.Policy{Confined: true}}, config)
	must(t, err)
	return c
}
