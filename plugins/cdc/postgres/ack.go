package postgres

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/pgoutput"
	"github.com/runnelhq/runnel/sdk"
)

// link takes acks to whichever stream is open.
type link struct {
	mu     sync.Mutex
	stream *pgoutput.Stream
	origin origin
	acked  position
}

// replace closes the open stream.
func (l *link) replace(stream *pgoutput.Stream, o origin) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stream != nil {
		l.stream.Close()
	}
	l.stream, l.origin = stream, o
	l.confirm()
}

// ack returns what it has told the server, or zero.
func (l *link) ack(p position) pglogrepl.LSN {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acked = p
	return l.confirm()
}

// confirm passes over an ack for a slot that has been replaced since.
func (l *link) confirm() pglogrepl.LSN {
	if l.stream == nil || l.acked.Origin != l.origin {
		return 0
	}
	needed, _ := l.acked.extent()
	l.stream.Confirm(needed)
	return needed
}

// ackedNoTable reports whether the target has all that came before the last table was parked or removed.
func (l *link) ackedNoTable(at cursor) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acked.At == at && !slices.ContainsFunc(l.acked.Tables, func(t tableState) bool { return t.Parked == "" })
}

// Ack waits a little for the slot to move, since the process may end right after.
func (s *source) Ack(ctx context.Context, splits []sdk.Split) error {
	if len(splits) == 0 {
		return nil
	}
	p, err := decodePosition(splits[0].Position)
	if err != nil {
		return err
	}
	told := s.link.ack(p)
	for wait := time.Millisecond; told != 0 && wait < time.Second; wait *= 2 {
		if err := sleep(ctx, wait); err != nil {
			return err
		}
		if slot, err := s.readSlot(ctx, s.slot); err != nil || slot == nil || slot.Confirmed >= told {
			return err
		}
	}
	return nil
}
