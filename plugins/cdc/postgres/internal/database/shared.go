package database

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// patience bounds each use of a shared connection, so that a server which has
// vanished without a word is noticed.
const patience = 2 * time.Minute

// Shared is one connection for short queries, opened when it is first needed. It
// is safe for concurrent use.
type Shared struct {
	Server

	mu   sync.Mutex
	conn *pgx.Conn
}

// Use lends out the connection.
func (s *Shared) Use(ctx context.Context, use func(context.Context, *pgx.Conn) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.conn == nil || s.conn.IsClosed() {
		conn, err := s.Connect(ctx)
		if err != nil {
			return err
		}
		s.conn = conn
	}
	return use(ctx, s.conn)
}

// Readmit puts the connection to [Server.Admit] again, and closes it if it is refused.
func (s *Shared) Readmit(ctx context.Context) error {
	return s.Use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		err := s.Admit(ctx, conn.PgConn())
		if err != nil {
			Close(conn.PgConn())
		}
		return err
	})
}

// Exec runs a statement.
func (s *Shared) Exec(ctx context.Context, sql string, args ...any) error {
	return s.Use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

// Get reads a query's one row.
func (s *Shared) Get(ctx context.Context, sql string, args []any, into ...any) error {
	return s.Use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, sql, args...).Scan(into...)
	})
}

// List reads a query's rows into structs, field by field.
func List[T any](ctx context.Context, s *Shared, sql string, args ...any) (list []T, err error) {
	err = s.Use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, sql, args...) // CollectRows has the error
		list, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	})
	return list, err
}

// Close ends the connection.
func (s *Shared) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil {
		Close(s.conn.PgConn())
	}
}

// Params are a statement's parameters as the wire carries them.
type Params struct {
	Values  [][]byte
	OIDs    []uint32
	Formats []int16
}

// Add appends a parameter.
func (p *Params) Add(value []byte, oid uint32, format int16) {
	p.Values, p.OIDs, p.Formats = append(p.Values, value), append(p.OIDs, oid), append(p.Formats, format)
}

// AskEach runs one query with each set of parameters, which must agree in their types,
// on one snapshot and without a round trip for each. Operators are looked for in searchPath. An answer is the
// query's first row, or nil.
func (s *Shared) AskEach(ctx context.Context, searchPath, sql string, each []Params, formats []int16) ([][][]byte, error) {
	if len(each) == 0 {
		return nil, nil
	}
	answers := make([][][]byte, len(each))
	return answers, s.Use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL search_path = "+searchPath); err != nil {
			return err
		}
		defer func() { _, _ = conn.Exec(ctx, "ROLLBACK") }() // If it fails, the connection is closed.
		if _, err := conn.PgConn().Prepare(ctx, "", sql, each[0].OIDs); err != nil {
			return err
		}
		var batch pgconn.Batch
		for _, p := range each {
			batch.ExecPrepared("", p.Values, p.Formats, formats)
		}
		results, err := conn.PgConn().ExecBatch(ctx, &batch).ReadAll()
		for i, result := range results {
			if len(result.Rows) > 0 {
				answers[i] = result.Rows[0]
			}
		}
		return err
	})
}
