package sdk

import "context"

// Needs is what a flow needs of a source's changes. Columns have the source's names.
//
// The hub rejects a change that falls short, and marks its dataset diverged. A
// source that can tell beforehand should refuse the dataset, with the fix.
type Needs struct {
	// Keys are the columns that make the target's key or, if it appends, the
	// source's own. No change may lack them, and an update that changes one must
	// come with its UpdateBefore.
	Keys []string
	// Whole are the columns that must not be absent from an Insert or UpdateAfter.
	Whole []string
	// Before asks for every UpdateBefore that the log holds.
	Before bool
	// Latest says that the target keeps only each key's latest row. Only then may a
	// source fill an absent cell with today's value, or reload a dataset unasked.
	Latest bool
	// Reload says that a Latest target does not hold what the rows sent so far would
	// make of it: it is new, or the flow's operations have changed. It is repeated
	// until the hub has seen a ReloadBegin.
	Reload bool
}

// Refusal is the error of a proposal that a dataset's target cannot take. A
// [Reloader] may park that dataset and go on; otherwise it returns the error.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }

// DatasetState says what a source is doing with a dataset.
type DatasetState uint8

// The states of a dataset.
const (
	Loading DatasetState = iota + 1
	Streaming
	// Parked needs a person. The dataset is not read meanwhile, while others are.
	Parked
	// Removed is no longer part of the flow. The hub forgets it.
	Removed
)

func (s DatasetState) String() string {
	switch s {
	case Loading:
		return "loading"
	case Streaming:
		return "streaming"
	case Parked:
		return "parked"
	case Removed:
		return "removed"
	}
	return "unknown"
}

// DatasetStatus is shown to users. Each replaces the dataset's earlier one.
type DatasetStatus struct {
	Dataset Dataset      `json:"dataset"`
	State   DatasetState `json:"state"`
	// Message gives the cause and the fix, if something is wrong.
	Message string `json:"message,omitempty"`
	// Diverged says that the target differs from the source until a reload.
	Diverged bool `json:"diverged,omitempty"`
}

// Reloader is a source that can send a dataset's rows again, between a
// [ReloadBegin] and a [ReloadEnd].
type Reloader interface {
	// Reload notes a request, and returns at once. Requests come in order, before
	// the first Splits or beside Read. The hub repeats them in each new process
	// until a checkpoint holds their [SourceBatch.ReloadTaken].
	Reload(ctx context.Context, req ReloadRequest) error
}

// ReloadRequest is a user's wish to reload datasets.
type ReloadRequest struct {
	// ID rises with every request.
	ID uint64 `json:"id"`
	// Datasets is empty for all of them. Only then may a source give up a position
	// that it can no longer resume from.
	Datasets []Dataset `json:"datasets,omitempty"`
}

// Retainer is a source that makes the outside system keep data for the flow, as a
// replication slot does. Both calls come in a process of their own, without a
// Check, and find what was made by [Task.FlowID].
type Retainer interface {
	// Retained says what is kept now, whether or not the flow is running.
	Retained(ctx context.Context) (Retention, error)
	// Release drops what was made for a flow that is being deleted. It is idempotent.
	Release(ctx context.Context) error
}

// Retention is what an outside system keeps for a flow.
type Retention struct {
	// Holder names it, such as `replication slot "x"`. It is empty if nothing is kept.
	Holder string
	Bytes  int64
}
