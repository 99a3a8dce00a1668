package iceberg

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed"
)

const threeRows = `[{"id":1},{"id":2},{"id":3}]`

func TestCommitWithUnknownOutcomeLandsOnce(t *testing.T) {
	t.Parallel()
	m := newMockREST(t)
	lands := func(apply func() error) {
		if err := apply(); err != nil {
			t.Errorf("the commit did not land: %v", err)
		}
	}
	faults := map[string]func(http.ResponseWriter, func() error){
		"timeout":  func(w http.ResponseWriter, apply func() error) { lands(apply); refuse(w, http.StatusGatewayTimeout) },
		"dropped":  func(_ http.ResponseWriter, apply func() error) { lands(apply); panic(http.ErrAbortHandler) },
		"conflict": func(w http.ResponseWriter, apply func() error) { lands(apply); refuse(w, http.StatusConflict) },
		"after_reload": func(w http.ResponseWriter, apply func() error) {
			m.nextLoad(func() { lands(apply) })
			refuse(w, http.StatusGatewayTimeout)
		},
		"before_retry": func(w http.ResponseWriter, first func() error) {
			m.nextCommit(func(w http.ResponseWriter, second func() error) { lands(first); replyTable(w, nil, second()) })
			refuse(w, http.StatusGatewayTimeout)
		},
		"never": func(w http.ResponseWriter, _ func() error) { refuse(w, http.StatusGatewayTimeout) },
	}
	var names []string
	for name, fault := range faults {
		a := m.front.start(nil)
		a.write(sdk.Dataset{Name: name}, 1, ids, threeRows)
		m.nextCommit(fault)
		a.commit(1)
		names = append(names, "db."+name)
	}
	for i, table := range testbed.ReadIcebergTables(t, m.backing.Catalog, names...) {
		wantRows(t, table, threeRows)
		wantEqual(t, names[i]+": files and snapshots", [2]int{len(table.Files), len(table.Snapshots)}, [2]int{1, 1})
	}
}

func TestStaleCommitterChangesNothing(t *testing.T) {
	t.Parallel()
	m := newMockREST(t)
	old := m.front.start(nil)
	old.write(events, 1, ids, threeRows)
	staged := old.stage(1)

	// The old commit is held on its way while a successor repeats it and goes on.
	held, wake, result := make(chan struct{}), make(chan struct{}), make(chan error)
	m.nextCommit(func(w http.ResponseWriter, apply func() error) {
		close(held)
		<-wake
		replyTable(w, nil, apply())
	})
	go func() { result <- old.Commit(t.Context(), old.checkpoint(1), staged) }()
	<-held
	next := m.front.start(nil, epoch(2))
	must(t, next.Commit(t.Context(), old.checkpoint(1), staged))
	next.write(events, 2, ids, `[{"id":4}]`)
	next.commit(2)
	close(wake)

	wantFatal(t, <-result, "holds checkpoint 2")
	wantRows(t, m.backing.read("db.events"), `[{"id":1},{"id":2},{"id":3},{"id":4}]`)
}

func TestMarkerOutlivesItsSnapshot(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	first := l.start(nil)
	first.write(events, 7, ids, threeRows)
	staged := first.stage(7)
	must(t, first.Commit(t.Context(), first.checkpoint(7), staged))
	l.python(`
t = catalog.load_table("db.events")
t.overwrite(t.scan().to_arrow())
t.maintenance.expire_snapshots().by_ids([s.snapshot_id for s in t.snapshots() if s != t.current_snapshot()]).commit()
assert len(catalog.load_table("db.events").snapshots()) == 1
`)
	restarted := l.start(nil, epoch(2))
	must(t, restarted.Commit(t.Context(), first.checkpoint(7), staged))
	target, err := restarted.Target(t.Context(), events)
	must(t, err)
	wantEqual(t, "marker", target.Marker, sdk.Marker{N: 7})

	// A flow that is made again counts from 1, and is not taken for done.
	again := l.start(nil, func(env *sdk.Env) { env.Task.Incarnation = "second" })
	again.write(events, 1, ids, `[{"id":4}]`)
	again.commit(1)

	// An old copy of the first flow's state is refused rather than skipped.
	restarted.write(events, 3, ids, `[{"id":5}]`)
	wantFatal(t, restarted.Commit(t.Context(), restarted.checkpoint(3), restarted.stage(3)), "but the hub is at")

	table := l.read("db.events")
	wantRows(t, table, `[{"id":1},{"id":2},{"id":3},{"id":4}]`)
	wantEqual(t, "total", table.Snapshots[1].Summary["total-records"], "4")
}

