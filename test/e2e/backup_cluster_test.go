package e2e

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/test/testbed"
)

func (m *members) backupRuns(n *testbed.Node) (runs []client.BackupRun) {
	m.t.Helper()
	m.want(n, http.StatusOK, "GET /admin/backup/history", nil).into(&runs)
	return runs
}

func TestBackupsGoOnThroughALeadersDeathAndRestoreAnEmptyCluster(t *testing.T) {
	m := newMembers(t, 3)
	m.Start()
	p, path := newProject(t), flowPath(flowName)
	folder, leader := filepath.Join(p.dir, "backups"), m.Leader()
	rest := m.Others(leader)
	broker := p.readKafka(1)
	produce(t, broker, 0, `{"id":1}`, "planted-reject")
	m.want(leader, http.StatusOK, "POST /admin/config/storage", obj{"path": filepath.Join(p.dir, "files")})
	m.want(leader, http.StatusOK, "POST /v1/api/flows", obj{"name": flowName, "spec": with(p.spec, obj{"sink": obj{"type": "console"}})})
	m.want(leader, http.StatusOK, "POST "+path+"/start", nil)
	testbed.Eventually(t, "the reject", func() bool { return m.request(leader, "GET "+path, nil).text("keptRejects") == "1" })

	m.want(rest[0], http.StatusOK, "POST /admin/backup/configure", obj{"path": folder, "intervalHours": 1.0 / 3600, "retention": 1000})
	testbed.Eventually(t, "a backup", func() bool { return len(m.backupRuns(rest[0])) > 0 })
	leader.Kill()
	testbed.Eventually(t, "the next leader's backups", func() bool {
		return len(slices.DeleteFunc(m.backupRuns(rest[0]), func(r client.BackupRun) bool { return r.Node == leader.Name })) > 2
	})
	m.want(rest[0], http.StatusOK, "POST /admin/backup/configure", obj{"path": folder, "retention": 1000})
	m.want(rest[1], http.StatusOK, "POST /admin/backup/run", nil)
	var completed []string
	var last int64
	for _, run := range slices.Backward(m.backupRuns(rest[0])) {
		if run.Status == "COMPLETED" {
			completed = append(completed, run.BackupID)
		}
		if run.Trigger == "interval" {
			if run.StartTime-last < 1000 {
				t.Errorf("the backup %s doubles the one before", run.BackupID)
			}
			last = run.StartTime
		}
	}
	wantSame(t, "backups", m.want(rest[0], http.StatusOK, "GET /admin/backup/list", nil).column("backupId"), completed)
	rest[0].Kill()
	rest[1].Kill()

	m.Cluster = testbed.StartCluster(t, testbed.ClusterOptions{Binary: runnel(t), Size: 3})
	m.want(m.Nodes[0], http.StatusOK, "POST /admin/cluster/maintenance", obj{"enabled": true})
	wantWords(t, m.cli(m.Others(m.Leader())[0], 0, "backup", "restore", "--from", folder), completed[len(completed)-1], "runnel cluster storage")
	for _, n := range m.Nodes {
		m.want(n, http.StatusOK, "GET "+path, nil).wantFields("status", "STOPPED")
		m.want(n, http.StatusOK, "GET "+path+"/rejects", nil, "planted-reject")
		m.want(n, http.StatusOK, "GET /admin/cluster/maintenance", nil).wantFields("enabled", "true")
	}
	n := m.Nodes[0]
	m.awaitNodes(n, "n1 UP", "n2 UP", "n3 UP")
	m.want(n, http.StatusOK, "GET /v1/api/job/"+m.want(n, http.StatusOK, "GET "+path, nil).text("jobId")+"/log", nil)
	m.want(n, http.StatusOK, "POST /admin/cluster/maintenance", obj{"enabled": false})
	produce(t, broker, 0, `{"id":2}`)
	m.want(n, http.StatusOK, "POST "+path+"/start", nil)
	testbed.Eventually(t, "the next row", func() bool { return m.request(n, "GET "+path, nil).text("totalProcessedRows") == "2" })
}

func TestARestoreBlocksEveryNodeUntilItsOwnDies(t *testing.T) {
	m := newMembers(t, 3)
	// The restore waits for this worker for as long as that is paused and not yet found down.
	slow := m.Add("slow", "--roles", "worker")
	for _, n := range m.Nodes {
		n.Flags = append(n.Flags, "--health-timeout", "3s")
	}
	m.Start()
	leader := m.Leader()
	rest := m.Others(leader, slow)
	m.want(leader, http.StatusOK, "POST /admin/backup/configure", obj{"path": t.TempDir()})
	id := m.want(leader, http.StatusOK, "POST /admin/backup/run", nil).text("backupId")
	m.want(leader, http.StatusOK, "POST /admin/iam/groups", obj{"groupName": "later"})
	block := func(n *testbed.Node) <-chan error {
		slow.Pause()
		done := make(chan error, 1)
		go func() {
			_, err := n.Client().Restore(t.Context(), client.RestoreRequest{BackupID: id})
			done <- err
		}()
		testbed.Eventually(t, "the block", func() bool {
			return strings.Contains(m.request(leader, "GET /v1/api/flows", nil).text("error"), "being restored")
		})
		return done
	}

	block(rest[0])
	for _, n := range rest {
		if a := m.want(n, http.StatusServiceUnavailable, "GET /v1/api/flows", nil, "being restored"); a.header.Get("Retry-After") == "" {
			t.Error("the 503 has no Retry-After")
		}
		m.want(n, http.StatusOK, "GET /admin/health", nil)
	}
	rest[0].Kill()
	slow.Resume()
	m.want(rest[1], http.StatusOK, "GET /admin/iam/groups/later", nil)
	if last := m.backupRuns(slow)[0]; last.Kind != "restore" || last.Status != "INTERRUPTED" {
		t.Errorf("the history ends in %+v", last)
	}

	done := block(rest[1])
	slow.Resume()
	must(t, <-done)
	rest[0].Start()
	for _, n := range m.Nodes {
		m.want(n, http.StatusNotFound, "GET /admin/iam/groups/later", nil)
	}
}
