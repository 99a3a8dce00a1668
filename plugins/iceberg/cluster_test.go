package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/jackc/pgx/v5"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/catalog"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed"
)

func TestPlanNamesLocalPaths(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	wantEqual(t, "embedded", fmt.Sprint(l.start(nil).Plan().Paths), fmt.Sprintf("[%s/catalog.db %[1]s/warehouse]", l.dir))
	for want, changes := range map[string]object{
		"[]":      {"uri": "postgresql://db/lake", "warehouse": "s3://bucket/lake"},
		"[/lake]": {"uri": "postgresql://db/lake", "warehouse": "file:///lake/"},
	} {
		c, err := sdk.DecodeConfig[config]([]byte(toJSON(t, object{"table": "ice.db.t", "catalog": changes})))
		must(t, err)
		s, err := newSink(&sdk.Env{}, c)
		must(t, err)
		wantEqual(t, "paths", fmt.Sprint(s.Plan().Paths), want)
		must(t, s.Close())
	}
}

// team starts the writers of one attempt, each on a machine of its own.
func (l *lake) team(settings object, count int, attempt, n uint64) (writers []*feed) {
	for i := range count {
		writers = append(writers, lakeOf(l.t, l.Catalog).start(settings, epoch(attempt), task(i, count)).feed(events, n, values, "id"))
	}
	return writers
}

// updateAll sets v for some ids, and commits.
func updateAll(writers []*feed, v string, from, to int) {
	first := writers[0]
	for id := from; id < to; id++ {
		writers[ownerOf(first.t, values, []string{"id"}, row(id, v), len(writers))].send(update(row(id, v)))
	}
	var staged []sdk.Token
	c := first.checkpoint(first.n)
	for _, w := range writers {
		staged, w.n = append(staged, w.stage(w.n)...), w.n+1
	}
	must(first.t, first.Commit(first.t.Context(), c, staged))
}

// hide takes away the files whose names hold part, so that whoever opens one fails.
func (l *lake) hide(part string) (restore func()) {
	var hidden []string
	for _, path := range l.files(".parquet") {
		if strings.Contains(path, part) {
			must(l.t, os.Rename(path, path+".hidden"))
			hidden = append(hidden, path)
		}
	}
	return func() {
		for _, path := range hidden {
			must(l.t, os.Rename(path+".hidden", path))
		}
	}
}

func TestWritersOpenNoFileOfTheirOwnOrOfEachOther(t *testing.T) {
	t.Parallel()
	for _, deletes := range []string{"position", "equality"} {
		l, settings := newLake(t), cdc(object{"deleteFiles": deletes})
		want := func(first *feed, last int) {
			var rows []object
			for id := range 200 {
				rows = append(rows, row(id, fmt.Sprint(min(last, id/10+1))))
			}
			first.want(toJSON(t, rows))
		}
		updateAll(l.team(settings, 1, 1, 1), "0", 0, 200)
		writers := l.team(settings, 2, 2, 2)
		updateAll(writers, "1", 0, 200)
		// Each round deletes from the same files, until their delete files are merged.
		for round := 2; round < 14; round++ {
			restore := l.hide("")
			updateAll(writers, fmt.Sprint(round), round*10-10, 200)
			restore()
		}
		want(writers[0], 13)

		// A new process reads only the files of its own keys.
		restore := l.hide("-g64-128")
		again := l.team(settings, 2, 3, writers[0].n)
		for id := 130; id < 200; id++ {
			if ownerOf(t, values, []string{"id"}, row(id, ""), 2) == 0 {
				again[0].send(update(row(id, "13")))
			}
		}
		again[0].apply()
		restore()
		want(again[0], 13)
	}
}

// After a rescale, a delete file holds the rows of several writers. One that merged it away would bring back the others'.
func TestMergedDeletesHideNothingFromAnotherWriter(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	one := l.team(cdc(nil), 1, 1, 1)
	updateAll(one, "a", 0, 200)
	for id := range 20 {
		one[0].send(remove(id))
	}
	one[0].apply()
	first := l.team(cdc(nil), 2, 2, one[0].n)[0]
	for id := 20; id < 60; id++ {
		if ownerOf(t, values, []string{"id"}, row(id, "b"), 2) == 0 {
			first.apply(update(row(id, "b")))
		}
	}
	// A soft delete writes again every row that its writer takes for live.
	writers := l.team(cdc(object{"delete": "soft"}), 2, 3, first.n)
	for _, w := range writers {
		w.event(sdk.Truncate, 0)
	}
	updateAll(writers, "", 0, 0)
	wantEqual(t, "rows, and those marked", l.python(`
t = catalog.load_table("db.events")
print(*(len(t.scan(where).to_arrow()) for where in ("true", "is_deleted = true")))`), "180 180")
}

func TestWhatOneWriterAmongSeveralRefuses(t *testing.T) {
	t.Parallel()
	writers := newLake(t).team(cdc(nil), 2, 1, 1)
	owner := ownerOf(t, values, []string{"id"}, row(1, "a"), 2)
	writers[1-owner].send(insert(row(1, "a")))
	_, err := writers[1-owner].Stage(t.Context(), sdk.Checkpoint{Epoch: 1, N: 1})
	wantFatal(t, err, "does not own")
	writers[owner].event(sdk.ReloadBegin, 0)
	_, err = writers[owner].Stage(t.Context(), sdk.Checkpoint{Epoch: 1, N: 1})
	wantFatal(t, err, "numWorkers")
}

