package reject

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/internal/durable"
)

const (
	trailMagic = "runnel-trail 1\n"
	markBytes  = 24
	// trailParts is the number of files in a full trail, of which the oldest goes first.
	trailParts  = 8
	trailBuffer = 256 << 10
)

// Key is a 128-bit hash of a dataset and a key of its target.
type Key [16]byte

// Trail records the keys that a flow writes after it has rejected a record for a keyed
// target, so that a replay can tell whether that record is still its key's newest.
// It writes nothing while there is no such record. It is not safe for concurrent use.
//
// A file is the line "runnel-trail 1", then a Key and a little-endian place for each
// row. A checkpoint says how much of it counts; the rest was left by a crash.
type Trail struct {
	state checkpoint.Trail
	dir   string
	epoch uint64
	limit int64
	made  int
	// buffer is the end of the last file, which counts it already.
	buffer            []byte
	changed, unsynced bool
}

// OpenTrail goes on from a checkpoint, in an epoch of its own, and keeps about limit bytes.
func OpenTrail(dir string, saved checkpoint.Trail, epoch uint64, limit int64) (*Trail, error) {
	keep := map[string]bool{}
	for _, f := range saved.Files {
		keep[f.Name] = true
	}
	return &Trail{state: saved.Clone(), dir: dir, epoch: epoch, limit: limit}, sweep(dir, keep)
}

// Active reports whether writes must be recorded.
func (t *Trail) Active() bool { return t.state.LastReject > t.state.Floor }

// Rejected notes a reject's place. Rows from the place start on have yet to be recorded.
func (t *Trail) Rejected(place, start int64) {
	if !t.Active() {
		t.state.Floor, t.state.Forms = start-1, nil
	}
	t.state.LastReject, t.changed = max(t.state.LastReject, place), true
}

// Writing says what a dataset's keys are made of from the place start on. Keys of two
// forms cannot be compared, so a change leaves the rejects before it without an order.
func (t *Trail) Writing(dataset, form string, start int64) {
	before := t.state.Forms[dataset]
	if before == form {
		return
	} else if before != "" {
		t.state.Floor = max(t.state.Floor, start-1)
	} else if t.state.Forms == nil {
		t.state.Forms = map[string]string{}
	}
	t.state.Forms[dataset], t.changed = form, true
}

// Covers reports whether the trail has every key that was written after a place.
func (t *Trail) Covers(place int64) bool { return t.Active() && place > t.state.Floor }

// Compares reports whether a dataset's keys of this form can be held against the trail's.
func (t *Trail) Compares(dataset, form string) bool {
	return t.state.Forms[dataset] == "" || t.state.Forms[dataset] == form
}

// Add records that a key was written.
func (t *Trail) Add(key Key, place int64) error {
	if n := len(t.state.Files); n == 0 || !t.unsynced && t.state.Files[n-1].Bytes > t.limit/trailParts {
		// Epochs never repeat within a flow, so neither does this name.
		t.state.Files = append(t.state.Files, checkpoint.TrailFile{Name: fmt.Sprintf("%d-%d.trail", t.epoch, t.made)})
		t.made, t.buffer = t.made+1, append(t.buffer, trailMagic...)
	}
	last := &t.state.Files[len(t.state.Files)-1]
	last.Newest, t.changed, t.unsynced = max(last.Newest, place), true, true
	t.buffer = binary.LittleEndian.AppendUint64(append(t.buffer, key[:]...), uint64(place))
	if len(t.buffer) < trailBuffer {
		return nil
	}
	return t.flush(false)
}

func (t *Trail) flush(sync bool) error {
	if !t.unsynced {
		return nil
	}
	last := &t.state.Files[len(t.state.Files)-1]
	err := durable.MkdirAll(t.dir)
	var file *os.File
	if err == nil {
		file, err = os.OpenFile(filepath.Join(t.dir, last.Name), os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if err == nil {
		if _, err = file.WriteAt(t.buffer, last.Bytes); err == nil && sync {
			err = errors.Join(file.Sync(), durable.SyncDir(t.dir))
		}
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("record the keys written after a reject: %w", err)
	}
	last.Bytes, last.Sum = last.Bytes+int64(len(t.buffer)), crc32.Update(last.Sum, castagnoli, t.buffer)
	t.buffer, t.unsynced = t.buffer[:0], !sync
	return nil
}

// Seal makes the trail durable, and returns it for a checkpoint, or nil if it is as it
// was. Unless it is needed, it ends. Remove the files in stale once that is decided.
func (t *Trail) Seal(needed bool) (saved *checkpoint.Trail, stale []string, err error) {
	if t.Active() && !needed {
		t.state.Floor, t.changed = t.state.LastReject, true
	}
	if !t.changed {
		return nil, nil, nil
	}
	if err := t.flush(true); err != nil {
		return nil, nil, err
	}
	size := int64(0)
	for _, f := range t.state.Files {
		size += f.Bytes
	}
	for len(t.state.Files) > 0 && (size > t.limit || !t.Active()) {
		oldest := t.state.Files[0]
		size, t.state.Files, t.state.Floor = size-oldest.Bytes, t.state.Files[1:], max(t.state.Floor, oldest.Newest)
		stale = append(stale, filepath.Join(t.dir, oldest.Name))
	}
	t.changed = false
	return new(t.state.Clone()), stale, nil
}

// Newest raises each key's place in places to that of its last write, if that is above after.
func (t *Trail) Newest(places map[Key]int64, after int64) error {
	if err := t.flush(false); err != nil {
		return err
	}
	for _, f := range t.state.Files {
		if f.Newest <= after {
			continue
		}
		file, err := os.Open(filepath.Join(t.dir, f.Name))
		if err == nil {
			err = errors.Join(scanTrail(file, f, places), file.Close())
		}
		if err != nil {
			return fmt.Errorf("read the keys written after a reject, in %s: %w", filepath.Join(t.dir, f.Name), err)
		}
	}
	return nil
}

func scanTrail(file io.Reader, f checkpoint.TrailFile, places map[Key]int64) error {
	sum := crc32.New(castagnoli)
	in := bufio.NewReaderSize(io.TeeReader(io.LimitReader(file, f.Bytes), sum), trailBuffer)
	if line, _ := in.ReadSlice('\n'); string(line) != trailMagic {
		return errors.New("the file is damaged, or is of a newer Runnel")
	}
	var mark [markBytes]byte
	for range (f.Bytes - int64(len(trailMagic))) / markBytes {
		if _, err := io.ReadFull(in, mark[:]); err != nil {
			return fmt.Errorf("the file is cut short: %v", err) //nolint:errorlint // io.EOF here must not read as a clean end
		}
		key, place := Key(mark[:len(Key{})]), int64(binary.LittleEndian.Uint64(mark[len(Key{}):]))
		if known, wanted := places[key]; wanted && place > known {
			places[key] = place
		}
	}
	if sum.Sum32() != f.Sum {
		return errors.New("the file is damaged: its checksum differs")
	}
	return nil
}
