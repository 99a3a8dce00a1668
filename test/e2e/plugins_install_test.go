package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

// acmeFlow follows a file with the plugin, into the folder out.
func (p *project) acmeFlow() obj {
	p.put("in.log", ids(0, 3)...)
	return obj{"source": obj{"type": "acme", "path": filepath.Join(p.input, "in.log")}, "sink": obj{"type": "acme", "dir": filepath.Join(p.input, "out")}, "checkpointIntervalMs": 100}
}

func (p *project) appendIDs(from, to int) {
	file, err := os.OpenFile(filepath.Join(p.input, "in.log"), os.O_WRONLY|os.O_APPEND, 0)
	must(p.t, err)
	defer file.Close()
	_, err = file.Write(jsonLines(ids(from, to)...))
	must(p.t, err)
}

// shell runs a script in the project's folder.
func (p *project) shell(script string, args ...string) {
	p.t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = p.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		p.t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func TestARefusedPackageOrRemovalLeavesTheStoreAsItWas(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	h.admin.cli(0, "plugins", "trust", "add", acmeFile(t, "plugins.pub"))
	h.admin.cli(0, "plugins", "install", acmePackage(t, "1.0.0"))
	h.admin.create("orders", h.acmeFlow())
	before := storeOf(h.dataDir)

	// The bad packages are made by tar and minisign. Each binary would leave a trace if it were run.
	h.admin.cli(0, "plugins", "keygen", "stranger", "--no-password")
	h.shell(`minisign=$1 key=$2 good=$3 here=$4
		fresh() { rm -rf x && mkdir x && tar -C x -xzf "$good" && printf '#!/bin/sh\ntouch %s/ran\n' "$PWD" >x/$here/runnel-plugin-acme; }
		resum() { sed -i "s/sha256:[0-9a-f]*/sha256:$(sha256sum x/*/runnel-plugin-acme | cut -c1-64)/" x/manifest.json; }
		sign() { "$minisign" -S -s "$1" -m x/manifest.json; }
		pack() { name=$1 && shift && (cd x && tar -P -czf "../$name.tar.gz" manifest.json* */runnel-plugin-acme "$@"); }
		fresh; pack binary
		fresh; resum; pack manifest
		fresh; resum; sign stranger.key; pack stranger
		fresh; resum; rm x/*.minisig; pack unsigned
		fresh; resum; mv x/$here x/plan9-arm; sed -i "s/$here/plan9-arm/" x/manifest.json; sign "$key"; pack platform
		fresh; resum; sed -i 's/"protocol": 1/"protocol": 2/' x/manifest.json; sign "$key"; pack protocol
		fresh; resum; sign "$key"; touch outside; pack path ../outside
		truncate -s 1025M huge.tar.gz
		head -c 1000000 "$good" >cut.tar.gz`,
		testbed.Tool(t, "minisign"), acmeFile(t, "plugins.key"), acmePackage(t, "1.1.0"), runtime.GOOS+"-"+runtime.GOARCH)
	good, err := os.ReadFile(acmePackage(t, "1.1.0"))
	must(t, err)
	flipped := bytes.Clone(good)
	flipped[len(good)/2] ^= 1
	h.write("flipped.tar.gz", string(flipped))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", map[string]string{"/cut": fmt.Sprint(len(good)), "/huge": "5000000000"}[r.URL.Path])
		_, _ = w.Write(good[:len(good)/2])
	}))
	defer web.Close()

	for file, want := range map[string]string{
		"binary.tar.gz": "has not the checksum in its manifest", "manifest.tar.gz": "signature does not match", "flipped.tar.gz": "been changed",
		"stranger.tar.gz": "untrusted key", "unsigned.tar.gz": "--allow-unsigned", "platform.tar.gz": "no binary for the platform", "protocol.tar.gz": "speaks protocol 2",
		"path.tar.gz": `"../outside", which leaves the package`, "huge.tar.gz": "past the size limit", web.URL + "/huge": "past the size limit", "cut.tar.gz": "cut short",
	} {
		wantWords(t, h.admin.cli(2, "plugins", "install", file), "is refused, and nothing has changed", want)
	}
	wantWords(t, h.admin.cli(1, "plugins", "install", web.URL+"/cut?token=hunter2"), "the download was cut short")
	wantWords(t, h.admin.cli(2, "plugins", "upgrade", "console", acmePackage(t, "1.1.0")), "it is acme 1.1.0, not console")
	for _, what := range []string{"acme", "acme@1.0.0"} {
		wantWords(t, h.admin.cli(1, "plugins", "remove", what), "is in use by these flows: orders")
	}
	wantWords(t, h.admin.cli(1, "plugins", "remove", "kafka"), "comes with the Runnel of node")
	if _, err := os.Stat(filepath.Join(h.dir, "ran")); err == nil || storeOf(h.dataDir) != before {
		t.Errorf("a binary has run (%v), or the store has changed from\n%s\nto\n%s", err, before, storeOf(h.dataDir))
	}
	wantWords(t, string(h.admin.ok("GET /admin/audit?action=plugin:Install", nil).body), `"DENY"`, "untrusted key", "signed by")
	if strings.Contains(h.replies.String()+h.process.stderr(), "hunter2") {
		t.Error("the URL's token is shown")
	}

	// One that is let through is run, and must then be what it says.
	wantWords(t, h.admin.cli(2, "plugins", "install", "unsigned.tar.gz", "--allow-unsigned"), "it does not start")
	if _, err := os.Stat(filepath.Join(h.dir, "ran")); err != nil || storeOf(h.dataDir) != before {
		t.Errorf("%v; the store is\n%s", err, storeOf(h.dataDir))
	}
}

