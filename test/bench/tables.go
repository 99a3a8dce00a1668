package main

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/runnelhq/runnel/test/testbed"
)

const (
	tableCount   = 40
	catalogDelay = 100 * time.Millisecond
	interval     = 5 * time.Second
	// A checkpoint keeps its interval if it begins no later than this after it is due.
	mostLate = interval / 10
	liveTime = 75 * time.Second
)

// manyTables keeps forty replicas on MinIO, through a slow catalog, while all of them change.
func (b *bench) manyTables(s *servers) error {
	db, store, dir := startDatabase(s), testbed.MinIO(s), s.TempDir()
	rows := b.rows / tableCount
	var sources, targets []string
	for i := range tableCount {
		sources, targets = append(sources, fmt.Sprint("t", i)), append(targets, fmt.Sprint("bench.t", i))
		db.create(sources[i], rows)
	}
	address, err := url.Parse(db.sibling("catalog").url)
	s.must(err)
	through := func(host string) testbed.Catalog {
		return testbed.SQLCatalog("lake", "postgresql+psycopg2://postgres@"+host+"/catalog?sslmode=disable", store.URL("warehouse")).WithS3(store)
	}
	spec := obj{
		"source":   obj{"type": "cdc", "connector": "postgres", "url": db.url, "tables": []string{"public.%"}},
		"sink":     obj{"type": "table", "table": "lake.bench.{dataset}", "write": obj{"mode": "cdc"}},
		"catalogs": []obj{{"name": "lake", "config": through(testbed.Slowed(s, address.Host, catalogDelay)).Config}},

		"checkpointIntervalMs": interval.Milliseconds(),
	}
	run := func(ctx context.Context, flags ...string) (r result, err error) {
		cmd, err := b.flow(ctx, dir, spec, flags...)
		if err == nil {
			r.usage, err = measure(cmd)
		}
		return r, err
	}
	drain := func(ctx context.Context) (r result, err error) {
		if r, err = run(ctx, "--until-idle"); err == nil {
			r.tableBytes, err = b.check(ctx, db.contents(sources...), through(address.Host), targets...)
		}
		return r, err
	}
	load := &contender{name: "runnel, load", rows: b.rows, run: drain}
	s.must(race(s.ctx, 1, load))

	live := &contender{name: "runnel, live"}
	live.run = func(ctx context.Context) (result, error) {
		spec["durationMs"] = liveTime.Milliseconds()
		stop := keepUpdating(connect(s, db.url), sources, rows)
		r, err := run(ctx, "--log-level", "debug")
		live.rows = stop()
		if delete(spec, "durationMs"); err == nil {
			_, err = drain(ctx)
		}
		return r, err
	}
	s.must(race(s.ctx, 1, live))
	printMemory(fmt.Sprint(tableCount, " tables"), maxReplicaMB, load, live)
	return printIntervals(live.runs[0].stderr)
}

// keepUpdating changes ten rows of each table four times a second. stop returns how many that were.
func keepUpdating(db *database, tables []string, rows int) (stop func() int) {
	quit, changed := make(chan struct{}), make(chan int)
	go func() {
		for n, ticks := 0, time.Tick(250*time.Millisecond); ; {
			select {
			case <-quit:
				changed <- n
				return
			case <-ticks:
			}
			for _, table := range tables {
				// An error shows as a table that makes no commits.
				tag, _ := db.conn.Exec(db.ctx, fmt.Sprintf(`UPDATE %s SET ts = ts + 1
					WHERE event_id = ANY (ARRAY(SELECT ceil(random() * %d)::bigint FROM generate_series(1, 10)))`, table, rows))
				n += int(tag.RowsAffected())
			}
		}
	}()
	return func() int { close(quit); return <-changed }
}

var stepLine = regexp.MustCompile(`(?m)^(\S+) .*checkpoint: .*step=(stage|done)`)

// printIntervals reads from a run's debug log when its checkpoints began and ended.
func printIntervals(log string) error {
	var gaps, took series
	var began time.Time
	for _, match := range stepLine.FindAllStringSubmatch(log, -1) {
		at, err := time.Parse("2006-01-02T15:04:05.000Z0700", match[1])
		switch {
		case err != nil:
			return err
		case match[2] == "done":
			took = append(took, at.Sub(began).Seconds())
		case began.IsZero():
			began = at
		default:
			gaps, began = append(gaps, at.Sub(began).Seconds()), at
		}
	}
	if len(gaps) < 3 || strings.Contains(log, "will be retried") {
		return fmt.Errorf("the run took too few checkpoints, or failed:\n%s", log)
	}
	// The first waits for the tables to be opened, and the last is the stop's.
	gaps = gaps[1 : len(gaps)-1]
	fmt.Printf("Checkpoints: %d, every %v s, each taking %v s. Target every %v: %s\n", len(took), gaps, took, interval,
		verdict(slices.Max(gaps) <= (interval+mostLate).Seconds()))
	return nil
}
