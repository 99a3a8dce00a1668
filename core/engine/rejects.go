package engine

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/files"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/reject"
	"github.com/runnelhq/runnel/core/state"
)

// segmentCost is the least that a segment counts for, as it does on a disk. So
// the log's limit bounds the number of its files too.
const segmentCost = 4096

// Rejects is a flow's log of rejected records.
type Rejects struct {
	store    Store
	flow, id string
	dir      files.Folder
	// size is what the sealed segments count for against the log's limit.
	size atomic.Int64

	mu   sync.Mutex
	news chan struct{}
}

// OpenRejects returns the log of a flow.
func OpenRejects(store Store, stored *files.Files, name, id string) *Rejects {
	return &Rejects{store: store, flow: name, id: id, dir: stored.Folder(FlowsFolder, id, rejectsFolder), news: make(chan struct{})}
}

// segments returns the log, and how far the error sink has taken it.
func (r *Rejects) segments() (log []checkpoint.Segment, taken checkpoint.Cursor, uncommitted bool) {
	r.store.View(func(s *state.State) {
		f := flowIn(s, r.flow, r.id)
		p := pipelineIn(f, flow.ErrorSinkID)
		log, taken, uncommitted = slices.Clone(f.Rejects), decodeCursor(p.Source.Splits[logSplit].Position), len(p.Uncommitted) > 0
	})
	return log, taken, uncommitted
}

// watch returns a channel that closes when the log or the error sink next moves.
func (r *Rejects) watch() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.news
}

func (r *Rejects) changed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	log, _, _ := r.segments()
	size := int64(0)
	for _, segment := range log {
		size += max(segment.Bytes, segmentCost)
	}
	r.size.Store(size)
	close(r.news)
	r.news = make(chan struct{})
}

// dropDelivered makes room by dropping what the error sink holds.
func (r *Rejects) dropDelivered(ctx context.Context) error {
	_, taken, uncommitted := r.segments()
	if uncommitted {
		return nil
	}
	_, err := r.Drop(ctx, taken.Whole)
	return err
}

// Drop removes the segments up to and including through, and returns how many
// records they held.
func (r *Rejects) Drop(ctx context.Context, through uint64) (records int64, err error) {
	var log []checkpoint.Segment
	drop := &state.DropRejects{FlowID: r.id}
	r.store.View(func(s *state.State) {
		log, drop.Generation = slices.Clone(flowIn(s, r.flow, r.id).Rejects), s.Generation
	})
	log = slices.DeleteFunc(log, func(s checkpoint.Segment) bool { return s.Seq > through })
	if len(log) == 0 {
		return 0, nil
	}
	drop.Through = log[len(log)-1].Seq
	if err := r.store.Apply(state.Command{Flow: r.flow, DropRejects: drop}); err != nil {
		return 0, err
	}
	for _, segment := range log {
		records += segment.Kept()
		remove(ctx, r.dir, segment.Store, segment.Name)
	}
	r.changed()
	return records, nil
}

// Entry is a record of the log.
type Entry struct {
	reject.Header
	// Payload is valid until the function that was given the entry returns.
	Payload io.Reader
	after   checkpoint.Cursor
	// reported says that the error sink is not to get it.
	reported bool
}

// End returns the Seq of the log's last segment, for Drop.
func (r *Rejects) End() (seq uint64) {
	r.store.View(func(s *state.State) { seq = flowIn(s, r.flow, r.id).LastSegment })
	return seq
}

// Each calls visit for every record, oldest first, until it returns an error.
func (r *Rejects) Each(ctx context.Context, visit func(Entry) error) error {
	return r.eachKept(ctx, math.MaxUint64, visit)
}

func (r *Rejects) eachKept(ctx context.Context, through uint64, visit func(Entry) error) error {
	log, _, _ := r.segments()
	for _, segment := range log {
		if segment.Seq > through || !isKept(segment) {
			continue
		}
		if err := r.eachOf(ctx, segment, segment.Replayed, visit); err != nil {
			return err
		}
	}
	return nil
}

func isKept(s checkpoint.Segment) bool { return s.Kept() > 0 }

// lastKept returns the Seq of the last segment with a record that is not replayed, or zero.
func lastKept(log []checkpoint.Segment) uint64 {
	for _, segment := range slices.Backward(log) {
		if isKept(segment) {
			return segment.Seq
		}
	}
	return 0
}

// each is for the error sink, so it visits replayed records too.
func (r *Rejects) each(ctx context.Context, from checkpoint.Cursor, visit func(Entry) error) error {
	log, _, _ := r.segments()
	for _, segment := range log {
		if segment.Seq <= from.Whole {
			continue
		}
		skip := int64(0)
		if segment.Seq == from.Whole+1 {
			skip = from.Records
		}
		if err := r.eachOf(ctx, segment, skip, visit); err != nil {
			return err
		}
	}
	return nil
}

func (r *Rejects) eachOf(ctx context.Context, segment checkpoint.Segment, skip int64, visit func(Entry) error) error {
	in, err := reject.Open(ctx, r.dir, segment)
	if errors.Is(err, fs.ErrNotExist) {
		if log, _, _ := r.segments(); !slices.ContainsFunc(log, func(s checkpoint.Segment) bool { return s.Seq == segment.Seq }) {
			return nil // dropped meanwhile
		}
	}
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	for n := int64(1); ; n++ {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if n <= skip {
			continue
		}
		after := checkpoint.Cursor{Whole: segment.Seq - 1, Records: n}
		if n == segment.Records {
			after = checkpoint.Cursor{Whole: segment.Seq}
		}
		if err := visit(Entry{Header: header, Payload: in, after: after, reported: segment.Reported}); err != nil {
			return err
		}
	}
}