func TestAManagerOfPluginsInstallsOnlyWhatAnAdminTrusts(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	manager, plain := h.user("mara", allow("plugin:*", "plugin:Manage")), h.user("paul")
	h.admin.cli(0, "plugins", "package", acmeFile(t, "1.1.0"), "--unsigned")
	wantWords(t, plain.cli(1, "plugins", "install", acmePackage(t, "1.0.0")), "lacks plugin:Manage")
	for _, args := range [][]string{
		{"trust", "add", acmeFile(t, "plugins.pub")}, {"index", "add", acmeFile(t, "index")},
		{"install", "acme", "--index", acmeFile(t, "index")}, {"install", "acme-1.1.0.tar.gz", "--allow-unsigned"},
	} {
		wantWords(t, manager.cli(1, append([]string{"plugins"}, args...)...), "only an admin")
	}
	wantWords(t, h.admin.cli(2, "plugins", "trust", "add", acmeFile(t, "plugins.key")), "that is a secret key")
	h.admin.cli(0, "plugins", "index", "add", acmeFile(t, "index"))
	wantWords(t, manager.cli(0, "plugins", "search", "json"), "acme", "2.0.0", "cases passed", "signed by the untrusted key")
	h.admin.cli(0, "plugins", "trust", "add", acmeFile(t, "plugins.pub"))
	wantWords(t, manager.cli(1, "plugins", "install", "acne"), `did you mean "acme"`)
	wantWords(t, manager.cli(1, "plugins", "install", "acme@^3"), "no version of acme is in the range", "2.0.0")
	wantWords(t, manager.cli(0, "plugins", "install", "acme@<1.1"), "Installed acme 1.0.0")
	wantWords(t, h.admin.cli(0, "plugins", "install", "acme-1.1.0.tar.gz", "--allow-unsigned"), "Flows stay on 1.0.0")

	h.admin.want(http.StatusBadRequest, "POST /v1/api/flows", obj{"name": "x", "spec": with(h.acmeFlow(), obj{"plugins": obj{"acme": "1.2.0"}})},
		"plugins.acme: acme 1.2.0 is not installed (there are: 1.0.0, 1.1.0)")
	// An idle flow takes no checkpoints, but for its trial.
	h.admin.launchFlow("secret-plans", h.acmeFlow())
	h.admin.await(flowPath("secret-plans"), "totalProcessedRows", "3")
	wantWords(t, manager.cli(0, "plugins", "upgrade", "acme@1.1.0", "--check"), "None was moved")
	wantWords(t, manager.cli(0, "plugins", "upgrade", "acme@1.1.0"), "flow secret-plans is on 1.1.0")
	wantWords(t, manager.cli(0, "plugins", "upgrade", "acme@1.1.0"), "at 1.1.0 already")
	// The unsigned default does not pass to the index's signed versions, nor a built-in to a package of its name.
	wantWords(t, manager.cli(0, "plugins", "upgrade", "--all"), "acme is at 1.1.0 already")
	h.admin.cli(0, "plugins", "package", runnel(t)+"-plugin-console", "--key", acmeFile(t, "plugins.key"), "--index", "forks")
	h.admin.cli(0, "plugins", "index", "add", "forks")
	wantWords(t, manager.cli(0, "plugins", "upgrade", "console"), "already")
	wantWords(t, manager.cli(0, "plugins", "upgrade", "console@0.1.0"), "console 0.1.0 is signed by", "is built in", "No running flow has tried it")
	if listed := plain.cli(0, "plugins", "list", "--json"); strings.Contains(listed, "secret-plans") || !strings.Contains(listed, `"1.1.0"`) {
		t.Errorf("another user is shown %s", listed)
	}
}

