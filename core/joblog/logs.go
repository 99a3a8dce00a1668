// Package joblog keeps each job's log, during its run and after it.
//
// A log is a row of parts, one for each turn that a node has had at writing it. The state
// lists them. A part lies on its node's disk, and is shipped to the shared store if there is one.
// Each part has its own range of offsets, so a line keeps its offset whatever a dead or deposed
// node may have written, and when older lines are dropped.
package joblog

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/internal/blob"
)

// Prefix starts the keys of logs, in a data directory and in a shared store.
const Prefix = "logs/"

// partLines is the size of each part's range of offsets.
const partLines = 100_000_000_000

// enrolWait is the most that opening a log waits for the cluster.
const enrolWait = time.Second

// Cluster is what logs need of their node.
type Cluster interface {
	ID() string
	View(read func(*state.State))
	Apply(state.Command) error
	Client() *http.Client
	Mux() *http.ServeMux
}

// Logs is a node's way to the log of every job.
type Logs struct {
	own     *store
	cluster Cluster
	shared  func(context.Context) []blob.Store

	enrolling sync.WaitGroup
	closing   chan struct{}
	close     sync.Once
}

// Open returns the logs, and serves this node's parts to the others. shared lists the stores that may hold shipped ones.
func Open(dataDir string, cluster Cluster, shared func(context.Context) []blob.Store) *Logs {
	l := &Logs{own: newStore(filepath.Join(dataDir, Prefix)), cluster: cluster, shared: shared, closing: make(chan struct{})}
	cluster.Mux().HandleFunc("POST /joblog/read", l.serve)
	return l
}

// Close stops sending commands to the cluster.
func (l *Logs) Close() {
	l.close.Do(func() { close(l.closing) })
	l.enrolling.Wait()
}

// partName differs between two nodes that each took a number for theirs.
func partName(jobID string, part state.LogPart) string {
	return fmt.Sprintf("%s.%d.%08x", jobID, part.N, crc32.ChecksumIEEE([]byte(part.Node)))
}

// Create opens a run's log for appending on this node, in the run's term. It fails only for
// a bad id: lines that the disk does not take are lost, and the log says so later.
func (l *Logs) Create(run state.Run) (*Writer, error) {
	var part state.LogPart
	var known bool
	self := l.cluster.ID()
	l.cluster.View(func(all *state.State) { part, known = all.NextLogPart(run, self) })
	w, err := l.own.create(partName(run.JobID, part))
	if err != nil || known {
		return w, err
	}
	done := make(chan struct{})
	l.enrolling.Go(func() {
		defer close(done)
		l.enrol(state.OpenLog{JobID: run.JobID, Part: part})
	})
	select {
	case <-done:
	case <-time.After(enrolWait):
	}
	return w, nil
}

// enrol tells the cluster of a part. It is refused if the run has moved on, and then nobody reads the part.
func (l *Logs) enrol(c state.OpenLog) {
	for {
		err := l.cluster.Apply(state.Command{Storage: &state.StorageCommand{Log: &c}})
		if _, refused := errors.AsType[*state.Refusal](err); err == nil || refused {
			return
		}
		select {
		case <-time.After(time.Second):
		case <-l.closing:
			return
		}
	}
}

// Wanted returns what tells whether this state still has a use for a key under [Prefix].
func Wanted(all *state.State) func(key string) bool {
	oldest := map[string]int64{}
	add := func(run state.Run) {
		if oldest[run.JobID] = 0; len(run.Log) > 0 {
			oldest[run.JobID] = run.Log[0].N
		}
	}
	for _, run := range all.History {
		add(run)
	}
	for _, f := range all.Flows {
		add(f.LastRun)
	}
	return func(key string) bool {
		jobID, rest, _ := strings.Cut(strings.TrimPrefix(key, Prefix), ".")
		digits, _, _ := strings.Cut(rest, ".")
		n, _ := numbered(digits, "")
		first, known := oldest[jobID]
		return known && n >= first
	}
}

// Sweep removes those of this node's parts whose keys pick returns, and that have no writer.
func (l *Logs) Sweep(pick func(keys []string) ([]string, error)) error {
	keys, err := l.own.names()
	if err != nil {
		return err
	}
	for i := range keys {
		keys[i] = Prefix + keys[i]
	}
	keys, err = pick(keys)
	for _, key := range keys {
		err = errors.Join(err, l.own.remove(strings.TrimPrefix(key, Prefix)))
	}
	return err
}
