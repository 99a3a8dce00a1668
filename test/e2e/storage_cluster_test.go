package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

// printing is a cluster with a flow that prints the files of a project into its log.
type printing struct {
	*members
	*project
	t *testing.T
}

func newPrinting(t *testing.T) *printing {
	c := &printing{newMembers(t, 3), newProject(t), t}
	c.spec["sink"] = obj{"type": "console"}
	for _, n := range c.Nodes {
		n.Flags = []string{"--allow-path", c.input}
	}
	return c
}

func (c *printing) get(n *testbed.Node, path string) answer {
	c.t.Helper()
	return c.want(n, http.StatusOK, "GET "+path, nil)
}

// startOn starts the flow, and returns its job with the node that has it, once that has kept so many rejects.
func (c *printing) startOn(n *testbed.Node, rejects string) (job string, worker *testbed.Node) {
	c.t.Helper()
	c.want(n, http.StatusOK, "POST /v1/api/flows", obj{"name": flowName, "spec": c.spec})
	job = c.want(n, http.StatusOK, "POST "+flowPath(flowName)+"/start", nil).text("jobId")
	return job, c.awaitRejects(n, rejects)
}

func (c *printing) awaitRejects(n *testbed.Node, count string) *testbed.Node {
	c.t.Helper()
	i := -1
	testbed.Eventually(c.t, count+" rejects", func() bool {
		a := c.get(n, flowPath(flowName))
		i = slices.IndexFunc(c.Nodes, func(n *testbed.Node) bool { return n.Name == a.text("assignedWorkerId") })
		return i >= 0 && a.text("keptRejects") == count
	})
	return c.Nodes[i]
}

func TestFilesAndLogsOutliveTheirNodeInS3(t *testing.T) {
	c := newPrinting(t)
	store := testbed.MinIO(t)
	c.Start()
	c.put("1.jsonl", `{"row":"first-row"}`, "first-reject")
	job, worker := c.startOn(c.Nodes[0], "1")
	other := c.Others(worker)[0]
	c.want(worker, http.StatusOK, "POST /admin/connections", obj{"id": "lake", "type": "s3", "properties": lakeOf(store)})
	c.want(other, http.StatusOK, "POST "+storagePath, obj{"connectionId": "lake", "s3Prefix": store.URL("hub")})
	testbed.Eventually(t, "the worker's files in the bucket", func() bool {
		return c.get(other, storagePath).text("unmoved") == "{}" && hasWords(objectsIn(t, store), "/logs/"+job, "/audit/"+worker.ID())
	})

	var mu sync.Mutex
	var followed []string
	ended := make(chan string, 1)
	go func() {
		status, err := other.Client().FollowLog(t.Context(), job, 0, func(line string) error {
			mu.Lock()
			defer mu.Unlock()
			followed = append(followed, line)
			return nil
		})
		if err != nil {
			status = err.Error()
		}
		ended <- status
	}()
	soFar := func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(followed, "\n")
	}
	testbed.Eventually(t, "the first row in the stream", func() bool { return hasWords(soFar(), "first-row") })
	offset := c.get(other, "/v1/api/job/"+job+"/log").text("next")

	worker.Kill()
	worker.Wipe()
	c.put("2.jsonl", `{"row":"second-row"}`, "second-reject")
	c.awaitRejects(other, "2")
	wantWords(t, c.cli(other, 0, "flows", "rejects", flowName, "--raw"), "first-reject\nsecond-reject\n")
	c.want(other, http.StatusOK, "POST "+flowPath(flowName)+"/stop", nil)
	if status := <-ended; status != "STOPPED" || strings.Count(soFar(), "first-row") != 1 || !hasWords(soFar(), "second-row", "STOPPED") {
		t.Errorf("the stream ended with %s:\n%s", status, soFar())
	}
	for _, n := range c.Others(worker) {
		wantWords(t, c.cli(n, 0, "jobs", "logs", job), "first-row", "are on node "+worker.Name, "second-row", "STOPPED")
		if rest := c.cli(n, 0, "jobs", "logs", job, "--offset", offset); strings.Contains(rest, "first-row") || !strings.Contains(rest, "second-row") {
			t.Errorf("from %s on %s:\n%s", offset, n.Name, rest)
		}
		events := c.get(n, "/admin/audit?action=connection:Create")
		wantSame(t, "audited", events.column("resource"), []string{"node:" + worker.Name, "connection:lake"})
		wantSame(t, "by", events.column("node"), []string{"", worker.Name})
	}

	c.want(other, http.StatusOK, "DELETE "+flowPath(flowName), nil)
	testbed.Eventually(t, "the flow's files to go", func() bool { return !strings.Contains(objectsIn(t, store), "/flows/") })
}

