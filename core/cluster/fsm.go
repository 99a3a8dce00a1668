package cluster

import (
	"errors"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/runnelhq/runnel/core/state"
)

// fsm is the state machine as Raft wants it.
type fsm struct {
	mu    sync.RWMutex
	state *state.State
	// broken is set by an entry that cannot be read. Passing over it would fork
	// the state, so nothing is applied or snapshotted after it.
	broken  error
	changed chan struct{}
}

func (f *fsm) Apply(entry *raft.Log) any {
	command, err := state.DecodeCommand(entry.Data)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.broken == nil {
		f.broken = err
	}
	if f.broken != nil {
		return f.broken
	}
	if !command.Routine() {
		close(f.changed)
		f.changed = make(chan struct{})
	}
	return f.state.Apply(command)
}

func (f *fsm) unreadable() error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.broken
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.broken != nil {
		return nil, f.broken
	}
	data, err := f.state.Snapshot()
	return snapshot(data), err
}

func (f *fsm) Restore(r io.ReadCloser) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	restored, err := state.Restore(data)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state = restored
	return nil
}

type snapshot []byte

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
