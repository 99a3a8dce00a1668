package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/test/testbed"
)

// Only Linux has a second loopback address, by which this tells the client from nginx.
func TestTheStockNginxDoesWhatTheManualSays(t *testing.T) {
	c := newPrinting(t)
	for _, n := range c.Nodes {
		n.Flags = append(n.Flags, "--trusted-proxy", "127.0.0.1")
	}
	c.Start()
	// Under root, nginx's workers are nobody, and must reach their folder for large bodies.
	must(t, os.Chmod(filepath.Dir(t.TempDir()), 0o711))
	front := &testbed.Node{Name: "nginx", URL: c.Nginx()}
	var tokens client.Tokens
	c.want(front, http.StatusOK, "POST /admin/auth/login", obj{"username": "admin", "password": c.password}).into(&tokens)
	bearer := "Bearer " + tokens.AccessToken
	caller := &http.Client{Transport: &http.Transport{DialContext: (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).DialContext}}
	defer caller.CloseIdleConnections()
	send := func(route, body string) answer {
		method, path, _ := strings.Cut(route, " ")
		req, err := http.NewRequestWithContext(t.Context(), method, front.URL+path, strings.NewReader(body))
		must(t, err)
		req.Header = http.Header{"Authorization": {bearer}, "X-Forwarded-For": {"192.0.2.7"}}
		resp, err := caller.Do(req)
		must(t, err)
		defer resp.Body.Close()
		data, err := io.ReadAll(resp.Body)
		must(t, err)
		return answer{t, resp.StatusCode, resp.Header, data}
	}
	group := func(name string, size int) answer {
		body := toJSON(obj{"groupName": name})
		return send("POST /admin/iam/groups", strings.Repeat(" ", max(size-len(body), 0))+body)
	}

	testbed.Eventually(t, "the largest body to be taken", func() bool { return group("large", 10<<20-1).status != http.StatusServiceUnavailable })
	c.get(front, "/admin/iam/groups/large")
	testbed.Eventually(t, "a larger one to be refused", func() bool { return hasWords(group("larger", 10<<20).text("error"), "must be less than") })
	var events []client.AuditEvent
	c.get(front, "/admin/audit").into(&events)
	if !slices.ContainsFunc(events, func(e client.AuditEvent) bool {
		return strings.HasSuffix(e.Resource, "large") && e.Client == "127.0.0.2"
	}) {
		t.Errorf("the audit log has %+v", events)
	}

	c.put("1.jsonl", `{"row":"first-row"}`, "a-reject")
	job, _ := c.startOn(front, "1")
	api, err := client.Connect(client.Config{URL: front.URL, Authorization: func(context.Context) (string, error) { return bearer, nil }})
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	seen := errors.New("seen")
	if _, err := api.FollowLog(ctx, job, 0, func(line string) error { return map[bool]error{true: seen}[strings.Contains(line, "first-row")] }); !errors.Is(err, seen) {
		t.Errorf("the running job's log ends with %v", err)
	}
	c.want(front, http.StatusOK, "POST "+flowPath(flowName)+"/stop", nil)

	lost := c.Others(c.Leader())[0]
	lost.Kill()
	for i := range 6 {
		// A node's own 503 may come of an election on a busy machine.
		if a := group(fmt.Sprint("g", i), 0); a.status != http.StatusOK && (a.status != http.StatusServiceUnavailable || hasWords(string(a.body), "no node answered")) {
			t.Errorf("with a node down, a write gives %d %s", a.status, a.body)
		}
	}

	// In its place comes one that dies with each request in hand.
	var taken atomic.Int64
	dying := &httptest.Server{Config: &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		taken.Add(1)
		panic(http.ErrAbortHandler)
	})}}
	dying.Listener, err = net.Listen("tcp", strings.TrimPrefix(lost.URL, "http://"))
	must(t, err)
	dying.Start()
	defer dying.Close()
	for route, repeated := range map[string]bool{"GET /admin/health": true, "DELETE /admin/iam/groups/large": false} {
		var a answer
		testbed.Eventually(t, route+" to meet that", func() bool {
			before := taken.Load()
			a = send(route, "")
			return taken.Load() > before
		})
		if repeated != (a.status == http.StatusOK) || !repeated && !hasWords(a.text("error"), "outcome is unknown") {
			t.Errorf("%s gives %d %s", route, a.status, a.body)
		}
	}
}
