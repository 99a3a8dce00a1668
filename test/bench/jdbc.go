package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/runnelhq/runnel/test/testbed"
)

const minCopyRatio = 0.6 // of psql's rate

// eventColumns have the types that Runnel would give them.
const eventColumns = `event_id bigint, ts bigint, user_id bigint, session text, action text, page text, country text, device text,
	amount double precision, signed_in boolean`

// jdbc lands JSON events in PostgreSQL, beside psql's \copy of the same rows from its own text format.
func (b *bench) jdbc(s *servers) error {
	events, err := loadEvents(b.dir, b.rows, b.seed, false)
	s.must(err)
	db, text := startDatabase(s), filepath.Join(s.TempDir(), "events.tsv")
	db.exec("CREATE TABLE landed (%s)", eventColumns)
	// The events spell a whole amount with ".0".
	db.exec(`CREATE VIEW spelt AS SELECT event_id, ts, user_id, session, action, page, country, device,
		amount || CASE WHEN amount = floor(amount) THEN '.0' ELSE '' END AS amount, signed_in FROM landed`)
	lander := func(name string, prepare func(ctx context.Context, dir string) (*exec.Cmd, error)) *contender {
		return b.afresh(name, events.Rows, func(ctx context.Context, dir string) (r result, err error) {
			db.exec("TRUNCATE landed")
			db.exec("CHECKPOINT")
			cmd, err := prepare(ctx, dir)
			if err == nil {
				r.usage, err = measure(cmd)
			}
			if got := db.contents("spelt"); err == nil && got != events.contents {
				err = fmt.Errorf("the table holds %+v, want %+v", got, events.contents)
			}
			db.must(db.conn.QueryRow(ctx, "SELECT pg_table_size('landed')").Scan(&r.tableBytes))
			return r, err
		})
	}
	psql := func(ctx context.Context, direction string) *exec.Cmd {
		return command(ctx, testbed.Tool(s, "psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-c", fmt.Sprintf(`\copy landed %s '%s'`, direction, text), db.url)
	}
	ours := lander("runnel, jdbc", func(ctx context.Context, dir string) (*exec.Cmd, error) {
		return b.flow(ctx, dir, obj{"source": obj{"type": "file", "path": events.Path}, "sink": db.sink("landed")}, "--until-idle")
	})
	peer := lander(`psql \copy`, func(ctx context.Context, _ string) (*exec.Cmd, error) { return psql(ctx, "FROM"), nil })

	// A first run, which is checked but not counted, gives psql its file.
	_, err = ours.run(s.ctx)
	s.must(err)
	_, err = measure(psql(s.ctx, "TO"))
	s.must(err)
	s.must(race(s.ctx, b.rounds, ours, peer))
	printRatio("JSON to PostgreSQL", ours, peer, minCopyRatio)
	return nil
}

func (db *database) sink(table string) obj {
	return obj{"type": "jdbc", "url": db.url, "tableName": table}
}

// hugeSpool sends one checkpoint of a kilobyte a row through the hub's spool. A full spool asks for
// a checkpoint, so it takes a source that allows none: the load of a table that has no key.
func (b *bench) hugeSpool(s *servers) error {
	from := startDatabase(s)
	into := from.sibling("target")
	from.exec(`CREATE TABLE events (%s); ALTER TABLE events REPLICA IDENTITY FULL; INSERT INTO events SELECT %s FROM generate_series(1, %d) g`,
		eventColumns, strings.Replace(eventOf, "left(md5(g::text), 16)", "repeat(md5(g::text), 32)", 1), b.rows)
	into.exec(`CREATE TABLE events (%s, __op text, __commit_ts timestamptz, __seq bigint, tx bigint DEFAULT txid_current())`, eventColumns)
	spooled := b.afresh("runnel, spool", b.rows, func(ctx context.Context, dir string) (r result, err error) {
		cmd, err := b.flow(ctx, dir, obj{"source": from.replica()["source"], "sink": into.sink("events")}, "--until-idle")
		if err == nil {
			r.usage, err = measure(cmd)
		}
		if err != nil {
			return r, err
		} else if got, want := into.contents("events"), from.contents("events"); got != want {
			return r, fmt.Errorf("the table holds %+v, want %+v", got, want)
		} else if !into.holds("min(tx) = max(tx) FROM events") {
			return r, errors.New("the rows came in several checkpoints")
		}
		return r, into.conn.QueryRow(ctx, "SELECT pg_table_size('events')").Scan(&r.tableBytes)
	})
	s.must(race(s.ctx, 1, spooled))
	printMemory(fmt.Sprintf("a checkpoint of %.1f GB", float64(b.rows)*1024/1e9), maxMemoryMB, spooled)
	return nil
}
