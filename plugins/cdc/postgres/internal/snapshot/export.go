package snapshot

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/database"
)

// Snapshot is a view of the database that other connections can share until it is closed.
type Snapshot struct {
	// At divides the log: the snapshot shows exactly the transactions that commit before it.
	At pglogrepl.LSN
	// Time is the server's, in Unix microseconds.
	Time int64

	name string
	conn *pgconn.PgConn
}

// Export waits for the transactions that are writing now, and takes a snapshot. An ordinary
// one would not do: it misses a transaction that is in the log but not yet visible. Only
// making a slot gives one that agrees with the log, so it makes a temporary slot.
func Export(ctx context.Context, server database.Server) (*Snapshot, error) {
	conn, err := server.ConnectForReplication(ctx)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{conn: conn}
	if err := s.take(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("take a snapshot, which needs a free replication slot for a moment: %w", err)
	}
	return s, nil
}

func (s *Snapshot) take(ctx context.Context) error {
	// Else the slot would outlive a killed process for as long as it waits. Not every system has the setting.
	_ = s.conn.Exec(ctx, "SET client_connection_check_interval = '1s'").Close()
	if err := s.conn.Exec(ctx, "SET lock_timeout = 0").Close(); err != nil {
		return err
	}
	if err := s.conn.Exec(ctx, begin).Close(); err != nil {
		return err
	}
	name := fmt.Sprintf("runnel_snapshot_%d", s.conn.PID())
	slot, err := pglogrepl.CreateReplicationSlot(ctx, s.conn, name, "pgoutput", pglogrepl.CreateReplicationSlotOptions{
		Temporary: true, SnapshotAction: "USE_SNAPSHOT", Mode: pglogrepl.LogicalReplication,
	})
	if err != nil {
		return err
	}
	if s.At, err = pglogrepl.ParseLSN(slot.ConsistentPoint); err != nil {
		return err
	}
	results, err := s.conn.Exec(ctx, "SELECT pg_export_snapshot(), (extract(epoch FROM clock_timestamp()) * 1000000)::bigint").ReadAll()
	if err != nil {
		return err
	}
	row := results[0].Rows[0]
	s.name = string(row[0])
	if s.Time, err = strconv.ParseInt(string(row[1]), 10, 64); err != nil {
		return err
	}
	return pglogrepl.DropReplicationSlot(ctx, s.conn, name, pglogrepl.DropReplicationSlotOptions{})
}

// Close lets the server forget the snapshot.
func (s *Snapshot) Close() { database.Close(s.conn) }
