package lineage

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/state"
)

const (
	maxWaiting     = 4096
	edgesInCommand = 32
)

// Store is the replicated state.
type Store interface {
	Apply(state.Command) error
	View(func(*state.State))
}

// Recorder turns what runs report into edges and events, in the background. Its methods
// may be called at once, and only Close waits for anything.
type Recorder struct {
	store   Store
	emitter *Emitter
	log     hclog.Logger
	since   int64

	reports       chan *report
	closing, done chan struct{}
	closeOnce     sync.Once
	lost          atomic.Int64
}

// report is a run or, if it has a schema, a dataset.
type report struct {
	Dataset
	at      time.Time
	resumed bool
}

// NewRecorder starts a recorder. It takes over the emitter, which may be nil.
func NewRecorder(store Store, emitter *Emitter, log hclog.Logger) *Recorder {
	r := &Recorder{
		store: store, emitter: emitter, log: log, since: time.Now().UnixMilli(),
		reports: make(chan *report, maxWaiting), closing: make(chan struct{}), done: make(chan struct{}),
	}
	go r.work()
	return r
}

// RunChanged reports that a run has started or ended.
func (r *Recorder) RunChanged(run Run) { r.DatasetSettled(Dataset{Run: run}) }

// DatasetSettled reports a dataset's schema, new or not.
func (r *Recorder) DatasetSettled(d Dataset) {
	select {
	case r.reports <- &report{d, time.Now(), d.Run.Started < r.since}:
	default:
		if r.lost.Add(1) == 1 {
			r.log.Warn("lineage cannot keep up, so some is lost until its flow next starts")
		}
	}
}

// Lost counts the reports and edges that did not reach the state, and the events that did
// not reach the endpoint.
func (r *Recorder) Lost() (records, events int64) {
	if r.emitter != nil {
		events = r.emitter.lost.Load()
	}
	return r.lost.Load(), events
}

// Close records what has been reported, and gives the endpoint a moment to take it.
func (r *Recorder) Close() {
	r.closeOnce.Do(func() {
		close(r.closing)
		<-r.done
		if r.emitter != nil {
			r.emitter.close()
		}
	})
}

func (r *Recorder) work() {
	defer close(r.done)
	runs := tellers{}
	for {
		var batch []*report
		select {
		case first := <-r.reports:
			batch = append(batch, first)
		case <-r.closing:
			if len(r.reports) == 0 {
				return
			}
		}
		for range len(r.reports) {
			batch = append(batch, <-r.reports)
		}
		var edges []state.Edge
		for _, next := range batch {
			found, t := next.edges()
			edges = append(edges, found...)
			if r.emitter == nil {
				continue
			}
			if e, news := runs.tell(next, t); news {
				r.emitter.emit(e)
			}
		}
		r.record(edges)
	}
}

func (r *report) edges() (edges []state.Edge, t traced) {
	switch {
	case r.Schema != nil:
		if t = r.trace(); t.Source != "" {
			// The dataset knows its own target better than the names do.
			edges = slices.DeleteFunc(r.Run.edges([]string{t.Source}), func(e state.Edge) bool { return !e.Rejects })
			if t.Target != "" {
				edges = append(edges, t.Edge)
			}
		}
	case r.Run.Status == state.Running:
		edges = r.Run.edges(concrete(r.Run.Sources))
	}
	for i := range edges {
		edges[i].Updated = r.at.UnixMilli()
	}
	return edges, t
}

// record writes the edges that are news.
func (r *Recorder) record(edges []state.Edge) {
	var known state.Lineage
	r.store.View(func(s *state.State) { known = slices.Clone(s.Lineage) })
	// Once a link has changed, a later edge may be changing it back.
	changed := map[state.Link]bool{}
	var news []state.Edge
	for _, e := range edges {
		if changed[e.Link] || !known.Has(e) {
			changed[e.Link], news = true, append(news, e)
		}
	}
	for some := range slices.Chunk(news, edgesInCommand) {
		if err := r.store.Apply(state.Command{Lineage: some}); err != nil {
			r.lost.Add(int64(len(some)))
			r.log.Warn("lineage could not be recorded, and is lost until its flow next starts", "error", err)
		}
	}
}
