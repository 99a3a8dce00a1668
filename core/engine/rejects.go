package engine

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/reject"
	"github.com/runnelhq/runnel/core/state"
)

// segmentCost is the least that a segment counts for, as it does on a disk. So
// the log's limit bounds the number of its files too.
const segmentCost = 4096

// Rejects is a flow's log of rejected records.
type Rejects struct {
	store     Store
	flow, dir string
	// size is what the sealed segments count for against the log's limit.
	size atomic.Int64

	mu   sync.Mutex
	news chan struct{}
}

// OpenRejects returns the log of a flow that exists.
func OpenRejects(store Store, dataDir, name string) *Rejects {
	r := &Rejects{store: store, flow: name, news: make(chan struct{})}
	store.View(func(s *state.State) { r.dir = filepath.Join(dataDir, FlowsFolder, s.Flows[name].ID, "rejects") })
	return r
}

// segments returns the log, and how far the error sink has taken it.
func (r *Rejects) segments() (log []checkpoint.Segment, taken checkpoint.Cursor, uncommitted bool) {
	r.store.View(func(s *state.State) {
		f := s.Flows[r.flow]
		log = slices.Clone(f.Rejects)
		if p := f.Pipelines[flow.ErrorSinkID]; p != nil {
			taken, uncommitted = decodeCursor(p.Source.Splits[logSplit].Position), len(p.Uncommitted) > 0
		}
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

// sweep removes the files that crashed attempts left. No task may be writing.
func (r *Rejects) sweep() error {
	log, _, _ := r.segments()
	r.store.View(func(s *state.State) {
		if pending := s.Flows[r.flow].Pipelines[flow.SinkID].Refused; pending != nil {
			log = append(log, pending.Rejects...)
		}
	})
	r.changed()
	return reject.Sweep(r.dir, log)
}

// dropDelivered makes room by dropping what the error sink holds.
func (r *Rejects) dropDelivered() error {
	_, taken, uncommitted := r.segments()
	if uncommitted {
		return nil
	}
	_, err := r.Drop(taken.Whole)
	return err
}

// Drop removes the segments up to and including through, and returns how many
// records they held.
func (r *Rejects) Drop(through uint64) (records int64, err error) {
	log, _, _ := r.segments()
	log = slices.DeleteFunc(log, func(s checkpoint.Segment) bool { return s.Seq > through })
	if len(log) == 0 {
		return 0, nil
	}
	if err := r.store.Apply(state.Command{Flow: r.flow, DropRejects: &state.DropRejects{Through: log[len(log)-1].Seq}}); err != nil {
		return 0, err
	}
	for _, segment := range log {
		records += segment.Kept()
		_ = os.Remove(filepath.Join(r.dir, segment.Name)) // else the next sweep does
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
	r.store.View(func(s *state.State) { seq = s.Flows[r.flow].LastSegment })
	return seq
}

// Each calls visit for every record, oldest first, until it returns an error.
func (r *Rejects) Each(visit func(Entry) error) error { return r.eachKept(math.MaxUint64, visit) }

func (r *Rejects) eachKept(through uint64, visit func(Entry) error) error {
	log, _, _ := r.segments()
	for _, segment := range log {
		if segment.Seq > through || !isKept(segment) {
			continue
		}
		if err := r.eachOf(segment, segment.Replayed, visit); err != nil {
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
func (r *Rejects) each(from checkpoint.Cursor, visit func(Entry) error) error {
	log, _, _ := r.segments()
	for _, segment := range log {
		if segment.Seq <= from.Whole {
			continue
		}
		skip := int64(0)
		if segment.Seq == from.Whole+1 {
			skip = from.Records
		}
		if err := r.eachOf(segment, skip, visit); err != nil {
			return err
		}
	}
	return nil
}

func (r *Rejects) eachOf(segment checkpoint.Segment, skip int64, visit func(Entry) error) error {
	in, err := reject.Open(r.dir, segment)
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
