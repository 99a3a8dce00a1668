package replica

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/contents"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/keyindex"
)

// place is the index's value for a key: two flags, a file's id and a position.
// It is 0 for a key that was never there, and may name a row that is dead by now.
type place uint64

const (
	// twin says that the table has another row of the key, as others may write.
	// Its place is in the index under the key followed by this row's place.
	twin place = 1 << 63
	// flagged says that the row is soft-deleted.
	flagged place = 1 << 62

	positionBits = 32
	maxFile      = 1<<(62-positionBits) - 1

	// Two ids are no files. The position is then the round in which the key was
	// removed, or the number of a version that waits in the plan.
	removedFile = 0
	plannedFile = 1
)

func placeOf(file uint32, position int64) place { return place(file)<<positionBits | place(position) }

func (p place) row() place      { return p &^ (twin | flagged) }
func (p place) file() uint32    { return uint32(p.row() >> positionBits) }
func (p place) position() int64 { return int64(uint32(p)) }

// file is a data file in the view.
type file struct {
	*contents.File
	id uint32
	// dead holds the rows that earlier checkpoints and others deleted, and killed this checkpoint's.
	dead, killed contents.Bits
	// deletes and common are the delete files that cover this file alone. Other writers
	// read those in common too, so no file of this writer's can take their place.
	deletes, common []string
	// fresh says that this checkpoint wrote it.
	fresh bool
	// byPosition says that equality deletes would miss some of killed.
	byPosition bool
	// unflagged says that some rows lack the flag of a current version.
	unflagged bool
}

func (f *file) alive(position int64) bool { return !f.dead.Has(position) && !f.killed.Has(position) }

var errOutOfIDs = errors.New("the key index has no room for another file, and a restart builds it anew")

func (r *Replica) addFile(described *contents.File) *file {
	r.lastFile = max(r.lastFile, plannedFile) + 1
	f := &file{File: described, id: r.lastFile}
	r.files[f.id] = f
	return f
}

func (r *Replica) allFiles() []*file {
	return slices.SortedFunc(maps.Values(r.files), func(a, b *file) int { return cmp.Compare(a.id, b.id) })
}

// holder returns the file in which p is a live row, or nil.
func (r *Replica) holder(p place) *file {
	if p.file() <= plannedFile {
		return nil
	}
	if f := r.files[p.file()]; f != nil && f.alive(p.position()) {
		return f
	}
	return nil
}

func (r *Replica) twinSlot(slot keyindex.Slot, of place) (keyindex.Slot, error) {
	return r.index.FindOne(binary.BigEndian.AppendUint64(r.index.Key(slot), uint64(of.row())))
}

// copies appends the live rows of a key, or its version in the plan.
func (r *Replica) copies(live []place, slot keyindex.Slot) ([]place, error) {
	for p := place(r.index.Get(slot)); ; {
		if p.file() == plannedFile || r.holder(p) != nil {
			live = append(live, p)
		}
		if p&twin == 0 {
			return live, nil
		}
		next, err := r.twinSlot(slot, p)
		if err != nil {
			return nil, err
		}
		p = place(r.index.Get(next))
	}
}

// note adds a row that was found in the table to those of its key.
func (r *Replica) note(slot keyindex.Slot, p place) error {
	if old := place(r.index.Get(slot)); old&twin != 0 || r.holder(old) != nil {
		next, err := r.twinSlot(slot, p)
		if err != nil {
			return err
		}
		r.index.Set(next, uint64(old))
		p |= twin
	}
	r.index.Set(slot, uint64(p))
	return nil
}

// touched reports whether this checkpoint wrote or removed the key whose value is p.
func (r *Replica) touched(p place) bool {
	if p.file() == removedFile {
		return p.position() == r.round
	}
	f := r.files[p.file()]
	return f != nil && f.fresh
}
