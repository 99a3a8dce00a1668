package state

import (
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/runnelhq/runnel/sdk"
)

// startRestore stages a backup, whose flow was running, on a cluster that has come further.
func startRestore(t *testing.T) *script {
	noise := make([]byte, 2*stagedBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	old := New()
	old.Flows["old"] = &Flow{
		ID: hex.EncodeToString(noise), LastRun: Run{JobID: "j", Status: Running},
		Pipelines: map[string]*Pipeline{"sink": {Staged: sdk.Checkpoint{N: 7}}},
	}
	old.IAM.Sessions, old.LastStart, old.Backup.Tag = map[string]*Session{"ended": {}}, 5, "theirs"
	old.Cluster.Nodes["gone"] = &Node{}
	parts, err := old.Parts()
	if err != nil || len(parts) < 3 {
		t.Fatalf("%d parts, %v", len(parts), err)
	}

	s := &script{t, New()}
	s.state.LastStart, s.state.Generation, s.state.Backup.Tag, s.state.Cluster.Maintenance = 9, 5000, "ours", true
	s.state.Cluster.Nodes["n"] = &Node{ID: "n"}
	s.must(Command{Save: &Save{FlowID: "id", Revision: 1}})
	s.must(Command{Backup: &BackupCommand{Begin: &BeginBackup{Run: BackupRun{ID: "r", Restore: true, Node: "n"}}}})
	for _, part := range parts {
		for range 2 {
			s.must(Command{Backup: &BackupCommand{Run: "r", Stage: &part}})
		}
	}
	return s
}

var swapNow = Command{Backup: &BackupCommand{At: 1000, Tag: "new", Run: "r", Swap: true}}

func TestARestoreReplacesAllButTheClusterItself(t *testing.T) {
	s := startRestore(t)
	if err := s.try(Command{Delete: &Delete{FlowID: "id"}}); !errors.Is(err, ErrRestoring) || s.state.Flows["old"] != nil {
		t.Errorf("before the swap, an edit gives %v, and there are %d flows", err, len(s.state.Flows))
	}
	s.must(swapNow)
	s.must(swapNow)
	all, f := s.state, s.state.Flows["old"]
	if len(all.Flows) != 1 || f.LastRun.Status != Stopped || f.Pipelines["sink"].Restored.N != 7 || len(all.IAM.Sessions) > 0 {
		t.Errorf("the run is %+v, of %d flows, with the sessions %v", f.LastRun, len(all.Flows), all.IAM.Sessions)
	}
	if all.Generation != 5001 || all.LastStart != 9 || all.Backup.Tag != "ours" || !all.Cluster.Maintenance ||
		len(all.Cluster.Nodes) != 1 || all.Cluster.Nodes["n"] == nil || all.Backup.Staged != nil || !all.Backup.Restoring() {
		t.Errorf("generation %d, last start %d, %+v, %+v", all.Generation, all.LastStart, all.Cluster, all.Backup.Runs)
	}
}

func TestARestoreWhoseNodeIsLostIsAllOrNothing(t *testing.T) {
	for status, swapped := range map[string]bool{Interrupted: false, Completed: true} {
		s := startRestore(t)
		if swapped {
			s.must(swapNow)
		}
		s.state.Cluster.Nodes["n"].Down = true
		s.must(Command{Cluster: &ClusterCommand{Maintenance: new(false)}})
		late, b := s.try(swapNow), s.state.Backup
		if (late == nil) != swapped || (s.state.Flows["old"] != nil) != swapped || b.Restoring() || b.Staged != nil || b.Runs[0].Status != status {
			t.Errorf("swapped %v: a late swap gives %v, and the history is %+v", swapped, late, b.Runs)
		}
	}
}
