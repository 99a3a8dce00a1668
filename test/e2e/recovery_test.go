package e2e

import (
	_ "embed"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/runnelhq/runnel/test/testbed"
)

//go:embed compact.py
var compactScript string

func TestPluginsEndWithAKilledHub(t *testing.T) {
	t.Parallel()
	testbed.NeedProc(t)
	p := newProject(t)
	// t.TempDir is too long a home for sockets.
	sockets, err := os.MkdirTemp("", "")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(sockets) })
	p.env = []string{"TMPDIR=" + sockets}
	p.put("1.jsonl", ids(0, 3)...)

	hub := p.start()
	p.awaitRows(hub, "ice.db.events", 3)
	if running := hub.plugins(); len(running) != 2 {
		t.Fatalf("plugin processes = %v, want the source and the sink", running)
	}
	hub.kill()

	p.put("2.jsonl", ids(3, 5)...)
	p.runUntilIdle()
	wantRows(t, p.events(), ids(0, 5)...)
	if left, err := filepath.Glob(filepath.Join(sockets, "*")); err != nil || len(left) > 0 {
		t.Errorf("left in TMPDIR after the next run: %v (%v)", left, err)
	}
}

// holdFirstCommit runs the flow until the hub has decided a checkpoint and waits
// for the sink, which is frozen, to commit it.
func (p *project) holdFirstCommit() (hub *command, sink *os.Process) {
	p.t.Helper()
	for range 10 {
		freeze := newTrap(step{"sink", "decide"}.begins, func(c *command) {
			if sink = c.plugin("sink"); sink != nil {
				_ = sink.Signal(syscall.SIGSTOP) // If this fails, the commit ends and is seen below.
			}
		})
		hub = p.startWatched(freeze)
		hub.awaitTrap("its first decision", freeze)
		hub.await("the decision to be made", func() bool { return !hub.isIn(step{"sink", "decide"}) })
		// The call to the sink leaves no trace in the log; give it time to leave the hub.
		time.Sleep(300 * time.Millisecond)
		if sink != nil && hub.isIn(step{"sink", "commit"}) {
			p.t.Cleanup(func() { _ = sink.Kill() })
			return hub, sink
		}
		hub.kill()
		must(p.t, os.RemoveAll(p.dataDir))
	}
	p.t.Fatal("the sink always committed before it could be frozen")
	return nil, nil
}

func TestFrozenSinkOfADeadHubCommitsNothing(t *testing.T) {
	t.Parallel()
	testbed.NeedProc(t)
	p := newProject(t)
	p.put("1.jsonl", ids(0, 3)...)
	old, oldSink := p.holdFirstCommit()
	old.signal(syscall.SIGKILL)
	old.wantExit(-1)

	p.put("2.jsonl", ids(3, 5)...)
	p.runUntilIdle()
	_ = oldSink.Signal(syscall.SIGCONT) // It may have gone with its hub.
	old.awaitNoPlugins()
	wantRows(t, p.events(), ids(0, 5)...)
}

func TestFrozenSinkIsReplacedAndCommitsNothing(t *testing.T) {
	t.Parallel()
	testbed.NeedProc(t)
	p := newProject(t)
	p.spec["checkpointTimeoutMs"] = 5000
	p.put("1.jsonl", ids(0, 3)...)
	hub, oldSink := p.holdFirstCommit()

	p.put("2.jsonl", ids(3, 5)...)
	hub.await("a new sink", func() bool {
		sink := hub.plugin("sink")
		return sink != nil && sink.Pid != oldSink.Pid
	})
	p.awaitRows(hub, "ice.db.events", 5)
	_ = oldSink.Signal(syscall.SIGCONT) // The hub may have killed it.
	hub.await("the old sink to end", func() bool { return !slices.Contains(hub.plugins(), oldSink.Pid) })
	if s := hub.stop(); s.RetryCount == 0 {
		t.Errorf("status = %+v, want the restart counted", s)
	}
	wantRows(t, p.events(), ids(0, 5)...)
}

func TestCommitIsNotRepeatedAfterItsSnapshotExpired(t *testing.T) {
	t.Parallel()
	testbed.NeedProc(t)
	p := newProject(t)
	p.put("1.jsonl", ids(1, 4)...)
	hub, sink := p.holdFirstCommit()

	// The sink commits, and the hub never hears of it.
	hub.signal(syscall.SIGSTOP)
	hub.awaitFrozen()
	must(t, sink.Signal(syscall.SIGCONT))
	testbed.Python(t, compactScript, p.dataDir, "db.events")
	hub.kill()

	p.runUntilIdle()
	events := p.events()
	wantRows(t, events, ids(1, 4)...)
	if len(events.Snapshots) != 1 {
		t.Errorf("snapshots = %v, want only the other engine's", events.Snapshots)
	}
}

// The table's marker is ahead of a flow that starts over, and must not make its
// first checkpoints look done.
func TestFlowThatStartsOverSkipsNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	catalog := testbed.SQLCatalog("shared", "sqlite:///"+filepath.Join(p.dir, "shared.db"), "file://"+filepath.Join(p.dir, "shared"))
	p.useCatalog(catalog)
	only := func(id int, flags ...string) {
		t.Helper()
		must(t, os.RemoveAll(p.input))
		must(t, os.Mkdir(p.input, 0o755))
		p.put(sequence("%d.jsonl", id, id+1)[0], ids(id, id+1)...)
		wantCounts(t, p.runUntilIdle(flags...), 1, nil)
	}
	only(1)
	only(2)
	only(3)
	only(4, "--fresh")
	p.dataDir += "-new"
	only(5)
	wantRows(t, testbed.ReadIceberg(t, catalog, "db.events"), ids(1, 6)...)
}

func TestFreshReadsEverythingAgain(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.put("1.jsonl", ids(0, 3)...)
	wantCounts(t, p.runUntilIdle(), 3, nil)
	wantCounts(t, p.runUntilIdle(), 0, nil)
	wantCounts(t, p.runUntilIdle("--fresh"), 3, nil)
	events := p.events()
	wantRows(t, events, slices.Repeat(ids(0, 3), 2)...)
	if len(events.Snapshots) != 2 {
		t.Errorf("snapshots = %v, want none from the run that had nothing to do", events.Snapshots)
	}
}

// padded returns records of about the given size.
func padded(from, to, size int) []string {
	return sequence(`{"id":%d,"pad":"`+strings.Repeat("x", size)+`"}`, from, to)
}
