package joblog

import (
	"bytes"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Writer appends to one job's log. Its methods may be called at once, and never fail.
type Writer struct {
	store  *store
	name   string
	folder folder

	mu      sync.Mutex
	tail    *tail  // nil before the first line, and after a failure
	partial []byte // what Write has had of a line, up to a byte more than is kept
	lost    int
	cause   error
	changed chan struct{} // nil unless someone waits
	closed  bool
}

// Write adds text as it is, a line for each line.
func (w *Writer) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var lines []byte
	for piece := range bytes.Lines(text) {
		piece, ended := bytes.CutSuffix(piece, []byte{'\n'})
		w.partial = append(w.partial, piece[:min(len(piece), maxLine+1-len(w.partial))]...)
		if ended {
			lines, w.partial = appendLine(lines, string(w.partial)), w.partial[:0]
		}
		if len(lines) >= segmentBytes/8 {
			w.add(lines)
			lines = lines[:0]
		}
	}
	w.add(lines)
	return len(text), nil
}

// add writes whole lines. The caller holds mu.
func (w *Writer) add(lines []byte) {
	if w.closed || len(lines) == 0 {
		return
	}
	if w.lost > 0 {
		gap := format(time.Now(), hclog.Warn, "", "lines of this log could not be written", []any{"count", w.lost, "error", w.cause})
		if _, err := w.write(appendLine(nil, gap)); err == nil {
			w.lost = 0
		}
	}
	if n, err := w.write(lines); err != nil {
		w.lost, w.cause = w.lost+bytes.Count(lines[n:], []byte{'\n'}), err
	}
	w.store.touch(w.name)
	w.notify()
}

func (w *Writer) write(lines []byte) (n int, err error) {
	if w.tail == nil {
		if w.tail, err = w.folder.openTail(); err != nil {
			return 0, err
		}
	}
	n, err = w.tail.file.Write(lines)
	if w.tail.size += n; err != nil || w.tail.size >= segmentBytes {
		w.closeTail()
	}
	return n, err
}

// closeTail syncs, so that a power cut cannot give a full segment's offsets to other lines.
func (w *Writer) closeTail() {
	if w.tail != nil {
		_ = w.tail.file.Sync()
		_ = w.tail.file.Close()
		w.tail = nil
	}
}

func (w *Writer) notify() {
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

// changes returns a channel that closes at the next line, or at Close.
func (w *Writer) changes() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	changed := w.changed
	if w.closed {
		w.notify()
	}
	return changed
}

// Close lets the followers of a job that has ended go. Later lines are dropped.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.partial) > 0 {
		w.add(appendLine(nil, string(w.partial)))
	}
	w.closeTail()
	w.closed = true
	w.store.mu.Lock()
	if w.store.live[w.name] == w {
		delete(w.store.live, w.name)
	}
	w.store.unshipped[w.name] = true
	w.store.mu.Unlock()
	select {
	case w.store.closed <- struct{}{}:
	default:
	}
	w.notify()
	return nil
}
