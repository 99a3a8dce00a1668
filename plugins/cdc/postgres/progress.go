package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/database"
	"github.com/runnelhq/runnel/sdk"
)

// mark says that whatever was committed at a time lies before an LSN.
type mark struct {
	time time.Time
	lsn  pglogrepl.LSN
}

// progress compares the stream with the end of the log.
type progress struct {
	// marks are those not reached yet, oldest first.
	marks    []*mark
	flushed  pglogrepl.LSN
	complete time.Time
	// newest is the commit time of the last transaction read, in Unix microseconds.
	newest int64
}

// mark notes where the log ends. That is where it is being written, since an asynchronous
// commit shows before it is flushed. The stream ends at what is flushed, and may not get so
// far for a long time; but after three rounds of the WAL writer, every commit is flushed.
func (p *progress) mark(ctx context.Context, db *database.Shared) (*mark, error) {
	m := &mark{time: time.Now()}
	var writerDelay time.Duration
	err := db.Get(ctx, "SELECT pg_current_wal_insert_lsn()::text, pg_current_wal_flush_lsn()::text, current_setting('wal_writer_delay')::interval",
		nil, &m.lsn, &p.flushed, &writerDelay)
	if err != nil {
		return nil, fmt.Errorf("ask where the log ends: %w", err)
	}
	for _, earlier := range p.marks {
		if m.time.Sub(earlier.time) > 3*writerDelay {
			earlier.lsn = min(earlier.lsn, p.flushed)
		}
	}
	// A flow that is far behind needs no fine ones. Those dropped here have had their correction.
	if len(p.marks) > 256 {
		p.marks = append(p.marks[:128], p.marks[129:]...)
	}
	p.marks = append(p.marks, m)
	return m, nil
}

func (p *progress) lag(at pglogrepl.LSN) *sdk.Lag {
	for len(p.marks) > 0 && p.marks[0].lsn <= at {
		p.complete, p.marks = p.marks[0].time, p.marks[1:]
	}
	lag := &sdk.Lag{Records: -1, Bytes: max(0, int64(p.flushed)-int64(at)), Complete: p.complete}
	if p.newest != 0 {
		lag.Newest = time.UnixMicro(p.newest)
	}
	return lag
}

// awaitVisible waits until queries see a transaction. It is in the log before that,
// for as long as a synchronous standby takes.
func (s *source) awaitVisible(ctx context.Context, xids []uint32) error {
	// The log has the low half of an id. The rest comes from the snapshot, which is near it.
	const query = `SELECT bool_and(pg_visible_in_snapshot((near + (id - near)::bit(32)::int)::text::xid8, s))
		FROM unnest($1::bigint[]) id, pg_current_snapshot() s, LATERAL (SELECT pg_snapshot_xmax(s)::text::bigint) x(near)`
	for wait := time.Millisecond; ; wait = min(2*wait, time.Second) {
		var visible bool
		if err := s.db.Get(ctx, query, []any{xids}, &visible); err != nil || visible {
			return err
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}
