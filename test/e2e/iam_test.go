package e2e

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	loginRoute, refreshRoute, meRoute = "POST /admin/auth/login", "POST /admin/auth/refresh", "GET /admin/auth/me"
	annsPassword                      = "ann-password-77"
)

func (h *hub) as(authorization string) caller { return caller{h, authorization, authorization} }

func (h *hub) holder(tokens answer) caller { return h.as("Bearer " + tokens.text("accessToken")) }

func (h *hub) basic(name, password string) caller {
	return h.as("Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password)))
}

func loginOf(name, password string) obj { return obj{"username": name, "password": password} }

func refreshOf(tokens answer) obj { return obj{"refreshToken": tokens.text("refreshToken")} }

func TestSessionsRefreshAndEnd(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	elsewhere, nobody := h.user("ann"), h.nobody()
	first := nobody.ok(loginRoute, loginOf("ann", annsPassword)).wantFields("username", "ann", "isAdmin", "false", "expiresInMs", "900000")
	h.restart(syscall.SIGKILL)
	second := nobody.ok(refreshRoute, refreshOf(first))
	h.holder(second).ok(meRoute, nil).wantFields("username", "ann", "groups", `["ann"]`)
	h.as("Token "+second.text("accessToken")).ok(meRoute, nil)
	h.as("Bearer "+second.text("refreshToken")).want(401, meRoute, nil, "not valid")

	nobody.want(401, refreshRoute, obj{"refreshToken": second.text("refreshToken") + "x"}, "not valid")
	h.holder(second).ok(meRoute, nil)
	nobody.want(401, refreshRoute, refreshOf(first), "used twice")
	h.holder(second).want(401, meRoute, nil, "session has ended")
	nobody.want(401, refreshRoute, refreshOf(second))

	third := nobody.ok(loginRoute, loginOf("ann", annsPassword))
	h.holder(third).ok("POST /admin/auth/logout", nil)
	h.holder(third).want(401, meRoute, nil)
	nobody.want(401, refreshRoute, refreshOf(third))

	const change, newPassword = "POST /admin/auth/change-password", "pässword: \"new\" <b>"
	ann := h.login("ann", annsPassword)
	ann.want(400, change, obj{"oldPassword": "not-the-password", "newPassword": newPassword}).wantFields("field", "oldPassword")
	ann.want(400, change, obj{"oldPassword": annsPassword, "newPassword": "short"}).wantFields("field", "newPassword")
	elsewhere.ok(meRoute, nil)
	ann.ok(change, obj{"oldPassword": annsPassword, "newPassword": newPassword})
	ann.ok(meRoute, nil)
	elsewhere.want(401, meRoute, nil)
	h.basic("ann", annsPassword).want(401, meRoute, nil)
	h.basic("ann", newPassword).ok(meRoute, nil)

	actions := h.admin.ok("GET /admin/audit?user=ann", nil).column("action")
	for _, action := range []string{"auth:Login", "auth:Refresh", "auth:Logout", "auth:ChangePassword", "auth:Authenticate"} {
		if !slices.Contains(actions, action) {
			t.Errorf("the audit log lacks %s: %v", action, actions)
		}
	}
	nobody.want(401, loginRoute, loginOf("typed-as-a-name", "ann"))
	h.process.stopServer()
	secrets := []string{adminPassword, annsPassword, newPassword, "not-the-password", "typed-as-a-name", second.text("refreshToken")[27:], second.text("accessToken")}
	wantNoSecretIn(t, h.dataDir, secrets)
	wantNoSecret(t, "the log", []byte(h.process.stderr()), secrets)
}

func TestAccessKeysAndChangedRights(t *testing.T) {
	t.Parallel()
	const keys, users = "POST /admin/iam/keys", "GET /admin/iam/users"
	h := startHub(t)
	ann, bob, membership := h.user("ann"), h.user("bob"), obj{"username": "ann", "groupName": "admins"}
	key := ann.ok(keys, obj{})
	id, secret := key.text("accessKeyId"), key.text("secretAccessKey")
	program := h.as("AccessKey " + id + ":" + secret)
	ways := []caller{ann, program, h.as("Token " + key.text("token")), h.basic("ann", annsPassword)}
	wantOfAll := func(status int, route string) {
		t.Helper()
		for _, c := range ways {
			c.want(status, route, nil)
		}
	}
	h.as("AccessKey "+id+":").want(401, meRoute, nil)
	h.as("Digest x").want(401, meRoute, nil, "must be Bearer")
	ann.ok("GET /admin/iam/keys/"+id, nil).wantFields("username", "ann", "secretAccessKey", "", "token", "")
	bob.want(404, "DELETE /admin/iam/keys/"+id, nil)
	bob.want(403, keys, obj{"username": "ann"})
	program.want(403, keys, obj{}, "cannot make another")
	ann.want(400, keys, obj{"expiresAt": time.Now().Unix() + 60}, "expiresAt", "milliseconds")

	brief := h.as("Token " + h.admin.ok(keys, obj{"username": "bob", "expiresAt": time.Now().UnixMilli() + 2000}).text("token"))
	h.process.await("the key's expiry", func() bool { return hasWords(brief.do(meRoute, nil).text("error"), "has expired") })
	revoked := bob.ok(keys, obj{})
	bob.ok("DELETE /admin/iam/keys/"+revoked.text("accessKeyId"), nil)
	h.as("Token "+revoked.text("token")).want(401, meRoute, nil)

	wantOfAll(403, users)
	h.admin.ok("POST /admin/iam/add-user-to-group", membership)
	wantOfAll(200, users)
	h.admin.ok("POST /admin/iam/remove-user-from-group", membership)
	wantOfAll(403, users)

	ann.create("hers", obj{"source": h.spec["source"], "sink": obj{"type": "console"}})
	h.admin.want(409, "DELETE /admin/iam/users/ann", nil, "owns the flow hers")
	ann.ok("DELETE "+flowPath("hers"), nil)
	h.admin.ok("DELETE /admin/iam/users/ann", nil)
	h.admin.ok("POST /admin/iam/users", loginOf("ann", "of-another-ann")).wantFields("groups", "[]")
	wantOfAll(401, meRoute)
	wantNoSecretIn(t, h.dataDir, []string{secret})

	h.admin.want(409, "DELETE /admin/iam/users/admin", nil, "last admin")
	h.admin.want(409, "DELETE /admin/iam/groups/admins", nil, "last admin")
	h.admin.want(409, "POST /admin/iam/remove-user-from-group", obj{"username": "admin", "groupName": "admins"}, "last admin")
	h.admin.want(409, "POST /admin/iam/detach-group-policy", obj{"groupName": "admins", "policyName": "AdministratorAccess"}, "last admin")
	h.admin.want(409, "DELETE /admin/iam/policies/bob", nil, "detach it first")
	h.admin.want(409, "POST /admin/iam/users", loginOf("Bob", "long-enough"), `"bob" exists already`)
	h.admin.want(404, "POST /admin/iam/add-user-to-group", obj{"username": "bob", "groupName": "none"}, `"none" does not exist`)
	h.admin.want(400, "PUT /admin/iam/policies/bob", obj{"document": toJSON(policy(allow("*", "data:Insrt")))}).wantFields("field", "document.Statement[0].Action")
	for _, name := range []string{"local", "Local", "", "..", "a/b", "a b", "a:b", `"a"`, "<b>", "a\n"} {
		h.admin.want(400, "POST /admin/iam/users", loginOf(name, "long-enough")).wantFields("field", "username")
	}
}

// forwarded sends requests as a reverse proxy would.
type forwarded struct{ clients string }

func (f forwarded) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("X-Forwarded-For", f.clients)
	return http.DefaultTransport.RoundTrip(r)
}

