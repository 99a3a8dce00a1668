package iceberg

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/replica"
	"github.com/runnelhq/runnel/sdk"
)

func TestPlanOfKeyedModes(t *testing.T) {
	t.Parallel()
	for want, settings := range map[string]object{
		"&{[id]   false false }":   {"upsertKeys": []string{"id"}},
		"&{[] __op  false true }":  cdc(object{"delete": "ignore"}),
		"&{[] op n<0 true false }": cdc(object{"opColumn": "op", "deleteWhen": "n<0", "scd": object{"type": 2}}),
		"<nil>":                    nil,
	} {
		keyed := newLake(t).start(settings).Plan().Keyed
		if keyed != nil {
			keyed.Form = "" // opaque
		}
		wantEqual(t, "plan", fmt.Sprint(keyed), want)
	}
}

func TestWhatAKeyedTableRefuses(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	refused := func(a *attempt, d sdk.Dataset, s *arrow.Schema, at, says string) {
		t.Helper()
		_, err := a.Evolve(t.Context(), d, sdk.MarkKeys(s, []string{"id"}))
		if wrong, ok := errors.AsType[*sdk.FieldError](err); !ok || path.Join(wrong.Path...) != at || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error at %s that says %q", err, at, says)
		}
	}
	a := l.start(cdc(nil))
	a.feed(events, 1, values, "id")
	refused(a, sdk.Dataset{Namespace: "other", Name: "events"}, values, "table", "other.events")
	refused(l.start(cdc(object{"delete": "soft", "deletedAt": "v"})), events, values, "write/deletedAt", "of its own")
	refused(l.start(cdc(object{"delete": "soft", "deletedFlag": "v"})), events, ids, "write/deletedFlag", "of type boolean")
	refused(l.start(with(cdc(object{"scd": object{}}), object{"schemaEvolution": "none"})), events, ids, "write/scd/validFrom", "schemaEvolution add")
	refused(l.start(cdc(object{"deleteFiles": "equality"})), sdk.Dataset{Name: "floats"}, schemaOf(field("id", arrow.PrimitiveTypes.Float64)), "write/deleteFiles", "use position")
	old := sdk.Dataset{Name: "old"}
	l.start(object{"tableProperties": object{"format-version": 1}}).evolve(old, ids)
	refused(l.start(cdc(nil)), old, ids, "write/mode", "format v1")
}

func TestNothingIsWrittenWithoutAChange(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	f := l.start(cdc(nil)).feed(events, 1, values, "id")
	f.event(sdk.Truncate, 0)
	f.event(sdk.ReloadBegin, 0)
	f.send(remove(1), insert(row(2, "a")), remove(2))
	wantEqual(t, "token", len(f.stage(1)[0]), 0)
	f.n++
	f.apply(insert(row(1, "a")), update(row(1, "b")), update(row(1, "c")))
	f.event(sdk.ReloadEnd, 0)
	f.send(remove(2))
	wantEqual(t, "token", len(f.stage(3)[0]), 0)
	wantEqual(t, "files", len(l.files(".parquet")), 1)
	wantEqual(t, "rows written", f.summary()["total-records"], "1")
}

func TestReloadSpansCrashesAndCompactions(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	f := l.start(cdc(nil)).feed(events, 1, values, "id")
	f.apply(insert(row(1, "a")), insert(row(2, "b")), insert(row(3, "c")))
	f.event(sdk.ReloadBegin, 0)
	f.apply()
	for id := range 2 {
		f = l.start(cdc(nil), epoch(uint64(2+id))).feed(events, f.n, values, "id")
		f.apply(insert(row(1+id, "again")))
		f.outsider().compact(nil)
	}
	f.want(`[{"id":1,"v":"again"},{"id":2,"v":"again"},{"id":3,"v":"c"}]`)
	before := len(l.files(".parquet"))
	f.event(sdk.ReloadEnd, 0)
	f.apply()
	f.want(`[{"id":1,"v":"again"},{"id":2,"v":"again"}]`)
	wantEqual(t, "the property", f.outsider().table.Properties()[replica.ReloadProperty], "")
	wantEqual(t, "files, with one of deletes and without two of keys", len(l.files(".parquet")), before+1-2)
}

