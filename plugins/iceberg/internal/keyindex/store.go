package keyindex

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// folderPrefix starts the name of a store's folder.
const folderPrefix = "index-"

// maxBudget leaves slots, which have 32 bits, room for what one Use adds.
const maxBudget = math.MaxInt32

// Store holds maps that share one memory budget, and one database once they
// outgrow it. It is safe for concurrent use.
type Store struct {
	parent   string
	budget   int64
	progress func()
	seed     maphash.Seed

	// spilling lets one map be moved at a time, and holds back those who would add more.
	spilling sync.Mutex

	mu     sync.Mutex
	maps   []*Map
	made   uint32
	folder string
	db     *pebble.DB
}

// NewStore makes its folder within parent, where it takes the place of an earlier
// process's, or else among the system's temporary files. It does so only when it needs one.
func NewStore(parent string, budget int64, progress func()) *Store {
	return &Store{parent: parent, budget: min(budget, maxBudget), progress: progress, seed: maphash.MakeSeed()}
}

// NewMap returns an empty map.
func (s *Store) NewMap() *Map {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.made++
	m := &Map{store: s, prefix: binary.BigEndian.AppendUint32(nil, s.made)}
	s.maps = append(s.maps, m)
	return m
}

// Drop frees a map that is not in use.
func (m *Map) Drop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maps = slices.DeleteFunc(s.maps, func(other *Map) bool { return other == m })
	m.forget()
	if m.highest != nil && s.db != nil {
		_ = s.db.DeleteRange(m.prefix, m.end(), pebble.NoSync) // it only frees space
	}
}

func (m *Map) end() []byte {
	return binary.BigEndian.AppendUint32(nil, binary.BigEndian.Uint32(m.prefix)+1)
}

// trim moves the largest idle maps to disk until the rest fit.
func (s *Store) trim() error {
	s.spilling.Lock()
	defer s.spilling.Unlock()
	for m := s.victim(); m != nil; m = s.victim() {
		err := m.spill()
		m.mu.Unlock()
		if err != nil {
			return failed(err)
		}
	}
	return nil
}

// victim returns a locked map, or nil. If a larger one is in use, its turn comes
// when that use ends.
func (s *Store) victim() *Map {
	s.mu.Lock()
	defer s.mu.Unlock()
	var total int64
	for _, m := range s.maps {
		total += m.size.Load()
	}
	if total <= s.budget {
		return nil
	}
	largest := slices.MaxFunc(s.maps, func(a, b *Map) int { return cmp.Compare(a.size.Load(), b.size.Load()) })
	if largest.mu.TryLock() {
		return largest
	}
	return nil
}

// Close removes the store's folder. No map may be in use.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if s.db != nil {
		err, s.db = s.db.Close(), nil
	}
	return errors.Join(err, os.RemoveAll(s.folder))
}
