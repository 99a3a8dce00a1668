package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

// A terminal is a user with a config folder of their own.
type terminal struct {
	t   *testing.T
	dir string
	env []string
}

func (p *project) terminal(env ...string) terminal {
	dir := p.t.TempDir()
	return terminal{p.t, dir, append(env, "XDG_CONFIG_HOME="+dir)}
}

// run returns what a command printed.
func (u terminal) run(exitCode int, stdin string, args ...string) string {
	u.t.Helper()
	cmd := exec.CommandContext(u.t.Context(), runnel(u.t), args...)
	cmd.Dir, cmd.Env, cmd.Stdin = u.dir, testbed.Env(u.env...), strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != exitCode {
		u.t.Fatalf("runnel %v: %v, want exit code %d\n%s", args, err, exitCode, out)
	}
	return string(out)
}

func (u terminal) want(exitCode int, stdin, line string, words ...string) {
	u.t.Helper()
	if out := u.run(exitCode, stdin, strings.Fields(line)...); !hasWords(out, words...) {
		u.t.Errorf("runnel %s lacks one of %q:\n%s", line, words, out)
	}
}

func TestLoginAndIAMCommands(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	admin, ann := h.terminal(), h.terminal()
	admin.want(1, "", "iam whoami --server "+h.url, "runnel login --server "+h.url)
	admin.want(1, "wrong\n", "login --server "+h.url, "wrong username or password")
	admin.want(2, "", "login --server "+h.url, "holds no password")
	admin.want(0, adminPassword, "login --server "+h.url+"/", "Signed in")

	h.write("policy.json", toJSON(policy(allow("data:table:ice.sales.*", "data:Insert"))))
	admin.want(0, annsPassword+"\n", "iam users create ann")
	admin.want(0, "", "iam groups create sales")
	admin.want(0, "", "iam groups add-user sales ann")
	admin.want(0, "", "iam policies create writer "+filepath.Join(h.dir, "policy.json"))
	admin.want(0, "", "iam groups attach sales writer")
	admin.want(0, "", "iam groups list --json", `{"groupName":"sales","users":["ann"],"policies":["writer"]}`)
	admin.want(0, "", "iam policies show writer", "data:table:ice.sales.*")
	admin.want(0, "", "iam kms rotate default --json", `"version":2`)
	admin.want(0, "", "iam whoami --data-dir "+h.dataDir, "local")

	ann.want(0, annsPassword+"\n", "login -u ann --server "+h.url)
	ann.want(1, "", "iam users list", "only an admin")
	ann.want(0, annsPassword+"\nher-new-password\n", "iam change-password")
	key := regexp.MustCompile(`(?m)^RUNNEL_.*`).FindAllString(ann.run(0, "", "iam", "keys", "create", "--expires-in", "1h"), -1)
	for _, env := range [][]string{{key[0], key[1]}, {key[2]}, {strings.Replace(key[2], "RUNNEL_", "RUNNEL_USER_", 1)}} {
		h.terminal(append(env, "RUNNEL_SERVER="+h.url)...).want(0, "", "iam whoami", "ann", "sales")
	}
	h.terminal(key[0], "RUNNEL_SERVER="+h.url).want(2, "", "iam whoami", "set both")

	// Several commands find the token expired at once, and one of them refreshes it.
	file := filepath.Join(ann.dir, "runnel", "credentials.json")
	before, err := os.ReadFile(file)
	must(t, err)
	must(t, os.WriteFile(file, regexp.MustCompile(`"expires": \d+`).ReplaceAll(before, []byte(`"expires": 1`)), 0))
	var commands []*command
	for range 4 {
		commands = append(commands, startCommand(t, ann.dir, ann.env, nil, "iam", "whoami"))
	}
	for _, c := range commands {
		c.wantExit(0)
	}
	after, err := os.ReadFile(file)
	must(t, err)
	token := regexp.MustCompile(`"accessToken": "(.*)"`)
	refreshed := string(token.FindSubmatch(after)[1])
	if info, _ := os.Stat(file); info.Mode().Perm() != 0o600 || refreshed == string(token.FindSubmatch(before)[1]) {
		t.Errorf("the file has mode %v, or the token of before", info.Mode())
	}
	h.as("Bearer "+refreshed).ok(meRoute, nil)
	ann.want(0, "", "logout", "Signed out")
	h.as("Bearer "+refreshed).want(401, meRoute, nil)
	ann.want(0, "", "logout", "not signed in")
}

func TestTheFirstPasswordIsShownOnceAndCanBeReset(t *testing.T) {
	t.Parallel()
	h := &hub{project: newProject(t), http: http.DefaultClient}
	h.env = []string{"RUNNEL_ADMIN_PASSWORD="}
	h.boot()
	shown := regexp.MustCompile(`has the password (\S+)`)
	generated := shown.FindStringSubmatch(h.process.stderr())[1]
	h.env = nil // the variable counts only at the first start
	if h.restart(syscall.SIGKILL); shown.MatchString(h.process.stderr()) {
		t.Error("a password is shown again")
	}
	admin := h.login("admin", generated)
	h.process.stopServer()

	operator := h.terminal()
	if out := operator.run(2, "", "iam", "reset-password", "admin", "typed-in-the-open", "--data-dir", h.dataDir); strings.Contains(out, "typed-in") {
		t.Errorf("the argument is repeated: %s", out)
	}
	operator.want(1, "long-enough\n", "iam reset-password ann --data-dir "+h.dataDir, `"ann" does not exist`)
	operator.want(0, "long-enough\n", "iam reset-password --data-dir "+h.dataDir)
	h.boot()
	admin.want(401, meRoute, nil)
	h.login("admin", "long-enough").want(200, "GET /admin/audit?user=local&action=iam:ResetPassword", nil, "user:admin")
}