func TestAChangedKeyIsAdopted(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]object{"hard": nil, "soft": {"delete": "soft"}, "history": {"scd": object{}}} {
		f := newLake(t).start(cdc(write)).feed(events, 1, values, "id")
		wantEqual(t, name+": identifier fields", len(f.outsider().table.Schema().IdentifierFieldIDs) == 1, name != "history")
		f.apply(insert(row(1, "a")), insert(row(2, "b")))
		f.send(update(row(2, "c")))
		f.propose(schemaOf(field("code", text), field("v", text)), "v", "code")
		f.event(sdk.ReloadBegin, 0)
		f.apply(insert(object{"code": "x", "v": "a"}))
		f.event(sdk.ReloadEnd, 0)
		f.apply(update(object{"code": "x", "v": "a"}))

		live, _ := f.scan(sdk.ScanRequest{Dataset: events, Columns: []string{"id", "code"}, Live: true})
		wantEqual(t, name+": live rows", fmt.Sprint(live), `[{"code":"x","id":null}]`)
		_, all := f.scan(sdk.ScanRequest{Dataset: events})
		wantEqual(t, name+": all rows", all, map[string]int64{"hard": 1, "soft": 3, "history": 5}[name])
		target, err := f.Target(t.Context(), events)
		must(t, err)
		wantEqual(t, name+": key", fmt.Sprint(sdk.Keys(target.Schema)), "[v code]")
	}
}

func TestAnotherEnginesRowsAreAdopted(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.python(`
catalog.create_namespace("db")
rows = pa.table({"id": [1, 1, 1, 2, 2, 3, None], "v": pa.array(list("abcdefg"), pa.large_string())})
catalog.create_table("db.events", rows.schema).append(rows)`)
	f := l.start(cdc(object{"delete": "soft"})).feed(events, 1, values, "id")
	f.apply(update(row(1, "z")), remove(3))
	f.want(`[{"v":"z","is_deleted":false},{"v":"d","is_deleted":null},{"v":"e","is_deleted":null},{"v":"f","is_deleted":true},{"v":"g","is_deleted":null}]`, "v", "is_deleted")
}

func TestARollbackIsFollowed(t *testing.T) {
	t.Parallel()
	f := newLake(t).start(cdc(nil)).feed(events, 1, values, "id")
	f.apply(insert(row(1, "a")), insert(row(2, "b")))
	first := f.outsider().table.CurrentSnapshot().SnapshotID
	f.apply(update(row(1, "lost")))
	must(t, f.outsider().try(func(tx *table.Transaction) error { return tx.RollbackToSnapshot(first) }))
	f.apply(update(row(1, "c")))
	f.want(`[{"id":1,"v":"c"},{"id":2,"v":"b"}]`)
}

func TestWritesOverlapCommitsAndCompactions(t *testing.T) {
	t.Parallel()
	const checkpoints, keys = 15, 200
	settings := with(cdc(nil), object{"tableProperties": object{table.MetadataDeleteAfterCommitEnabledKey: false}})
	f := newLake(t).start(settings, budget(64<<10)).feed(events, 1, values, "id")
	want := map[int]object{}
	var background errgroup.Group
	for n := range checkpoints {
		for batch := range 4 {
			var changes []change
			for i := range 20 {
				id := (n*31 + batch*17 + i*7) % keys
				want[id] = row(id, fmt.Sprint(n, batch))
				changes = append(changes, update(want[id]))
			}
			f.send(changes...)
		}
		must(t, background.Wait())
		compaction := f.outsider().planCompaction(nil)
		staged, c := f.stage(f.n), f.checkpoint(f.n)
		f.n++
		background.Go(func() error { return f.Commit(t.Context(), c, staged) })
		background.Go(func() error {
			_ = compaction() // it may lose the race
			return nil
		})
	}
	must(t, background.Wait())
	f.want(toJSON(t, slices.Collect(maps.Values(want))))
}

