package main

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/runnelhq/runnel/test/testbed"
)

// A database is a PostgreSQL database whose tables have the events' columns.
type database struct {
	*servers
	url  string
	conn *pgx.Conn
}

func startDatabase(s *servers) *database {
	// The test bed turns fsync off. That helps a subscriber, while Runnel syncs all it writes.
	server := testbed.StartPostgres(s, "max_replication_slots=64", "max_logical_replication_workers=16", "max_worker_processes=32",
		"shared_buffers=1GB", "max_wal_size=8GB", "wal_retrieve_retry_interval=10ms", "autovacuum=off")
	return connect(s, server.URL("postgres"))
}

func connect(s *servers, url string) *database {
	conn, err := pgx.Connect(s.ctx, url)
	s.must(err)
	s.Cleanup(func() { _ = conn.Close(s.ctx) })
	return &database{s, url, conn}
}

// sibling makes another database on the same server.
func (db *database) sibling(name string) *database {
	db.exec("CREATE DATABASE %s", name)
	return connect(db.servers, strings.Replace(db.url, "/postgres?", "/"+name+"?", 1))
}

func (db *database) exec(format string, args ...any) {
	_, err := db.conn.Exec(db.ctx, fmt.Sprintf(format, args...))
	db.must(err)
}

func (db *database) holds(condition string) (ok bool) {
	db.must(db.conn.QueryRow(db.ctx, "SELECT "+condition).Scan(&ok))
	return ok
}

// eventOf computes the event with the id g, much as events.go does.
const eventOf = `g, 1767225600000 + g * 10::bigint, (random() * 500000)::int, left(md5(g::text), 16),
	('{view,view,view,view,click,click,search,add_to_cart,purchase}'::text[])[1 + floor(random() * 9)],
	'/products/' || ('{books,garden,kitchen,music,outdoor,shoes,tools,toys}'::text[])[1 + floor(random() * 8)] || '/' || (random() * 5000)::int,
	('{US,US,US,DE,GB,FR,IN,IN,BR,JP,KR,NG,MX,SE}'::text[])[1 + floor(random() * 14)],
	('{android,android,ios,ios,desktop,tablet}'::text[])[1 + floor(random() * 6)], random() * 500, random() < 0.67`

// create makes a table with the events from 1 to rows.
func (db *database) create(table string, rows int) {
	db.exec(`SELECT setseed(0.5); CREATE TABLE %[1]s (event_id bigint, ts bigint, user_id int, session text, action text,
		page text, country text, device text, amount numeric(8, 2), signed_in boolean);
		INSERT INTO %[1]s SELECT %[2]s FROM generate_series(1, %[3]d) g; ALTER TABLE %[1]s ADD PRIMARY KEY (event_id)`, table, eventOf, rows)
	db.exec("VACUUM (FREEZE, ANALYZE) %s", table)
}

// change makes n changes to a table of so many rows, a hundred a transaction. Of every five,
// two are inserts, two are updates of random rows, and one deletes a row.
func (db *database) change(table string, rows, n int) {
	db.exec(`DO $$ DECLARE g bigint := %[3]d; target bigint; BEGIN
		FOR i IN 0 .. %[4]d - 1 LOOP
			IF i %% 5 < 2 THEN
				g := g + 1;
				INSERT INTO %[1]s SELECT %[2]s;
			ELSE LOOP
				target := 1 + floor(random() * g);
				IF i %% 5 < 4 THEN
					UPDATE %[1]s SET amount = random() * 500, ts = ts + 1 WHERE event_id = target;
				ELSE
					DELETE FROM %[1]s WHERE event_id = target;
				END IF;
				EXIT WHEN FOUND;
			END LOOP; END IF;
			IF i %% 100 = 99 THEN COMMIT; END IF;
		END LOOP; END $$`, table, eventOf, rows, n)
}

// contents sums tables up as check.py does.
func (db *database) contents(tables ...string) (all contents) {
	for _, table := range tables {
		var c contents
		db.must(db.conn.QueryRow(db.ctx, `SELECT count(*), coalesce(sum(('x' || left(md5(concat_ws('|', event_id, ts, user_id, session,
			action, page, country, device, amount, signed_in::text)), 8))::bit(32)::bigint), 0)::bigint FROM `+table).Scan(&c.Rows, &c.Checksum))
		all = contents{all.Rows + c.Rows, all.Checksum + c.Checksum}
	}
	return all
}

// replica is the flow that keeps ice.bench.events equal to the table events.
func (db *database) replica() obj {
	return obj{
		"source": obj{"type": "cdc", "connector": "postgres", "url": db.url, "tables": []string{"public.events"}},
		"sink":   sinkOf(obj{"mode": "cdc"}),
	}
}
