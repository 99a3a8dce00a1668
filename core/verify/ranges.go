package verify

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"os"
)

// side says where an entry comes from.
type side byte

const (
	inSource side = iota
	inTarget
	inFlight
)

// entry is what is compared of a row. Its slices are valid until the next is read.
type entry struct {
	side side
	// key is the table's number in four bytes, then the row's key as JSON.
	key []byte
	// cells holds cellBytes of a hash of each column.
	cells []byte
}

const (
	cellBytes = 4
	fanOut    = 64
	// mostSplits ends the splitting of a range that is large because one key repeats.
	mostSplits = 4
)

// ranges sorts entries into files by ranges of their keys' hashes, so that any one
// range fits in memory. Ranges of the keys themselves would need the source's collation.
type ranges struct {
	dir   string
	seed  maphash.Seed
	depth int
	files [fanOut]*rangeFile
}

type rangeFile struct {
	file *os.File
	*bufio.Writer
	size int
}

func newRanges(dir string, depth int) *ranges {
	return &ranges{dir: dir, seed: maphash.MakeSeed(), depth: depth}
}

func (r *ranges) add(e entry) error {
	i := maphash.Bytes(r.seed, e.key) % fanOut
	if r.files[i] == nil {
		file, err := os.CreateTemp(r.dir, "verify-")
		if err != nil {
			return err
		}
		// Without a name, the file goes with the process however that ends.
		if err := os.Remove(file.Name()); err != nil {
			return errors.Join(err, file.Close())
		}
		r.files[i] = &rangeFile{file: file, Writer: bufio.NewWriterSize(file, 32<<10)}
	}
	f := r.files[i]
	b := append(f.AvailableBuffer(), byte(e.side))
	b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, uint32(len(e.key))), uint32(len(e.cells)))
	n, err := f.Write(append(append(b, e.key...), e.cells...))
	f.size += n
	return err
}

// each passes the entries to visit, and calls done after each range of at most about limit bytes.
func (r *ranges) each(limit int, visit func(entry) error, done func() error) error {
	for _, f := range r.files {
		var err error
		switch {
		case f == nil:
		case f.size <= limit || r.depth == mostSplits:
			if err = f.read(visit); err == nil {
				err = done()
			}
		default:
			finer := newRanges(r.dir, r.depth+1)
			if err = f.read(finer.add); err == nil {
				err = finer.each(limit, visit, done)
			}
			finer.close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *rangeFile) read(visit func(entry) error) error {
	if err := f.Flush(); err != nil {
		return err
	}
	in := bufio.NewReaderSize(io.NewSectionReader(f.file, 0, int64(f.size)), 256<<10)
	var head [9]byte
	var body []byte
	for {
		if _, err := io.ReadFull(in, head[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		key, cells := binary.LittleEndian.Uint32(head[1:]), binary.LittleEndian.Uint32(head[5:])
		body = append(body[:0], make([]byte, key+cells)...)
		if _, err := io.ReadFull(in, body); err != nil {
			return err
		}
		if err := visit(entry{side(head[0]), body[:key], body[key:]}); err != nil {
			return err
		}
	}
}

func (r *ranges) close() {
	for _, f := range r.files {
		if f != nil {
			_ = f.file.Close()
		}
	}
}
