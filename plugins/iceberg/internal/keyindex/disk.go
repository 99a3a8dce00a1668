package keyindex

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// cacheShare is the part of the budget, beside it, that caches the disk's blocks.
	cacheShare = 8
	// tableKeys keeps the tables small enough to be merged one by one.
	tableKeys = 256 << 10
)

func failed(err error) error {
	return fmt.Errorf("use the key index in the scratch folder, which a restart builds anew: %w", err)
}

// quiet drops Pebble's notes. Its errors come back from the calls that they spoil.
type quiet struct{}

func (quiet) Infof(string, ...any)  {}
func (quiet) Errorf(string, ...any) {}

func (quiet) Fatalf(format string, args ...any) { panic(failed(fmt.Errorf(format, args...))) }

func (s *Store) open() (db *pebble.DB, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db != nil {
		return s.db, nil
	}
	earlier, _ := os.ReadDir(s.parent) // it may be "", or gone
	for _, entry := range earlier {
		if strings.HasPrefix(entry.Name(), folderPrefix) {
			_ = os.RemoveAll(filepath.Join(s.parent, entry.Name()))
		}
	}
	if s.folder, err = os.MkdirTemp(s.parent, folderPrefix); err != nil {
		return nil, err
	}
	options := &pebble.Options{
		CacheSize: max(s.budget/cacheShare, 1<<20), MemTableSize: 256 << 10, DisableWAL: true,
		FormatMajorVersion: pebble.FormatFlushableIngest, Logger: quiet{},
		EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}},
	}
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	s.db, err = pebble.Open(s.folder, options)
	return s.db, err
}

// ranked is a slot with the start of its key, which mostly settles a comparison.
type ranked struct {
	high, low uint32
	slot      Slot
}

func (m *Map) rank(slot Slot) ranked {
	var start [8]byte
	copy(start[:], m.Key(slot))
	return ranked{binary.BigEndian.Uint32(start[:]), binary.BigEndian.Uint32(start[4:]), slot}
}

func (m *Map) sort(all []ranked) {
	slices.SortFunc(all, func(a, b ranked) int {
		if order := cmp.Compare(uint64(a.high)<<32|uint64(a.low), uint64(b.high)<<32|uint64(b.low)); order != 0 {
			return order
		}
		return bytes.Compare(m.Key(a.slot), m.Key(b.slot))
	})
}

// recall fills new slots with the values on disk.
func (m *Map) recall(slots []Slot) error {
	if len(slots) == 0 {
		return nil
	}
	sorted := make([]ranked, len(slots))
	for i, slot := range slots {
		sorted[i] = m.rank(slot)
	}
	m.sort(sorted)
	db, err := m.store.open()
	if err != nil {
		return failed(err)
	}
	stored, err := db.NewIter(&pebble.IterOptions{LowerBound: m.prefix, UpperBound: m.end()})
	if err != nil {
		return failed(err)
	}
	var key []byte
	for _, r := range sorted {
		key = append(append(key[:0], m.prefix...), m.Key(r.slot)...)
		if !stored.SeekGE(key) {
			break
		}
		if bytes.Equal(stored.Key(), key) {
			copy(m.entry(r.slot)[:valueSize], stored.Value())
		}
	}
	m.store.progress()
	if err := stored.Close(); err != nil {
		return failed(err)
	}
	return nil
}

// spill moves all entries to disk, as sorted tables that Pebble takes in whole.
func (m *Map) spill() error {
	m.cells = nil
	all := make([]ranked, 0, m.count)
	for i, chunk := range m.chunks {
		for at := 0; at < len(chunk); {
			slot := Slot(i<<chunkBits | at)
			key := m.Key(slot)
			if m.needed(slot) || m.highest != nil && bytes.Compare(key, m.highest) <= 0 {
				all = append(all, m.rank(slot))
			}
			at += valueSize + (bits.Len(uint(len(key))|1)+6)/7 + len(key)
		}
	}
	defer m.forget()
	if len(all) == 0 {
		return nil
	}
	m.sort(all)
	db, err := m.store.open()
	if err != nil {
		return err
	}
	var paths []string
	for part := range slices.Chunk(all, tableKeys) {
		paths = append(paths, filepath.Join(m.store.folder, fmt.Sprint("spill-", len(paths))))
		if err := m.writeTable(db, paths[len(paths)-1], part); err != nil {
			return err
		}
		m.store.progress()
	}
	if last := m.Key(all[len(all)-1].slot); bytes.Compare(last, m.highest) >= 0 {
		m.highest = append([]byte{}, last...)
	}
	return db.Ingest(context.Background(), paths)
}

func (m *Map) needed(slot Slot) bool { return m.Get(slot) >= max(1, m.floor.Load()) }

func (m *Map) writeTable(db *pebble.DB, path string, entries []ranked) error {
	file, err := vfs.Default.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(file), sstable.WriterOptions{TableFormat: db.TableFormat(), Compression: sstable.NoCompression})
	var key []byte
	for _, r := range entries {
		key = append(append(key[:0], m.prefix...), m.Key(r.slot)...)
		if m.needed(r.slot) {
			err = w.Set(key, m.entry(r.slot)[:valueSize])
		} else {
			err = w.Delete(key)
		}
		if err != nil {
			break
		}
	}
	return errors.Join(err, w.Close())
}
