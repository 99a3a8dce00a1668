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
	"time"
)

// A read returns at most so much, whatever its limit.
const (
	maxReadLines = 10_000
	maxReadBytes = 4 << 20
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$`)

// store is this node's folder of parts. Its methods may be called at once.
type store struct {
	dir string
	// closed is signalled when a writer ends.
	closed chan struct{}

	mu        sync.Mutex
	live      map[string]*Writer
	unshipped map[string]bool
}

func newStore(dir string) *store {
	return &store{dir: dir, closed: make(chan struct{}, 1), live: map[string]*Writer{}, unshipped: map[string]bool{}}
}

func (s *store) folder(name string) (folder, error) {
	if !validName.MatchString(name) {
		return "", fmt.Errorf("%q is not the name of a job's log", name)
	}
	return folder(filepath.Join(s.dir, name)), nil
}

// create opens a part for appending, and closes any writer that it had.
func (s *store) create(name string) (*Writer, error) {
	dir, err := s.folder(name)
	if err != nil {
		return nil, err
	}
	w := &Writer{store: s, name: name, folder: dir}
	s.mu.Lock()
	before := s.live[name]
	s.live[name] = w
	s.mu.Unlock()
	if before != nil {
		_ = before.Close()
	}
	return w, nil
}

func (s *store) writer(name string) *Writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live[name]
}

// page is some lines of a part, with no gap between them.
type page struct {
	Lines []string `json:"lines"`
	// Next is the number of the line after them.
	Next int64 `json:"next"`
	// Open says that the part had a writer before they were read.
	Open bool `json:"open"`
	// Found is false if there is no trace of the part.
	Found bool `json:"found"`
}

// read returns up to limit lines from a number on, or from the oldest line that is kept.
// A limit of 0 means as many as one call gives. If there are none and the part has a
// writer, it waits a while for news.
func (s *store) read(ctx context.Context, name string, from int64, limit int, wait time.Duration) (page, error) {
	dir, err := s.folder(name)
	if err != nil {
		return page{}, err
	}
	// Asking before reading means that no line can slip in between.
	var changed <-chan struct{}
	if w := s.writer(name); w != nil {
		changed = w.changes()
	}
	firsts, err := dir.segments()
	if err != nil {
		return page{}, err
	}
	p := page{Open: changed != nil, Found: changed != nil || len(firsts) > 0}
	if p.Lines, p.Next, err = readSegments(firsts, dir.load, from, limit); err != nil || len(p.Lines) > 0 || !p.Open || wait == 0 {
		return p, err
	}
	select {
	case <-changed:
		return s.read(ctx, name, from, limit, 0)
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return p, nil
}

// names lists the parts.
func (s *store) names() (names []string, err error) {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if e.IsDir() && validName.MatchString(e.Name()) {
			names = append(names, e.Name())
		}
	}
	return names, err
}

// remove drops a part, unless it has a writer.
func (s *store) remove(name string) error {
	dir, err := s.folder(name)
	if err != nil || s.writer(name) != nil {
		return err
	}
	s.mu.Lock()
	delete(s.unshipped, name)
	s.mu.Unlock()
	return os.RemoveAll(string(dir))
}

// touch notes that a part has changed.
func (s *store) touch(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unshipped[name] = true
}
