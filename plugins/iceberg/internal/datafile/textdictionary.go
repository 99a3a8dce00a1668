package datafile

import (
	"bytes"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
)

const (
	maxDictionaryBytes = 2 << 20
	indexPageRows      = 128 << 10
	firstSlots         = 256
)

var hashSeed = maphash.MakeSeed()

// textDictionary encodes a row group's strings ahead of Parquet's writer, whose
// own dictionary allocates for every value and compares each with the bounds.
// That was half of all the time spent writing.
type textDictionary struct {
	offsets []int32
	values  []byte
	// slots is an open-addressed table of entry numbers plus one, at most half full.
	slots []int32
	// def and indices have an item for each row.
	def     []int16
	indices []int32
}

// dictionaryEncoder is the part of Parquet's internal interface that takes a finished dictionary.
type dictionaryEncoder interface{ PutDictionary(arrow.Array) error }

func (d *textDictionary) entry(n int32) []byte { return d.values[d.offsets[n]:d.offsets[n+1]] }

func (d *textDictionary) entries() int32 { return int32(len(d.offsets) - 1) }

// slot returns where a value is, or belongs.
func (d *textDictionary) slot(value []byte) *int32 {
	mask := uint64(len(d.slots) - 1)
	for i := maphash.Bytes(hashSeed, value); ; i++ {
		if slot := &d.slots[i&mask]; *slot == 0 || bytes.Equal(d.entry(*slot-1), value) {
			return slot
		}
	}
}

func (d *textDictionary) resize(slots int) {
	d.slots = sized(d.slots, slots)
	clear(d.slots)
	for n := range d.entries() {
		*d.slot(d.entry(n)) = n + 1
	}
}

// index returns -1 once the dictionary has outgrown its use.
func (d *textDictionary) index(value []byte) int32 {
	slot := d.slot(value)
	if *slot != 0 {
		return *slot - 1
	}
	if len(d.values)+len(value)+len(d.offsets)*arrow.Int32SizeBytes > maxDictionaryBytes {
		return -1
	}
	d.values = append(d.values, value...)
	d.offsets = append(d.offsets, int32(len(d.values)))
	*slot = d.entries()
	if 2*len(d.offsets) > len(d.slots) {
		d.resize(4 * len(d.slots))
	}
	return d.entries() - 1
}

// build reads a column that is not within a list or map, and reports whether it makes a dictionary.
func (d *textDictionary) build(s *shredder, column *leaf, group []Rows) (bool, error) {
	d.offsets, d.values, d.def, d.indices = append(d.offsets[:0], 0), sized(d.values, 0), d.def[:0], d.indices[:0]
	d.resize(firstSlots)
	for _, rows := range group {
		for chunk := range slices.Chunk(rows.Index, chunkRows) {
			if err := s.shred(column, Rows{rows.Batch, chunk}); err != nil {
				return false, err
			}
			if !d.add(s) {
				return false, nil
			}
		}
	}
	return d.entries() > 0, nil
}

func (d *textDictionary) add(s *shredder) bool {
	start := len(d.def)
	d.def = append(d.def, s.def...)
	d.indices = append(d.indices, make([]int32, len(s.def))...)
	if len(s.live) == 0 {
		return true
	}
	offsets, values := columns.Text(s.values)
	live, indices := s.live, d.indices[start:]
	for i, def := range s.def {
		if def != s.depth {
			continue
		}
		if indices[i] = d.index(values[offsets[live[0]]:offsets[live[0]+1]]); indices[i] < 0 {
			return false
		}
		live = live[1:]
	}
	return true
}

func (d *textDictionary) write(w *file.ByteArrayColumnChunkWriter, to dictionaryEncoder) error {
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(d.offsets)), memory.NewBufferBytes(d.values)}
	if err := to.PutDictionary(array.NewBinaryData(array.NewData(arrow.BinaryTypes.Binary, int(d.entries()), buffers, nil, 0, 0))); err != nil {
		return err
	}
	low, high := d.entry(0), d.entry(0)
	for n := range d.entries() {
		if entry := d.entry(n); bytes.Compare(entry, low) < 0 {
			low = entry
		} else if bytes.Compare(entry, high) > 0 {
			high = entry
		}
	}
	stats, present := w.PageStatistics().(*metadata.ByteArrayStatistics), w.Descr().MaxDefinitionLevel()
	for start := 0; start < len(d.def); start += indexPageRows {
		end := min(start+indexPageRows, len(d.def))
		def := d.def[start:end]
		valid, nulls := validity(def, present)
		stats.IncNulls(int64(nulls))
		stats.IncNumValues(int64(len(def) - nulls))
		stats.SetMinMax(parquet.ByteArray(low), parquet.ByteArray(high))
		buffers := []*memory.Buffer{valid, memory.NewBufferBytes(arrow.GetBytes(d.indices[start:end]))}
		indices := array.NewInt32Data(array.NewData(arrow.PrimitiveTypes.Int32, len(def), buffers, nil, nulls, 0))
		if err := errors.Join(w.WriteDictIndices(indices, def, nil), w.FlushCurrentPage()); err != nil {
			return err
		}
	}
	return nil
}

// validity returns an Arrow bitmap, or nil if there are no nulls.
func validity(def []int16, present int16) (_ *memory.Buffer, nulls int) {
	if slices.Min(def) == present {
		return nil, 0
	}
	bits := make([]byte, bitutil.BytesForBits(int64(len(def))))
	for i, level := range def {
		if level == present {
			bitutil.SetBit(bits, i)
		} else {
			nulls++
		}
	}
	return memory.NewBufferBytes(bits), nulls
}