func TestOneSnapshotATableForAllWriters(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	own := func(env *sdk.Env) {
		env.DatasetSettings = map[string][]byte{"Other": []byte(`{"table":"ice.db.events"}`)}
	}
	a, b := l.start(nil, own), lakeOf(t, l.Catalog).start(nil, own)
	a.evolve(sdk.Dataset{Name: "quiet"}, ids)
	a.write(events, 1, ids, `[{"id":1}]`)
	a.write(sdk.Dataset{Name: "Other"}, 1, schemaOf(field("name", text)), `[{"name":"x"}]`)
	b.write(events, 1, ids, `[{"id":2}]`)
	b.write(sdk.Dataset{Name: "Second-One"}, 1, ids, `[{"id":3}]`)
	must(t, a.Commit(t.Context(), a.checkpoint(1), append(a.stage(1), b.stage(1)...)))
	wantEqual(t, "an idle token", len(a.stage(2)[0]), 0)

	tables := testbed.ReadIcebergTables(t, l.Catalog, "db.events", "db.second_one", "db.quiet")
	wantRows(t, tables[0], `[{"id":1,"name":null},{"id":2,"name":null},{"id":null,"name":"x"}]`)
	wantRows(t, tables[1], `[{"id":3}]`)
	wantEqual(t, "snapshots", [3]int{len(tables[0].Snapshots), len(tables[1].Snapshots), len(tables[2].Snapshots)}, [3]int{1, 1, 0})
}

// race has several flows create, widen and append to one table at once.
func race(t *testing.T, l *lake) {
	const flows, checkpoints = 4, 8
	var group errgroup.Group
	for flow := range flows {
		a := lakeOf(t, l.Catalog).start(nil, func(env *sdk.Env) { env.Task.Incarnation = fmt.Sprint("flow", flow) })
		group.Go(func() error {
			for n := range checkpoints {
				record, c := numbered(flow*checkpoints+n, 1), a.checkpoint(uint64(n+1))
				own := field(fmt.Sprint("column", flow, n/4), long)
				target, err := a.Evolve(t.Context(), events, schemaOf(append(record.Schema().Fields(), own)...))
				if err != nil {
					return err
				}
				if err := a.Write(t.Context(), sdk.SinkBatch{Batch: sdk.Batch{Dataset: events, Record: record}, Checkpoint: c.N, Target: target.Schema}); err != nil {
					return err
				}
				staged, err := a.Stage(t.Context(), c)
				if err != nil {
					return err
				}
				if err := a.Commit(t.Context(), c, []sdk.Token{staged}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(t, group.Wait())
	wantEqual(t, "rows and columns", l.python(countIDs+`print(len(catalog.load_table("db.events").schema()))`), fmt.Sprintf("%d\n%d", flows*checkpoints, 2+2*flows))
}

func TestFlowsRaceOnSQLite(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	race(t, l)
	wantEqual(t, "metadata files kept", len(l.files(".metadata.json")), 21)
}

func TestAbortRemovesOnlyWhatWasNeverDecided(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	crashed := l.start(nil)
	crashed.write(events, 1, ids, threeRows)
	crashed.commit(1)
	crashed.write(events, 2, ids, `[{"id":4}]`)
	crashed.stage(2)
	wantEqual(t, "files before", len(l.files(".parquet")), 2)

	// Even a hub that has forgotten checkpoint 1 must not lose its file.
	next := l.start(nil, epoch(2))
	next.write(events, 2, ids, `[{"id":4}]`)
	staged := next.stage(2)
	must(t, next.Abort(t.Context(), sdk.Checkpoint{}))
	must(t, next.Commit(t.Context(), next.checkpoint(2), staged))
	wantEqual(t, "files after", len(l.files(".parquet")), 2)
	wantRows(t, l.read("db.events"), `[{"id":1},{"id":2},{"id":3},{"id":4}]`)
}

func TestCommitRefusesWhatWouldBreakTheTable(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	a := l.start(nil)
	a.write(events, 1, ids, threeRows)
	staged := a.stage(1)
	next := l.start(nil, epoch(2))

	must(t, os.Remove(l.files(".parquet")[0]))
	wantFatal(t, next.Commit(t.Context(), a.checkpoint(1), staged), "removed before it was committed")

	l.python(`catalog.drop_table("db.events")`)
	wantFatal(t, next.Commit(t.Context(), a.checkpoint(1), staged), "dropped")
	next.evolve(events, ids)
	wantFatal(t, next.Commit(t.Context(), a.checkpoint(1), staged), "replaced")

	staged[0][0] = tokenVersion + 1
	wantFatal(t, next.Commit(t.Context(), a.checkpoint(1), staged), "upgrade the plugin")
}
