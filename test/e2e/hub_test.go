package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

const adminPassword = "admin-password-3f9c"

// A hub is a project whose data directory has a server.
type hub struct {
	*project
	flags   []string
	process *command
	url     string
	http    *http.Client
	admin   caller
	// replies holds all that the server has answered.
	replies bytes.Buffer
}

// startHub starts a server that may read the project's input folder.
func startHub(t *testing.T, flags ...string) *hub {
	t.Helper()
	return newProject(t).serve(flags...)
}

func (p *project) serve(flags ...string) *hub {
	p.t.Helper()
	h := &hub{project: p, flags: flags, http: &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
	h.boot()
	h.admin = h.login("admin", adminPassword)
	return h
}

var listening = regexp.MustCompile(`listening: url=(\S+)`)

func (h *hub) boot() {
	h.t.Helper()
	args := append([]string{"server", "--data-dir", h.dataDir, "--listen", "127.0.0.1:0", "--allow-path", h.input, "--log-level", "debug"}, h.flags...)
	testbed.Stock(runnel(h.t), h.dataDir)
	h.process = startCommand(h.t, h.dir, append([]string{"RUNNEL_ADMIN_PASSWORD=" + adminPassword}, h.env...), nil, args...)
	h.process.awaitLog("listening: ")
	h.url = listening.FindStringSubmatch(strings.Join(h.process.lines(), ""))[1]
}

// restart ends the server by a signal, and starts another.
func (h *hub) restart(signal syscall.Signal) {
	h.t.Helper()
	h.process.signal(signal)
	if code := h.process.wait(); code != 0 && signal != syscall.SIGKILL {
		h.process.fatalf("the server exits with %d", code)
	}
	h.boot()
}

// A caller sends requests under one Authorization header.
type caller struct {
	h                   *hub
	name, authorization string
}

func (h *hub) nobody() caller { return caller{h: h, name: "nobody"} }

func (h *hub) login(name, password string) caller {
	h.t.Helper()
	return caller{h, name, "Bearer " + h.nobody().ok("POST /admin/auth/login", obj{"username": name, "password": password}).text("accessToken")}
}

// user makes a user with a policy of their own, and signs them in.
func (h *hub) user(name string, statements ...obj) caller {
	h.t.Helper()
	h.admin.ok("POST /admin/iam/users", obj{"username": name, "password": name + "-password-77"})
	h.admin.ok("POST /admin/iam/groups", obj{"groupName": name})
	h.admin.ok("POST /admin/iam/add-user-to-group", obj{"username": name, "groupName": name})
	h.admin.ok("POST /admin/iam/policies", obj{"name": name, "document": policy(statements...)})
	h.admin.ok("POST /admin/iam/attach-group-policy", obj{"groupName": name, "policyName": name})
	return h.login(name, name+"-password-77")
}

// grant replaces the policy of a user.
func (h *hub) grant(name string, statements ...obj) {
	h.t.Helper()
	h.admin.ok("PUT /admin/iam/policies/"+name, obj{"document": policy(statements...)})
}

func policy(statements ...obj) obj {
	return obj{"Version": "2012-10-17", "Statement": append(statements, allow("connection:none", "connection:Use"))}
}

func allow(resource string, actions ...string) obj {
	return obj{"Effect": "Allow", "Action": actions, "Resource": resource}
}

// An answer is a reply, read whole.
type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   []byte
}

// do sends "METHOD /path". A body of bytes goes as it is, and any other as JSON.
func (c caller) do(route string, body any) answer {
	t := c.h.t
	t.Helper()
	raw, isRaw := body.([]byte)
	if !isRaw && body != nil {
		raw = []byte(toJSON(body))
	}
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, c.h.url+path, bytes.NewReader(raw))
	must(t, err)
	if c.authorization != "" {
		req.Header.Set("Authorization", c.authorization)
	}
	resp, err := c.h.http.Do(req)
	if err != nil {
		c.h.process.fatalf("%s: %v", route, err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	c.h.replies.Write(text)
	return answer{t, resp.StatusCode, resp.Header, text}
}

// want expects a status, and an answer that has all the words.
func (c caller) want(status int, route string, body any, words ...string) answer {
	c.h.t.Helper()
	a := c.do(route, body)
	if a.status != status || !hasWords(cmp.Or(a.text("error"), string(a.body)), words...) {
		c.h.process.fatalf("%s as %s gives %d %.1000s, want %d with %q", route, c.name, a.status, a.body, status, words)
	}
	return a
}

func (c caller) ok(route string, body any) answer {
	c.h.t.Helper()
	return c.want(http.StatusOK, route, body)
}

func (a answer) into(v any) {
	a.t.Helper()
	if err := json.Unmarshal(a.body, v); err != nil {
		a.t.Fatalf("%v in %.1000s", err, a.body)
	}
}

// text returns a top-level field: a string as it is, anything else as JSON, and "" if there is none.
func (a answer) text(field string) (text string) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(a.body, &fields) != nil || json.Unmarshal(fields[field], &text) == nil {
		return text
	}
	return string(fields[field])
}

// column returns one field of each object of an array.
func (a answer) column(field string) (texts []string) {
	a.t.Helper()
	var items []json.RawMessage
	a.into(&items)
	for _, item := range items {
		texts = append(texts, answer{body: item}.text(field))
	}
	return texts
}

func (a answer) wantFields(pairs ...string) answer {
	a.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := a.text(pairs[i]); got != pairs[i+1] {
			a.t.Errorf("%s = %s, want %s, in %.1500s", pairs[i], got, pairs[i+1], a.body)
		}
	}
	return a
}

func flowPath(name string) string { return "/v1/api/flows/" + url.PathEscape(name) }

func (c caller) create(name string, spec obj) answer {
	c.h.t.Helper()
	return c.ok("POST /v1/api/flows", obj{"name": name, "spec": spec})
}

// launchFlow saves a flow, starts it, and returns its job's id.
func (c caller) launchFlow(name string, spec obj) string {
	c.h.t.Helper()
	c.create(name, spec)
	return c.ok("POST "+flowPath(name)+"/start", nil).text("jobId")
}

// await polls a path until a field has a value.
func (c caller) await(path, field, value string) (last answer) {
	c.h.t.Helper()
	defer func() {
		if last.text(field) != value {
			c.h.t.Logf("the last answer: %.2000s", last.body)
		}
	}()
	c.h.process.await(field+" "+value+" at "+path, func() bool {
		last = c.ok("GET "+path, nil)
		return last.text(field) == value
	})
	return last
}

// cli runs a command against the server, as this caller.
func (c caller) cli(exitCode int, args ...string) string {
	c.h.t.Helper()
	env := append([]string{"RUNNEL_SERVER=" + c.h.url, "RUNNEL_TOKEN=" + strings.TrimPrefix(c.authorization, "Bearer "), "XDG_CONFIG_HOME=" + c.h.dir}, c.h.env...)
	run := startCommand(c.h.t, c.h.dir, env, nil, args...)
	run.wantExit(exitCode)
	out := run.stdout.String() + run.stderr()
	c.h.replies.WriteString(out)
	return out
}

// write makes a file in the project's folder.
func (p *project) write(path, text string) {
	p.t.Helper()
	path = filepath.Join(p.dir, path)
	must(p.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(p.t, os.WriteFile(path, []byte(text), 0o644))
}

func (c *command) stopServer() {
	c.t.Helper()
	c.signal(syscall.SIGTERM)
	c.wantExit(0)
}