func TestALockOrABackupGivesAnotherHubTheSamePlugins(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	h.admin.cli(0, "plugins", "trust", "add", acmeFile(t, "plugins.pub"))
	h.admin.cli(0, "plugins", "install", acmePackage(t, "1.0.0"))
	h.admin.launchFlow("orders", h.acmeFlow())
	h.admin.cli(0, "plugins", "upgrade", "acme@1.1.0", "--index", acmeFile(t, "index"))
	h.admin.await(flowPath("orders"), "totalProcessedRows", "3")
	lock := h.admin.cli(0, "plugins", "lock")

	other := newProject(t)
	other.write("plugins.lock", lock)
	other.output("plugins", "trust", "add", acmeFile(t, "plugins.pub"))
	refused := func(want string, args ...string) {
		t.Helper()
		run := other.launch(append([]string{"plugins", "sync"}, args...)...)
		if run.wait(); !strings.Contains(run.stderr(), want) || storeOf(other.dataDir) != "" {
			t.Errorf("want %q: %s\n%s", want, run.stderr(), storeOf(other.dataDir))
		}
	}
	refused("no index has acme 1.0.0")
	inPlace := startCommand(t, other.dir, nil, nil, "plugins", "sync", "--data-dir", ".")
	inPlace.wantExit(2)
	wantWords(t, inPlace.stderr(), "its plugins.lock would be replaced")
	refused("pins no checksum", filepath.Join(testbed.Checkout(t), "plugins.lock"))
	other.write("swapped.lock", strings.Replace(lock, "acme-1.1.0.tar.gz", "acme-1.2.0.tar.gz", 1))
	refused("has not the checksums that the lock pins for acme 1.1.0", "swapped.lock")
	other.output("plugins", "install", acmePackage(t, "1.2.0"))
	wantWords(t, other.output("plugins", "sync", "--index", acmeFile(t, "index")), "Installed acme 1.0.0", "acme 1.1.0 is the default", "which --prune removes: acme 1.2.0")
	if other.output("plugins", "sync", "--prune"); storeOf(other.dataDir) != storeOf(h.dataDir) {
		t.Errorf("got\n%s\nwant\n%s", storeOf(other.dataDir), storeOf(h.dataDir))
	}

	// A run in the foreground uses the lock too, and no binary that has been changed.
	other.spec = other.acmeFlow()
	wantCounts(t, other.runUntilIdle(), 3, nil)
	other.shell(`for f in data/plugins/acme.*/*; do chmod u+w $f; echo >>$f; done`)
	run := other.start("--until-idle")
	run.wantExit(1)
	wantWords(t, run.stderr(), "has been changed", "install its package again")
	other.output("plugins", "install", acmePackage(t, "1.1.0"))
	wantCounts(t, other.runUntilIdle(), 0, nil)

	backups, was := t.TempDir(), storeOf(h.dataDir)
	h.admin.cli(0, "flows", "stop", "orders")
	h.admin.cli(0, "backup", "configure", backups)
	h.admin.cli(0, "backup", "run")
	h.process.signal(syscall.SIGTERM)
	h.process.wantExit(0)
	key := filepath.Join(h.dataDir, "master.key")
	h.dataDir = filepath.Join(h.dir, "restored")
	h.output("backup", "restore", "--from", backups, "--key-file", key)
	h.boot()
	h.admin = h.login("admin", adminPassword)
	h.appendIDs(3, 5)
	h.admin.ok("POST "+flowPath("orders")+"/start", nil)
	h.admin.await(flowPath("orders"), "totalProcessedRows", "5")
	h.admin.cli(0, "flows", "stop", "orders")
	if wantSame(t, "rows", acmeRows(t, filepath.Join(h.input, "out")), ids(0, 5)); storeOf(h.dataDir) != was {
		t.Errorf("got\n%s\nwant\n%s", storeOf(h.dataDir), was)
	}
}

func TestRolloutsWaitForAStoppedServerAndARollbackEndsATrial(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	h.admin.cli(0, "plugins", "trust", "add", acmeFile(t, "plugins.pub"))
	h.admin.cli(0, "plugins", "install", acmePackage(t, "1.0.0"))
	h.admin.cli(0, "plugins", "package", runnel(t)+"-plugin-console", "--unsigned")
	h.admin.launchFlow("orders", h.acmeFlow())
	h.admin.launchFlow("printed", with(h.acmeFlow(), obj{"sink": obj{"type": "console"}}))
	h.admin.await(flowPath("orders"), "totalProcessedRows", "3")
	h.process.stopServer()
	wantWords(t, h.output("plugins", "upgrade", "acme", acmePackage(t, "1.1.0")), "when the server is next started")
	wantWords(t, h.output("plugins", "upgrade", "console", "console-0.1.0.tar.gz", "--allow-unsigned"), "when the server is next started")
	h.boot()
	h.admin.await("/v1/api/plugins/acme", "default", "1.1.0")
	h.admin.await("/v1/api/plugins/console", "default", "0.1.0")

	// Whether the rollback comes before the new version's first checkpoint or after it, the flow goes on.
	h.admin.cli(0, "plugins", "upgrade", "acme", acmePackage(t, "2.0.0"), "--accept-no-rollback", "--no-wait")
	h.process.awaitLog("changing plugins", "to=acme@2.0.0")
	if refused := h.admin.do("POST /v1/api/plugins/acme/rollback", nil); refused.status != http.StatusOK {
		wantWords(t, refused.text("error"), "reads saved state up to version 0")
	}
	h.appendIDs(3, 5)
	h.admin.await(flowPath("orders"), "totalProcessedRows", "5")
	h.admin.cli(0, "flows", "stop", "orders")
	wantSame(t, "rows", acmeRows(t, filepath.Join(h.input, "out")), ids(0, 5))
}
