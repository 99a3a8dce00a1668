// Package joblog keeps each job's log, during its run and after it. Lines are numbered
// from 0, and keep their numbers when older ones are dropped.
package joblog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"
)

// A Read returns at most so much, whatever its limit.
const (
	maxReadLines = 10_000
	maxReadBytes = 4 << 20
)

var validID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$`)

// Store is a folder of logs. Its methods may be called at once.
type Store struct {
	dir string

	mu   sync.Mutex
	live map[string]*Writer
}

// Open returns the store in a folder, which is made when it is first needed.
func Open(dir string) *Store { return &Store{dir: dir, live: map[string]*Writer{}} }

func (s *Store) folder(jobID string) (folder, error) {
	if !validID.MatchString(jobID) {
		return "", fmt.Errorf("%q is not a job's id", jobID)
	}
	return folder(filepath.Join(s.dir, jobID)), nil
}

// Create opens a job's log for appending, and closes any writer that it had. It fails
// only for a bad id: lines that the disk does not take are lost, and the log says so later.
func (s *Store) Create(jobID string) (*Writer, error) {
	dir, err := s.folder(jobID)
	if err != nil {
		return nil, err
	}
	w := &Writer{store: s, jobID: jobID, folder: dir}
	s.mu.Lock()
	before := s.live[jobID]
	s.live[jobID] = w
	s.mu.Unlock()
	if before != nil {
		_ = before.Close()
	}
	return w, nil
}

func (s *Store) writer(jobID string) *Writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live[jobID]
}

// Read returns up to limit lines from an offset on, or from the oldest line that is kept,
// and the offset to ask for next. So the first has the offset next-len(lines). A limit
// of 0 means as many as one call gives. A job without a log has no lines.
func (s *Store) Read(jobID string, from int64, limit int) (lines []string, next int64, err error) {
	dir, err := s.folder(jobID)
	if err != nil {
		return nil, from, err
	}
	if limit <= 0 || limit > maxReadLines {
		limit = maxReadLines
	}
	lines, next, err = dir.read(max(from, 0), limit)
	if err != nil {
		return nil, from, fmt.Errorf("read the log of %s: %w", jobID, err)
	}
	return lines, next, nil
}

// Follow sends the lines from an offset on as they come. It returns once the log has no
// writer and all is sent.
func (s *Store) Follow(ctx context.Context, jobID string, from int64, send func(offset int64, line string) error) error {
	for ctx.Err() == nil {
		// Asking before reading means that no line can slip in between.
		var changed <-chan struct{}
		if w := s.writer(jobID); w != nil {
			changed = w.changes()
		}
		lines, next, err := s.Read(jobID, from, 0)
		if err != nil {
			return err
		}
		for i, line := range lines {
			if err := send(next-int64(len(lines)-i), line); err != nil {
				return err
			}
		}
		if from = next; len(lines) > 0 {
			continue
		}
		if changed == nil {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Sweep removes the logs that keep does not want and that have no writer.
func (s *Store) Sweep(keep func(jobID string) bool) error {
	jobs, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, job := range jobs {
		if id := job.Name(); job.IsDir() && !keep(id) && s.writer(id) == nil {
			err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, id)))
		}
	}
	return err
}
