// Package keyindex maps keys to numbers, in memory up to a budget and on disk
// beyond it. Keys are compared whole. Nothing outlives the process.
package keyindex

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	chunkBits  = 16
	chunkSize  = 1 << chunkBits
	valueSize  = 8
	firstCells = 256
	// stride is how many keys have their cells fetched together, so that the
	// processor waits for memory once rather than for each.
	stride = 32
)

// Keys is a list of keys in one buffer.
type Keys struct {
	// Bytes takes the next key, which End completes.
	Bytes []byte
	ends  []int
}

// End completes the key that was appended to Bytes.
func (k *Keys) End() { k.ends = append(k.ends, len(k.Bytes)) }

// Len is the number of keys.
func (k *Keys) Len() int { return len(k.ends) }

// Reset empties the list, and keeps its memory.
func (k *Keys) Reset() { k.Bytes, k.ends = k.Bytes[:0], k.ends[:0] }

// At returns a key.
func (k *Keys) At(i int) []byte {
	start := 0
	if i > 0 {
		start = k.ends[i-1]
	}
	return k.Bytes[start:k.ends[i]:k.ends[i]]
}

// Slot is where a key's value is, until the end of the [Map.Use] that found it.
type Slot uint32

// Map is one set of keys. A key that was never set has the value 0.
//
// Its entries lie end to end in chunks, each a value, a length and a key. The
// cells of an open hash table hold half of a key's hash and its slot. Neither has
// pointers, so the collector does not look at them.
type Map struct {
	store  *Store
	prefix []byte
	size   atomic.Int64
	floor  atomic.Uint64

	mu      sync.Mutex
	cells   []uint64
	chunks  [][]byte
	count   int
	entries int64
	// highest is the greatest key on disk, and nil while there is none.
	highest []byte
	warmed  uint64
}

// SetFloor lets the map take any value below floor for 0 when it moves to disk.
// It may be called at any time.
func (m *Map) SetFloor(floor uint64) { m.floor.Store(floor) }

// Use runs work, within which slots may be found and used. Afterwards the
// store may move any map that is not in use to disk.
func (m *Map) Use(work func() error) error {
	m.mu.Lock()
	err := work()
	m.size.Store(m.entries + int64(len(m.cells))*8)
	m.mu.Unlock()
	if err != nil {
		return err
	}
	return m.store.trim()
}

// Find appends the slot of each key to slots. Equal keys get equal slots.
func (m *Map) Find(keys *Keys, slots []Slot) ([]Slot, error) {
	var hashes [stride]uint32
	var added []Slot
	slots = slices.Grow(slots, keys.Len())
	for first := 0; first < keys.Len(); first += stride {
		n := min(stride, keys.Len()-first)
		if (m.count+n)*4 > len(m.cells)*3 {
			m.grow()
		}
		for i := range n {
			hashes[i] = m.hash(keys.At(first + i))
		}
		var warmed uint64
		for _, hash := range hashes[:n] {
			warmed += m.cells[m.home(hash)]
		}
		m.warmed = warmed // so that the loads are not optimised away
		for i, hash := range hashes[:n] {
			key := keys.At(first + i)
			cell := m.probe(key, hash)
			if *cell == 0 {
				*cell = uint64(hash)<<32 | uint64(m.add(key))
				if m.highest != nil && bytes.Compare(key, m.highest) <= 0 {
					added = append(added, Slot(*cell))
				}
			}
			slots = append(slots, Slot(*cell))
		}
	}
	return slots, m.recall(added)
}

// Raise sets each key to value, unless it has a greater one. It must not be called within Use.
func (m *Map) Raise(keys *Keys, value uint64) error {
	return m.Use(func() error {
		slots, err := m.Find(keys, nil)
		for _, slot := range slots {
			m.Set(slot, max(m.Get(slot), value))
		}
		return err
	})
}

// Values returns each key's value, and must not be called within Use. Unlike Find
// it takes no memory for unknown keys, as long as the map fits there.
func (m *Map) Values(keys *Keys) (values []uint64, err error) {
	values = make([]uint64, keys.Len())
	return values, m.Use(func() error {
		if m.highest != nil {
			slots, err := m.Find(keys, nil)
			for i, slot := range slots {
				values[i] = m.Get(slot)
			}
			return err
		}
		for i := 0; i < len(values) && m.count > 0; i++ {
			if cell := *m.probe(keys.At(i), m.hash(keys.At(i))); cell != 0 {
				values[i] = m.Get(Slot(cell))
			}
		}
		return nil
	})
}

// FindOne is Find for a single key.
func (m *Map) FindOne(key []byte) (Slot, error) {
	slots, err := m.Find(&Keys{Bytes: key, ends: []int{len(key)}}, nil)
	return slots[0], err
}

// Get returns the value in a slot.
func (m *Map) Get(s Slot) uint64 { return binary.LittleEndian.Uint64(m.entry(s)) }

// Set may be called for different slots at once.
func (m *Map) Set(s Slot, value uint64) { binary.LittleEndian.PutUint64(m.entry(s), value) }

// Key returns the key of a slot, which must not be changed.
func (m *Map) Key(s Slot) []byte {
	rest := m.entry(s)[valueSize:]
	length, n := binary.Uvarint(rest)
	return slices.Clip(rest[n : n+int(length)])
}

func (m *Map) entry(s Slot) []byte { return m.chunks[s>>chunkBits][s&(chunkSize-1):] }

// home takes a hash's high bits, so that growing moves through both tables in order.
func (m *Map) home(hash uint32) int { return int(uint64(hash) * uint64(len(m.cells)) >> 32) }

// hash is odd, so that no cell in use is 0.
func (m *Map) hash(key []byte) uint32 { return uint32(maphash.Bytes(m.store.seed, key)) | 1 }

// probe returns a key's cell, or the empty one where it belongs.
func (m *Map) probe(key []byte, hash uint32) *uint64 {
	for at := m.home(hash); ; at = (at + 1) & (len(m.cells) - 1) {
		if cell := m.cells[at]; cell == 0 || uint32(cell>>32) == hash && bytes.Equal(m.Key(Slot(cell)), key) {
			return &m.cells[at]
		}
	}
}

func (m *Map) add(key []byte) Slot {
	need, last := valueSize+binary.MaxVarintLen32+len(key), len(m.chunks)-1
	if last < 0 || len(m.chunks[last])+need > chunkSize {
		m.chunks = append(m.chunks, make([]byte, 0, max(need, chunkSize)))
		m.entries += int64(max(need, chunkSize))
		last++
	}
	chunk := m.chunks[last]
	slot := Slot(last<<chunkBits | len(chunk))
	m.chunks[last] = append(binary.AppendUvarint(chunk[:len(chunk)+valueSize], uint64(len(key))), key...)
	m.count++
	return slot
}

func (m *Map) grow() {
	old := m.cells
	m.cells = make([]uint64, max(firstCells, 2*len(old)))
	for _, cell := range old {
		if cell == 0 {
			continue
		}
		at := m.home(uint32(cell >> 32))
		for m.cells[at] != 0 {
			at = (at + 1) & (len(m.cells) - 1)
		}
		m.cells[at] = cell
	}
}

func (m *Map) forget() {
	m.cells, m.chunks, m.count, m.entries = nil, nil, 0, 0
	m.size.Store(0)
}