func TestWithoutStorageNodesServeEachOthersFiles(t *testing.T) {
	c := newPrinting(t)
	c.Start()
	c.put("1.jsonl", `{"row":"first-row"}`, "first-reject")
	job, worker := c.startOn(c.Nodes[0], "1")
	other := c.Others(worker)[0]
	c.want(other, http.StatusOK, "POST "+flowPath(flowName)+"/stop", nil)
	wantWords(t, c.cli(other, 0, "flows", "rejects", flowName, "--raw"), "first-reject")
	wantWords(t, c.cli(other, 0, "jobs", "logs", job, "--follow"), "first-row", "STOPPED")

	// Each node has its own folder at this path.
	if _, err := os.Stat("/proc/self/cwd"); err == nil {
		c.want(other, http.StatusBadGateway, "POST "+storagePath, obj{"path": "/proc/self/cwd/unshared"}, "not changed", "node "+worker.Name, "mount one shared folder")
	}
	c.get(worker, storagePath).wantFields("shared", "false")
	wantWords(t, c.cli(other, 1, "cluster", "leave", worker.Name), "holds rejects")

	worker.Kill()
	wantWords(t, c.cli(other, 1, "flows", "rejects", flowName, "--raw"), "node "+worker.Name)
	wantWords(t, c.cli(other, 0, "jobs", "logs", job), "missing here", worker.Name)
	wantWords(t, c.cli(other, 0, "audit"), "audit:Unanswered", "node:"+worker.Name)
	worker.Start()
	testbed.Eventually(t, "the rejects", func() bool {
		return c.request(other, "GET "+flowPath(flowName)+"/rejects", nil).status == http.StatusOK
	})

	c.want(other, http.StatusOK, "DELETE "+flowPath(flowName), nil)
	testbed.Eventually(t, "the worker to clean its disk", func() bool {
		left, _ := os.ReadDir(filepath.Join(worker.DataDir, "flows"))
		return len(left) == 0
	})
}

func TestALoneServerKeepsItsFilesInACluster(t *testing.T) {
	c := newPrinting(t)
	first := c.Nodes[0]
	c.put("1.jsonl", `{"row":"first-row"}`, "first-reject")
	c.env = []string{"RUNNEL_MASTER_KEY=" + testbed.MasterKey}
	c.runUntilIdle()
	must(t, os.CopyFS(first.DataDir, os.DirFS(c.dataDir)))
	for _, n := range c.Nodes {
		n.Expect = 0
	}
	first.Start()
	c.Nodes[1].Start()
	wantWords(t, c.cli(c.Nodes[1], 0, "flows", "rejects", flowName, "--raw"), "first-reject")
	wantWords(t, c.cli(c.Nodes[1], 0, "flows", "logs", flowName), "started", "rejected=1")
}

func TestANodeLeavesItsFilesBehindInASharedFolder(t *testing.T) {
	c := newPrinting(t)
	c.Start()
	c.put("1.jsonl", `{"row":"first-row"}`, "first-reject")
	job, worker := c.startOn(c.Nodes[0], "1")
	other := c.Others(worker)[0]
	c.cli(other, 0, "cluster", "storage", "--path", filepath.Join(c.dir, "shared"))
	c.cli(other, 0, "cluster", "leave", worker.Name)
	worker.Wait()
	wantWords(t, c.cli(other, 0, "flows", "rejects", flowName, "--raw"), "first-reject")
	if log := c.cli(other, 0, "jobs", "logs", job); !hasWords(log, "first-row") || hasWords(log, "missing here") {
		t.Errorf("the log:\n%s", log)
	}
}
