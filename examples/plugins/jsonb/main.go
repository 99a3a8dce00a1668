// Jsonb is a sink that puts each row into a PostgreSQL table, exactly once. It needs:
//
//	CREATE TABLE events (doc jsonb);
//	CREATE TABLE markers (key text PRIMARY KEY, generation bigint DEFAULT 0, n bigint DEFAULT 0);
package main

import (
	"context"
	"errors"
	"net/url"

	"github.com/jackc/pgx/v5"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/rows"
)

type config struct {
	URL   string `json:"url" jsonschema_description:"The database; its one parameter is sslmode." jsonschema_extras:"x-secret=true,x-address=true"`
	Table string `json:"table" jsonschema_description:"A table with the column doc."`
}

type sink struct {
	database   *pgx.ConnConfig
	table, key string
	conn       *pgx.Conn
	began      sdk.Marker
}

func newSink(env *sdk.Env, c config) (*sink, error) {
	u, err := url.Parse(c.URL)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" || u.Host == "" || u.Fragment != "" {
		return nil, sdk.FieldErrorf("url", "must be postgres://USER:PASSWORD@HOST/DATABASE")
	}
	// pgx would read the files that other parameters name, and by default the home folder's.
	u.RawQuery = "passfile=&sslcert=&sslkey=&sslrootcert=&sslmode=" + url.QueryEscape(u.Query().Get("sslmode"))
	database, err := pgx.ParseConfig(u.String())
	if err != nil {
		return nil, sdk.FieldErrorf("url", "has a wrong port or sslmode")
	}
	database.DialFunc = env.Trust.Dial // which resolves the name itself
	database.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	return &sink{database: database, table: c.Table, key: env.Task.MarkerKey()}, nil
}

// Begin locks nothing, since a process that froze would keep its successor waiting.
func (s *sink) Begin(ctx context.Context) (_ sdk.Marker, err error) {
	if s.conn, err = pgx.ConnectConfig(ctx, s.database); err != nil {
		return s.began, err
	}
	const read = `INSERT INTO markers (key) VALUES ($1) ON CONFLICT (key) DO UPDATE SET key = $1 RETURNING generation, n`
	err = s.conn.QueryRow(ctx, read, s.key).Scan(&s.began.Generation, &s.began.N)
	_, begin := s.conn.Exec(ctx, "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'")
	if err = errors.Join(err, begin); err != nil {
		s.Rollback(ctx)
	}
	return s.began, err
}

func (s *sink) Write(ctx context.Context, b sdk.SinkBatch) error {
	batch := rows.Of(b)
	docs := pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) { return []any{batch[i].JSON()}, nil })
	_, err := s.conn.CopyFrom(ctx, pgx.Identifier{s.table}, []string{"doc"}, docs)
	return err
}

func (s *sink) Commit(ctx context.Context, m sdk.Marker) error {
	defer s.conn.Close(ctx)
	const swap = `UPDATE markers SET generation = $1, n = $2 WHERE key = $3 AND generation = $4 AND n = $5`
	swapped, err := s.conn.Exec(ctx, swap, m.Generation, m.N, s.key, s.began.Generation, s.began.N)
	if err != nil || swapped.RowsAffected() == 0 {
		return errors.Join(errors.New("the marker was not moved, perhaps since another process has moved it"), err)
	}
	_, err = s.conn.Exec(ctx, "COMMIT")
	return err
}

func (s *sink) Rollback(ctx context.Context) { _ = s.conn.Close(ctx) }

func main() { sdk.Serve(sdk.Connector{Name: "jsonb", Version: "1.0.0", Sink: sdk.SinkOf(newSink)}) }