func TestWrongPasswordsAreLimitedForOneClient(t *testing.T) {
	t.Parallel()
	h := startHub(t, "--trusted-proxy", "127.0.0.1")
	nobody, right := h.nobody(), loginOf("admin", adminPassword)
	lockOut := func(name string) {
		t.Helper()
		for i := range 5 {
			nobody.want(401, loginRoute, loginOf(name, strconv.Itoa(i))).wantFields("error", "wrong username or password")
		}
		if wait, _ := strconv.Atoi(nobody.want(429, loginRoute, loginOf(name, "6")).header.Get("Retry-After")); wait < 1 || wait > 61 {
			t.Errorf("Retry-After is %d", wait)
		}
	}
	h.http.Transport = forwarded{"192.0.2.1"}
	lockOut("admin")
	lockOut("nobody-has-this-name")
	nobody.want(429, loginRoute, right)
	h.basic("admin", adminPassword).want(429, meRoute, nil)
	h.admin.want(429, "POST /admin/auth/change-password", obj{"oldPassword": adminPassword, "newPassword": "long-enough"})
	h.http.Transport = forwarded{"192.0.2.2, 192.0.2.1"}
	nobody.want(429, loginRoute, right)
	h.http.Transport = forwarded{"192.0.2.2"}
	nobody.ok(loginRoute, right)
	if clients := h.admin.ok("GET /admin/audit?q=too+many", nil).column("client"); len(clients) != 6 || clients[0] != "192.0.2.1" {
		t.Errorf("the audit log has these refusals from %v", clients)
	}

	h.flags = nil
	h.restart(syscall.SIGTERM)
	// A program's first requests, all at once, are no failures.
	var requests sync.WaitGroup
	for range 20 {
		requests.Go(func() {
			resp, err := http.Get("http://admin:" + adminPassword + "@" + h.url[len("http://"):] + "/admin/auth/me")
			if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
				t.Errorf("one of many requests: %v, %v", resp, err)
			}
		})
	}
	requests.Wait()
	lockOut("admin")
	h.http.Transport = forwarded{"192.0.2.3"}
	nobody.want(429, loginRoute, right)
	h.terminal().run(0, "a-new-password\n", "iam", "reset-password", "--data-dir", h.dataDir)
	h.login("admin", "a-new-password")
}
