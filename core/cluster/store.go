package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	logFile = "raft.db"
	// reserveFile holds room for elections, which must go on when commands no longer fit.
	reserveFile = "reserve"
	reserveSize = 256 << 10
	currentTerm = "CurrentTerm"
)

type database interface {
	raft.LogStore
	raft.StableStore
	Close() error
}

// store is Raft's storage, made to outlast a full disk. Once a write has failed for want of
// room, commands are refused before they reach the log, until a probe fits again.
type store struct {
	database
	dir  string
	log  hclog.Logger
	life context.Context
	// fill writes a file of a size.
	fill func(path string, size int) error

	mu sync.Mutex
	// need is the size of the write that failed, plus one. It is 0 while there is room.
	need atomic.Int64
	// stuck counts the writes of a term or a vote that wait for room.
	stuck atomic.Int32
}

func fillFile(path string, size int) error {
	data := make([]byte, size)
	_, _ = rand.Read(data) // zeros take no room where files are compressed
	return os.WriteFile(path, data, 0o600)
}

// outOfRoom goes by the text, since bbolt does not wrap all its errors.
func outOfRoom(err error) bool {
	return err != nil && slices.ContainsFunc([]error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}, func(full error) bool {
		return strings.Contains(err.Error(), full.Error())
	})
}

func (s *store) errFull() error {
	return errorf(ErrDiskFull, "the disk of %s is full, so nothing was changed: make room there, and try again", s.dir)
}

func (s *store) noteFull(size int) {
	if s.need.Swap(int64(size)+1) == 0 {
		s.log.Error("the disk is full; this node takes no changes until there is room", "dir", s.dir)
	}
}

func (s *store) keepReserve() error {
	path := filepath.Join(s.dir, reserveFile)
	if info, err := os.Stat(path); err == nil && info.Size() == reserveSize {
		return nil
	}
	return s.fill(path, reserveSize)
}

// room fails while the disk is known to be full.
func (s *store) room() error {
	if s.need.Load() == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	probe := filepath.Join(s.dir, "probe")
	defer os.Remove(probe)
	if s.stuck.Load() > 0 || s.keepReserve() != nil || s.fill(probe, reserveSize+2*int(s.need.Load())) != nil {
		return s.errFull()
	}
	if s.need.Swap(0) != 0 {
		s.log.Info("the disk has room again", "dir", s.dir)
	}
	return nil
}

// onReserve makes a write that an election needs, and gives up the reserve for it if need be.
func (s *store) onReserve(write func() error) error {
	err := write()
	if outOfRoom(err) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.noteFull(0)
		_ = os.Remove(filepath.Join(s.dir, reserveFile))
		err = write()
	}
	return err
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) (err error) {
	var size int
	for _, e := range entries {
		size += len(e.Data)
	}
	if size == 0 {
		err = s.onReserve(func() error { return s.database.StoreLogs(entries) })
	} else if err = s.room(); err == nil {
		err = s.database.StoreLogs(entries)
	}
	if outOfRoom(err) {
		s.noteFull(size)
		return s.errFull()
	}
	return err
}

func (s *store) Set(key, value []byte) error {
	return s.onReserve(func() error { return s.database.Set(key, value) })
}

// SetUint64 waits for room to store a term, since Raft panics if that fails. Meanwhile the node is as good as down.
func (s *store) SetUint64(key []byte, value uint64) error {
	write := func() error {
		if stored, err := s.GetUint64(key); err == nil && stored >= value {
			return nil // terms only rise
		}
		return s.database.SetUint64(key, value)
	}
	err := s.onReserve(write)
	if !outOfRoom(err) || string(key) != currentTerm {
		return err
	}
	s.stuck.Add(1)
	defer s.stuck.Add(-1)
	for ; outOfRoom(err); err = s.onReserve(write) {
		if !pause(s.life, 100*time.Millisecond) {
			runtime.Goexit() // Raft is shutting down, and may neither go on nor be given an error
		}
	}
	return err
}

// empty reports whether Raft has nothing to start from.
func empty(log raft.LogStore, snapshots raft.SnapshotStore) (bool, error) {
	last, err := log.LastIndex()
	saved, listErr := snapshots.List()
	return last == 0 && len(saved) == 0, errors.Join(err, listErr)
}
