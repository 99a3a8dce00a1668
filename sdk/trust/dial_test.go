package trust

import (
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

// site is a loopback server that counts its connections.
type site struct {
	*httptest.Server
	addr, port string
	visits     atomic.Int32
}

func newSite(t *testing.T, start func(*httptest.Server)) *site {
	s := &site{Server: httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.FormValue("to"); to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		}
	}))}
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.visits.Add(1)
		}
	}
	start(s.Server)
	t.Cleanup(s.Close)
	s.addr = s.Listener.Addr().String()
	_, s.port, _ = net.SplitHostPort(s.addr)
	return s
}

func get(t *testing.T, transport http.RoundTripper, url string) error {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	reply, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return err
	}
	return reply.Body.Close()
}

func TestDialJudgesTheResolvedAddress(t *testing.T) {
	s := newSite(t, (*httptest.Server).Start)
	byName := "localhost:" + s.port
	for _, deny := range [][]string{{s.addr, "[::1]:" + s.port}, {byName}} {
		_, err := Policy{Confined: true, Deny: deny}.Dial(t.Context(), "tcp", byName)
		wantRefusal(t, err, "--deny-address")
	}
	if s.visits.Load() != 0 {
		t.Error("a denied server was reached")
	}
	p := Policy{Confined: true, Allow: []string{s.addr}}
	must(t, get(t, p.Transport(nil, nil), "http://"+byName))
	s.Close()
	if _, err := p.Dial(t.Context(), "tcp", byName); err == nil || Refused(err) {
		t.Errorf("got %v, want an outage", err)
	}
}

func TestUnixSocketIsAPath(t *testing.T) {
	dir, err := os.MkdirTemp("", "s") //nolint:usetesting // A socket's path must be short.
	must(t, err)
	defer os.RemoveAll(dir)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", dir+"/s")
	must(t, err)
	defer listener.Close()
	_, err = Policy{Confined: true, Roots: []string{t.TempDir()}}.Dial(t.Context(), "unix", dir+"/s")
	wantRefusal(t, err, "--allow-path")
	conn, err := Policy{Confined: true, Roots: []string{dir}}.Dial(t.Context(), "unix", dir+"/s")
	must(t, err)
	must(t, conn.Close())
}

func TestRedirects(t *testing.T) {
	first, other := newSite(t, (*httptest.Server).Start), newSite(t, (*httptest.Server).Start)
	away := first.URL + "?to=" + other.URL
	wantRefusal(t, get(t, Policy{Deny: []string{other.addr}}.Transport(nil, nil), away), "--deny-address")
	confined := Policy{Confined: true}.Transport(nil, nil)
	wantRefusal(t, get(t, confined, away), "redirects to another server")
	if other.visits.Load() != 0 {
		t.Error("the redirect was followed")
	}
	must(t, get(t, confined, first.URL+"?to=/here"))
	must(t, get(t, Policy{}.Transport(nil, nil), away))
}

func TestProxies(t *testing.T) {
	tunnel, plain, secure := testbed.NewTunnel(t), newSite(t, (*httptest.Server).Start), newSite(t, (*httptest.Server).StartTLS)
	ca, err := Policy{}.TLS(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	must(t, err)
	for _, scheme := range []string{"http", "socks5"} {
		via, err := ParseProxy(tunnel.URL(scheme))
		must(t, err)
		for _, deny := range [][]string{{tunnel.Addr}, {plain.addr, secure.addr}} {
			p := Policy{Confined: true, Deny: deny}
			_, err := p.Dialer(via)(t.Context(), "tcp", "localhost:"+plain.port)
			wantRefusal(t, err, "--deny-address")
			wantRefusal(t, get(t, p.Transport(via, ca), secure.URL), "--deny-address")
		}
		if targets := tunnel.Targets(); len(targets) > 0 {
			t.Errorf("the proxy was asked for %v", targets)
		}
		p := Policy{Confined: true, Allow: []string{tunnel.Addr, plain.addr, secure.addr}}
		must(t, get(t, p.Transport(via, ca), secure.URL))
		conn, err := p.Dialer(via)(t.Context(), "tcp", plain.addr)
		must(t, err)
		_, err = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
		must(t, err)
		if reply, _ := io.ReadAll(conn); !strings.Contains(string(reply), "200 OK") {
			t.Errorf("%s: got %q", scheme, reply)
		}
		must(t, conn.Close())
		if got := tunnel.Targets(); !slices.Equal(got, slices.Sorted(slices.Values([]string{plain.addr, secure.addr}))) {
			t.Errorf("%s: the proxy was asked for %v", scheme, got)
		}
	}
	wrong, err := ParseProxy("http://me:hunter2@" + tunnel.Addr)
	must(t, err)
	_, err = Policy{}.Dialer(wrong)(t.Context(), "tcp", plain.addr)
	if wantRefusal(t, err, "407"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%q shows the password", err)
	}
}
