package e2e

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/test/testbed"
)

// launches counts the plugin processes that a flow has had on all nodes.
func (c *spread) launches(flow string) (n int) {
	started := regexp.MustCompile(`plugin started: .*flow=` + flow + `\s`)
	for _, node := range c.Nodes {
		n += len(started.FindAllString(node.Log(), -1))
	}
	return n
}

func TestAThirdPartysPluginIsUpgradedAndRolledBackUnderLoad(t *testing.T) {
	c := newSpread(t, "--health-interval", "10s", "--health-timeout", "5s")
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	c.want(n1, http.StatusOK, "POST "+storagePath, obj{"path": t.TempDir()})
	index := httptest.NewServer(http.FileServer(http.Dir(acmeFile(t, "index"))))
	defer index.Close()
	c.cli(n1, 0, "plugins", "trust", "add", acmeFile(t, "plugins.pub"))
	c.cli(n2, 0, "plugins", "index", "add", index.URL)
	wantWords(t, c.cli(n3, 0, "plugins", "install", "acme@~1.0"), "Installed acme 1.0.0")

	// Two flows follow the default, one pins its version, and one has nothing to do with the plugin.
	sent, end := c.trickle()
	c.begin(n1)
	flows, jobs := []string{"first", "second", "pinned"}, map[string]string{}
	for _, name := range flows {
		spec := with(c.spec, obj{"sink": obj{"type": "acme", "dir": filepath.Join(c.input, name)}, "source": with(c.spec["source"].(obj), obj{"groupId": name})})
		if name == "pinned" {
			spec["plugins"], spec["numWorkers"] = obj{"acme": "1.0.0"}, 1
		}
		c.want(n2, http.StatusOK, "POST /v1/api/flows", obj{"name": name, "spec": spec})
		jobs[name] = c.want(n2, http.StatusOK, "POST "+flowPath(name)+"/start", nil).text("jobId")
	}
	// allOn waits until each flow has moved more rows, on a version.
	allOn := func(version string) {
		t.Helper()
		for name, want := range map[string]string{"first": version, "second": version, "pinned": "1.0.0"} {
			more := sent.Load() + 1
			f := c.awaitFlow(n3, name, "rows on "+want, func(f client.Flow) bool { return f.Plugins["acme"] == want && f.TotalProcessedRows >= more })
			if f.JobID != jobs[name] || f.RetryCount > 0 {
				t.Errorf("%+v", f.JobStatus)
			}
		}
		c.want(n1, http.StatusOK, "GET /v1/api/plugins/acme", nil).wantFields("default", version)
	}
	allOn("1.0.0")
	c.awaitTasks(n1, 3)
	c.awaitTotal(n1, sent.Load()+1)
	others := c.launches(flowName) + c.launches("pinned")

	wantWords(t, c.cli(n1, 0, "plugins", "upgrade", "acme@1.1"), "flow first is on 1.1.0", "flow second is on 1.1.0", "acme 1.1.0 is the default")
	allOn("1.1.0")
	if f := c.awaitFlow(n1, "first", "reading", func(f client.Flow) bool { return f.Phase == "reading" }); len(f.Workers) != 3 {
		t.Errorf("its tasks are on %v", f.Workers)
	}
	for version, cause := range map[string]string{"1.2.0": "exit status 3", "1.3.0": "cannot start"} {
		wantWords(t, c.cli(n2, 1, "plugins", "upgrade", "acme@"+version), "flow first has returned to 1.1.0, as "+version+" failed", cause, "The default is still 1.1.0")
		allOn("1.1.0")
	}
	wantWords(t, c.cli(n3, 1, "plugins", "upgrade", "acme@1.4.0"), "no flow was moved", "flow first", "flow second", "sink.dir")
	wantWords(t, c.cli(n3, 1, "plugins", "upgrade", "acme"), "1.1.0 cannot read", "--accept-no-rollback")
	wantWords(t, c.cli(n3, 0, "plugins", "rollback", "acme"), "from 1.1.0 to 1.0.0", "flow second is on 1.0.0")
	allOn("1.0.0")
	if f := c.awaitTotal(n1, sent.Load()+1); c.launches(flowName)+c.launches("pinned") != others || others == 0 || f.RetryCount > 0 {
		t.Errorf("the other flows had started %d plugins, and now %d: %+v", others, c.launches(flowName)+c.launches("pinned"), f.JobStatus)
	}

	// A node that joins later has only the others to get the binaries from.
	index.Close()
	late := c.Add("n4", append([]string{"--roles", "worker"}, n1.Flags...)...)
	late.Unstocked = true
	late.Start()
	for _, version := range []string{"1.2.0", "1.3.0", "1.4.0"} {
		c.cli(late, 0, "plugins", "remove", "acme@"+version)
	}
	testbed.Eventually(t, "equal stores", func() bool {
		return !slices.ContainsFunc(c.Nodes, func(n *testbed.Node) bool { return storeOf(n.DataDir) != storeOf(late.DataDir) })
	})
	if store := storeOf(late.DataDir); strings.Count(store, "runnel-plugin-acme") != 3 || !strings.Contains(late.Log(), "fetched a plugin: plugin=acme") {
		t.Errorf("the new node has:\n%s", store)
	}

	// The worker of the flow on trial dies, and the rollout goes on with another.
	c.want(late, http.StatusOK, "POST /v1/api/plugins/acme/upgrade", obj{"version": "2.0.0", "acceptNoRollback": true})
	victim := c.named(c.awaitFlow(late, "first", "a worker", func(f client.Flow) bool { return f.AssignedWorkerID != "" }).AssignedWorkerID)
	victim.Kill()
	victim.Start()
	testbed.Eventually(t, "the rollout", func() bool {
		var p client.Plugin
		if c.want(late, http.StatusOK, "GET /v1/api/plugins/acme", nil).into(&p); p.Rollout.Status == "FAILED" {
			t.Fatal(p.Rollout.Error)
		}
		return p.Default == "2.0.0"
	})
	wantWords(t, c.cli(n1, 1, "plugins", "rollback", "acme"), "acme 1.0.0 reads saved state up to version 0", "first, second")
	wantWords(t, c.cli(n2, 0, "plugins", "list", "acme"), "pinned", "first, second")

	end()
	for _, name := range flows {
		c.awaitFlow(n1, name, "all rows", func(f client.Flow) bool { return f.TotalProcessedRows >= sent.Load() })
		c.want(n1, http.StatusOK, "POST "+flowPath(name)+"/stop", nil)
		wantSame(t, "rows of "+name, acmeRows(t, filepath.Join(c.input, name)), ids(0, int(sent.Load())))
	}
	c.awaitTotal(n1, sent.Load())
	wantRows(t, c.stopAndRead(n1), ids(0, int(sent.Load()))...)
	wantWords(t, string(c.want(n2, http.StatusOK, "GET /admin/audit?limit=1000", nil).body),
		"plugin:Trust", "plugin:AddIndex", "plugin:Install", "plugin:Upgrade", "plugin:Rollback", "plugin:Remove")
}
