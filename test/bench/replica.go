package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/runnelhq/runnel/test/testbed"
)

const (
	minSnapshotRatio = 0.4 // of a binary COPY's rate
	minChangesRatio  = 1.0 // of the native subscriber's
	maxReplicaMB     = 1000
)

// snapshot loads a table into a replica, beside a binary COPY to /dev/null.
func (b *bench) snapshot(s *servers) error {
	db := startDatabase(s)
	db.create("events", b.rows)
	want := db.contents("events")
	db.exec("CHECKPOINT")
	ours := b.afresh("runnel, snapshot", b.rows, func(ctx context.Context, dir string) (result, error) {
		return b.drain(ctx, dir, db.replica(), want)
	})
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	s.must(err)
	defer null.Close()
	peer := &contender{name: "binary COPY", rows: b.rows, run: func(ctx context.Context) (r result, err error) {
		cmd := command(ctx, testbed.Tool(s, "psql"), "-X", "-c", "COPY events TO STDOUT (FORMAT binary)", db.url)
		cmd.Stdout = null
		r.usage, err = measure(cmd)
		return r, err
	}}
	s.must(race(s.ctx, b.rounds, ours, peer))
	printRatio("Snapshot", ours, peer, minSnapshotRatio)
	return nil
}

// changes drains one log into replicas and into PostgreSQL's own subscribers. Each
// round has one of each, loaded and stopped before the log is written.
func (b *bench) changes(s *servers) error {
	rows, n := b.rows/4, b.rows/2
	db, other := startDatabase(s), startDatabase(s)
	db.create("events", rows)
	db.exec("CREATE TABLE done (id int PRIMARY KEY); CREATE PUBLICATION native FOR TABLE events, done")
	want := db.contents("events")
	var dirs []string
	var subscribers []*database
	for round := range b.rounds {
		dirs, subscribers = append(dirs, s.TempDir()), append(subscribers, subscribe(other.sibling(fmt.Sprint("round", round)), db, round))
		_, err := b.drain(s.ctx, dirs[round], db.replica(), want)
		s.must(err)
	}
	db.change("events", rows, n)
	db.exec("INSERT INTO done VALUES (1)")
	want = db.contents("events")
	db.exec("CHECKPOINT")
	other.exec("CHECKPOINT")

	ours, peer := &contender{name: "runnel, changes", rows: n}, &contender{name: "native subscriber", rows: n}
	ours.run = func(ctx context.Context) (result, error) {
		return b.drain(ctx, dirs[len(ours.runs)], db.replica(), want)
	}
	peer.run = func(context.Context) (r result, err error) {
		round, began := len(peer.runs), time.Now()
		sub := subscribers[round]
		sub.exec("ALTER SUBSCRIPTION round%d ENABLE", round)
		testbed.Eventually(s, "the subscriber's last change", func() bool { return sub.holds("EXISTS (SELECT FROM done)") })
		r.wall = time.Since(began).Seconds()
		sub.exec("DROP SUBSCRIPTION round%d", round)
		if got := sub.contents("events"); got != want {
			err = fmt.Errorf("the table holds %+v, want %+v", got, want)
		}
		return r, err
	}
	s.must(race(s.ctx, b.rounds, ours, peer))
	printRatio("Changes", ours, peer, minChangesRatio)
	return nil
}

// subscribe leaves sub with a loaded, disabled subscription.
func subscribe(sub, source *database, round int) *database {
	sub.create("events", 0)
	sub.exec("CREATE TABLE done (id int PRIMARY KEY)")
	sub.exec("CREATE SUBSCRIPTION round%d CONNECTION '%s' PUBLICATION native WITH (binary = true)", round, source.url)
	testbed.Eventually(sub, "the subscriber's load", func() bool { return sub.holds("bool_and(srsubstate = 'r') FROM pg_subscription_rel") })
	sub.exec("ALTER SUBSCRIPTION round%d DISABLE", round)
	testbed.Eventually(sub, "the subscriber to stop", func() bool { return source.holds("NOT bool_or(active) FROM pg_replication_slots") })
	return sub
}

// drainOnce runs a replica's flow once more, and prints what that cost.
func (b *bench) drainOnce(db *database, dir, name string, rows int) *contender {
	want := db.contents("events")
	c := &contender{name: name, rows: rows, run: func(ctx context.Context) (result, error) { return b.drain(ctx, dir, db.replica(), want) }}
	db.must(race(db.ctx, 1, c))
	return c
}

// manyKeys loads ten times the rows, and then changes keys all over the table.
func (b *bench) manyKeys(s *servers) error {
	rows, dir, db := 10*b.rows, s.TempDir(), startDatabase(s)
	db.create("events", rows)
	load := b.drainOnce(db, dir, "runnel, load", rows)
	db.change("events", rows, b.rows/2)
	printMemory(fmt.Sprint(rows, " keys"), maxReplicaMB, load, b.drainOnce(db, dir, "runnel, changes", b.rows/2))
	return nil
}

// hugeTransaction inserts rows of over a kilobyte in one statement.
func (b *bench) hugeTransaction(s *servers) error {
	dir, db := s.TempDir(), startDatabase(s)
	db.create("events", 1)
	_, err := b.drain(s.ctx, dir, db.replica(), db.contents("events"))
	s.must(err)
	db.exec(`INSERT INTO events SELECT g, ts, user_id, session, action, repeat(md5(g::text), 32), country, device, amount, signed_in
		FROM events, generate_series(2, %d) g`, b.rows)
	printMemory(fmt.Sprintf("a transaction of %.1f GB", float64(b.rows)*1024/1e9), maxReplicaMB, b.drainOnce(db, dir, "runnel, transaction", b.rows))
	return nil
}
