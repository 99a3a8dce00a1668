package checkpoint

import (
	"maps"
	"slices"

	"github.com/runnelhq/runnel/sdk"
)

// Cursor is a place in the log of rejects.
type Cursor struct {
	// Whole is the Seq of the last segment read to its end.
	Whole uint64 `json:"whole"`
	// Records is how many were read of the one after it.
	Records int64 `json:"records,omitempty"`
}

// Replay is what a checkpoint holds of a replay. The records before At leave the log,
// and those of them that must stay are the checkpoint's rejects.
type Replay struct {
	ID string `json:"id"`
	At Cursor `json:"at"`
	// Reported says that the error sink gets, or has got, the records as they were first rejected.
	Reported bool  `json:"reported,omitempty"`
	Tally    Tally `json:"tally"`
}

// Tally says what became of the records of a replay. Each is in one count.
type Tally struct {
	// Counts are of the records that went through the flow again.
	Counts
	// Superseded records were dropped, as their key has a newer value or delete.
	Superseded int64 `json:"superseded,omitempty"`
	// Reloading records are changes that a reload of the datasets in Reload stands in for.
	Reloading int64         `json:"reloading,omitempty"`
	Reload    []sdk.Dataset `json:"reload,omitempty"`
	// Held counts the records that stay in the log untried, by why.
	Held map[string]int64 `json:"held,omitempty"`
}

// Plus returns the sum of two tallies, and shares nothing with either.
func (t Tally) Plus(o Tally) Tally {
	sum := Tally{
		Counts: t.Counts.Plus(o.Counts), Superseded: t.Superseded + o.Superseded, Reloading: t.Reloading + o.Reloading,
		Reload: slices.Concat(t.Reload, o.Reload), Held: map[string]int64{},
	}
	maps.Copy(sum.Held, t.Held)
	for why, n := range o.Held {
		sum.Held[why] += n
	}
	return sum
}

// Trail says which keys were written, and in which order, since a record for a keyed
// target was rejected. Places are on the scale of [Checkpoint.Seq].
type Trail struct {
	// Files have every key that was written at a place above Floor, while LastReject is above it too.
	Files      []TrailFile `json:"files,omitempty"`
	Floor      int64       `json:"floor,omitempty"`
	LastReject int64       `json:"lastReject,omitempty"`
	// Forms says, by dataset, what those keys are made of.
	Forms map[string]string `json:"forms,omitempty"`
}

// TrailFile is an immutable file in a store. Sum is its CRC-32C.
type TrailFile struct {
	Name  string `json:"name"`
	Store string `json:"store,omitempty"`
	Bytes int64  `json:"bytes"`
	Sum   uint32 `json:"sum"`
	// Newest is the highest place in it.
	Newest int64 `json:"newest"`
}

// Clone returns a Trail that can be changed apart from t.
func (t Trail) Clone() Trail {
	t.Files, t.Forms = slices.Clone(t.Files), maps.Clone(t.Forms)
	return t
}