// Each type is a key, a partition value that comes back from a manifest, and a kept cell.
func TestEveryTypeSurvivesASoftDelete(t *testing.T) {
	t.Parallel()
	types := arrow.FixedWidthTypes
	keys := []arrow.Field{
		field("flag", types.Boolean), field("small", arrow.PrimitiveTypes.Int32), field("day", types.Date32), field("clock", types.Time64us),
		field("at", types.Timestamp_us), field("price", &arrow.Decimal128Type{Precision: 12, Scale: 2}), field("raw", arrow.BinaryTypes.Binary),
		field("uuid", extensions.NewUUIDType()), field("a.b c", text),
	}
	schema := schemaOf(append(keys, field("id", long), field("ratio", arrow.PrimitiveTypes.Float32), field("wide", &arrow.Decimal128Type{Precision: 30, Scale: 2}),
		field("fixed", &arrow.FixedSizeBinaryType{ByteWidth: 2}), field("local", &arrow.TimestampType{Unit: arrow.Microsecond}),
		field("nested", arrow.ListOf(arrow.StructOf(field("", text), field("map", arrow.MapOf(text, long))))))...)
	key := object{"flag": true, "small": 3, "day": "2024-02-29", "clock": "10:00:00.5", "at": "2024-02-29T10:00:00Z", "price": "1.50", "raw": "AAE=",
		"uuid": "0190c0de-0000-7000-8000-000000000001", "a.b c": ""}
	rest := object{"ratio": 0.5, "wide": "-12345678901234567890.12", "fixed": "AAE=", "local": "2024-02-29T10:00:00",
		"nested": []any{nil, object{"": "x", "map": []object{{"key": "k", "value": 1}}}}}
	var names []string
	for _, f := range schema.Fields() {
		names = append(names, f.Name)
	}
	l := newLake(t)
	settings := with(cdc(object{"delete": "soft"}), object{"partitionBy": []string{"flag", "small", "day", "clock", "at", "price", "raw", "bucket(2, uuid)", "`a.b c`", "hour(at)"}})
	f := l.start(settings).feed(events, 1, schema, names[:len(keys)+1]...)
	var inserts []change
	for id := range 20 {
		inserts = append(inserts, insert(with(with(key, rest), object{"id": id})))
	}
	f.apply(inserts...)
	written, _ := f.scan(sdk.ScanRequest{Dataset: events, Columns: names})

	f = l.start(settings, epoch(2)).feed(events, 2, schema, names[:len(keys)+1]...)
	for id := range 15 {
		f.apply(change{kind: sdk.Delete, row: with(key, object{"id": id})})
	}
	f.want("["+strings.Join(written, ",")+"]", names...)
	wantEqual(t, "PyIceberg's rows", l.python(`
t = catalog.load_table("db.events")
print(len(t.scan(selected_fields=("id",)).to_arrow()), len(t.scan("is_deleted = true and small = 3 and day = '2024-02-29'", ("id",)).to_arrow()))`), "20 15")
}

func TestAMovedDataDirectoryNeedsAPerson(t *testing.T) {
	t.Parallel()
	old := lakeIn(t, filepath.Join(t.TempDir(), "data"))
	a := old.start(nil)
	a.evolve(events, ids)
	must(t, a.Close())
	must(t, os.Rename(old.dir, old.dir+"-moved"))
	moved := lakeIn(t, old.dir+"-moved").start(nil)
	_, err := moved.Target(t.Context(), events)
	wantFatal(t, err, old.dir, "move it back", "symbolic link")
	must(t, os.Symlink(old.dir+"-moved", old.dir))
	moved.write(events, 1, ids, threeRows)
	moved.commit(1)
}

func FuzzToken(f *testing.F) {
	change := &replica.Change{Identity: replica.Identity{KeyIDs: []int{1}}, Dropped: []string{"a"}}
	f.Add(sdk.EncodeState(tokenVersion, token{[]fileSet{{Table: tableName{"a", "b", "c"}}}, map[string]*replica.Change{"a.b.c": change}}))
	f.Add([]byte("\x01{\"files\":[{}]}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		tables, err := groupByTable([]sdk.Token{data})
		if err != nil {
			wantFatal(t, err)
		}
		for name, parts := range tables {
			wantEqual(t, "table", parts[0].sets[0].Table.String(), name)
			_ = parts[0].sets[0].Table.id()
		}
	})
}
