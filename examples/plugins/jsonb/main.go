// Jsonb is a sink that puts each row into a PostgreSQL table, exactly once. It needs:
//
//	CREATE TABLE events (doc jsonb);
//	CREATE TABLE markers (key text PRIMARY KEY, generation bigint DEFAULT 0, n bigint DEFAULT 0);
package main

import (
	"context"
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

// Begin locks the marker's row, so that no other process can commit meanwhile.
func (s *sink) Begin(ctx context.Context) (m sdk.Marker, err error) {
	if s.conn, err = pgx.ConnectConfig(ctx, s.database); err != nil {
		return m, err
	}
	const lock = `INSERT INTO markers (key) VALUES ($1) ON CONFLICT (key) DO UPDATE SET key = $1 RETURNING generation, n`
	if _, err = s.conn.Exec(ctx, "BEGIN"); err == nil {
		err = s.conn.QueryRow(ctx, lock, s.key).Scan(&m.Generation, &m.N)
	}
	if err != nil {
		s.Rollback(ctx)
	}
	return m, err
}

func (s *sink) Write(ctx context.Context, b sdk.SinkBatch) error {
	batch := rows.Of(b)
	docs := pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) { return []any{batch[i].JSON()}, nil })
	_, err := s.conn.CopyFrom(ctx, pgx.Identifier{s.table}, []string{"doc"}, docs)
	return err
}

func (s *sink) Commit(ctx context.Context, m sdk.Marker) error {
	defer s.conn.Close(ctx)
	_, err := s.conn.Exec(ctx, "UPDATE markers SET generation = $1, n = $2 WHERE key = $3", m.Generation, m.N, s.key)
	if err == nil {
		_, err = s.conn.Exec(ctx, "COMMIT")
	}
	return err
}

func (s *sink) Rollback(ctx context.Context) { _ = s.conn.Close(ctx) }

func main() { sdk.Serve(sdk.Connector{Name: "jsonb", Version: "1.0.0", Sink: sdk.SinkOf(newSink)}) }