func TestRestoredHubSparesWhatTheTableHolds(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	a := l.start(nil)
	a.write(events, 1, ids, `[{"id":1}]`)
	a.commit(1)
	a.write(events, 2, ids, `[{"id":2}]`)
	a.commit(2)

	restored := func(generation, n uint64) *attempt {
		return l.start(nil, epoch(n), func(env *sdk.Env) { env.Task.Generation = generation })
	}
	behind := restored(7, 1)
	c := sdk.Checkpoint{Generation: 7, Epoch: 1, N: 2, Restored: sdk.Marker{N: 1}}
	behind.write(events, 2, ids, `[{"id":3}]`)
	if err := behind.Commit(t.Context(), c, behind.stage(2)); !errors.Is(err, sdk.ErrAhead) {
		t.Errorf("got %v, want ErrAhead", err)
	}

	// Neither generation's Abort touches the other's files.
	current := restored(8, 2)
	must(t, current.Abort(t.Context(), sdk.Checkpoint{Epoch: 1, N: 1}))
	current.write(events, 3, ids, `[{"id":4}]`)
	staged := current.stage(3)
	must(t, restored(0, 9).Abort(t.Context(), sdk.Checkpoint{Epoch: 1, N: 2}))
	must(t, current.Commit(t.Context(), sdk.Checkpoint{Generation: 8, Epoch: 2, N: 3, Restored: sdk.Marker{N: 2}}, staged))
	wantRows(t, l.read("db.events"), `[{"id":1},{"id":2},{"id":4}]`)
}

// A successor that finds the staged key files gone must see that this is because they were committed.
func TestCommitThatLosesToItsOwnRepeat(t *testing.T) {
	t.Parallel()
	m := newMockREST(t)
	old := m.front.start(cdc(nil)).feed(events, 1, values, "id")
	old.apply(insert(row(1, "a")), insert(row(2, "b")))
	old.send(remove(1))
	commit := old.hold()
	old.outsider().compact(nil)
	next := m.front.start(cdc(nil), epoch(2))
	stale, err := next.load(t.Context(), tableName{m.front.Name, "db", "events"})
	must(t, err)
	commit(old.attempt)
	next.catalogs[m.front.Name] = &staleOnce{next.catalogs[m.front.Name], stale}
	commit(next)
	old.want(`[{"id":2,"v":"b"}]`)
}

// staleOnce answers the first load as it would have a moment ago.
type staleOnce struct {
	catalog.Catalog
	stale *table.Table
}

func (s *staleOnce) LoadTable(ctx context.Context, id table.Identifier) (*table.Table, error) {
	if t := s.stale; t != nil {
		s.stale = nil
		return t, nil
	}
	return s.Catalog.LoadTable(ctx, id)
}

// freezer leads to a server, and holds back what a client sends after some messages, as if that had frozen.
type freezer struct {
	left         atomic.Int64
	frozen, wake chan struct{}
}

func (f *freezer) lead(t *testing.T, to string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", to); err == nil {
				go func() { _, _ = io.Copy(client, server); _ = client.Close() }()
				go func() { _, _ = io.Copy(io.MultiWriter(f, server), client); _ = server.Close() }()
			}
		}
	}()
	return listener.Addr().String()
}

func (f *freezer) Write(p []byte) (int, error) {
	left := f.left.Add(-1)
	if left == -1 {
		close(f.frozen)
	}
	if left < 0 {
		<-f.wake
	}
	return len(p), nil
}

func TestFrozenProcessHoldsNoLockInPostgres(t *testing.T) {
	t.Parallel()
	address := testbed.Postgres(t)
	admin, err := pgx.Connect(t.Context(), address)
	must(t, err)
	defer admin.Close(t.Context())
	for step, finished := int64(0), false; !finished; step++ {
		_, err := admin.Exec(t.Context(), "DROP TABLE IF EXISTS iceberg_tables, iceberg_namespace_properties")
		must(t, err)
		l := lakeOf(t, testbed.SQLCatalog("lake", address, t.TempDir()))
		f := &freezer{frozen: make(chan struct{}), wake: make(chan struct{})}
		f.left.Store(1 << 30)
		u, err := url.Parse(address)
		must(t, err)
		u.Host = f.lead(t, u.Host)
		old := l.with(object{"uri": u.String()}).start(nil)
		f.left.Store(step)
		ended := make(chan error, 1)
		go func() {
			_, err := old.Evolve(t.Context(), events, ids)
			if err == nil {
				_, err = old.Evolve(t.Context(), events, schemaOf(field("late", long)))
			}
			ended <- err
		}()
		select {
		case <-f.frozen:
		case err := <-ended:
			ended <- err
			finished = true
		}
		next := l.start(nil, epoch(2))
		next.write(events, 1, values, `[{"id":1,"v":"a"}]`)
		next.commit(1)
		close(f.wake)
		must(t, <-ended)
		rows, _ := next.scan(sdk.ScanRequest{Dataset: events, AllColumns: true})
		wantEqual(t, fmt.Sprint("rows after a freeze at message ", step), fmt.Sprint(rows), `[{"id":1,"late":null,"v":"a"}]`)
		must(t, errors.Join(old.close(), next.close()))
	}
}
