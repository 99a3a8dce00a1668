package iceberg

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed"
)

// These tests replay what has gone wrong for users of other connectors.

var values = schemaOf(field("id", long), field("v", text))

func row(id int, v string) object { return object{"id": id, "v": v} }

// eachKindOfDelete runs a test for position and for equality deletes.
func eachKindOfDelete(t *testing.T, test func(t *testing.T, l *lake, settings object)) {
	t.Parallel()
	for _, kind := range []string{"position", "equality"} {
		t.Run(kind, func(t *testing.T) { test(t, newLake(t), cdc(object{"deleteFiles": kind})) })
	}
}

// wantEverywhere checks our own scan, and an engine that can read the table's deletes.
func (f *feed) wantEverywhere(l *lake, rows string) {
	f.t.Helper()
	f.want(rows)
	if f.base.keyed.rules.Equality {
		wantRows(f.t, testbed.ReadWithIcebird(f.t, f.outsider().table.MetadataLocation()), rows)
	} else {
		wantRows(f.t, l.read("db."+f.dataset.Name), rows)
	}
}

// wantCount asks iceberg-go, which applies any kind of delete in any partition.
func (f *feed) wantCount(rows int64) {
	f.t.Helper()
	read, err := f.outsider().table.Scan().ToArrowTable(f.t.Context())
	must(f.t, err)
	wantEqual(f.t, "rows that iceberg-go reads", read.NumRows(), rows)
}

func (f *feed) summary() iceberg.Properties {
	return f.outsider().table.CurrentSnapshot().Summary.Properties
}

func TestIceSameCommitDuplicates(t *testing.T) {
	eachKindOfDelete(t, func(t *testing.T, l *lake, settings object) {
		settings["tableProperties"] = object{"write.target-file-size-bytes": 1}
		for _, pending := range []int{1, 2} {
			f := l.start(settings).feed(sdk.Dataset{Name: fmt.Sprint("pending", pending)}, 1, values, "id")
			var commits []func(*attempt)
			f.send(insert(row(1, "a")))
			f.flush()
			f.send(update(row(1, "b")))
			if pending == 2 {
				commits = append(commits, f.hold())
			}
			f.propose(schemaOf(field("id", long), field("v", text), field("c", long)), "id")
			f.send(update(object{"id": 1, "v": "c", "c": 7}), insert(row(2, "x")))
			f.flush()
			f.send(remove(2))
			next := l.start(settings, epoch(2))
			for _, commit := range append(commits, f.hold()) {
				commit(next)
			}
			f.wantEverywhere(l, `[{"id":1,"v":"c","c":7}]`)
		}
	})
}

func TestIceEqualityUnreadable(t *testing.T) {
	eachKindOfDelete(t, func(t *testing.T, l *lake, settings object) {
		f := l.start(settings).feed(events, 1, values, "id")
		f.apply(insert(row(1, "a")), insert(row(2, "b")), insert(row(3, "c")), insert(row(5, "stays")))
		f.send(update(row(1, "y")), remove(2), update(row(3, "d")), update(row(3, "e")))
		f.flush()
		f.apply(update(row(1, "z")), insert(row(4, "f")))
		f.apply(remove(3), update(row(4, "g")))
		wantEqual(t, "has equality deletes", f.summary()["total-equality-deletes"] != "0", f.base.keyed.rules.Equality)
		f.wantEverywhere(l, `[{"id":1,"v":"z"},{"id":4,"v":"g"},{"id":5,"v":"stays"}]`)
	})
}

func TestIcePartitionMove(t *testing.T) {
	eachKindOfDelete(t, func(t *testing.T, l *lake, settings object) {
		for _, name := range []string{"same_spec", "changed_spec"} {
			d := sdk.Dataset{Name: name}
			f := l.start(with(settings, object{"partitionBy": []string{"v"}})).feed(d, 1, values, "id")
			f.apply(insert(row(1, "eu")), insert(row(2, "eu")), insert(row(3, "eu")))
			if name == "changed_spec" {
				must(t, f.outsider().try(func(tx *table.Transaction) error {
					return tx.UpdateSpec(true).RemoveField("v").AddField("id", iceberg.BucketTransform{NumBuckets: 4}, "bucket").Commit()
				}))
			}
			f.apply(update(row(1, "us")), remove(2))
			const want = `[{"id":1,"v":"us"},{"id":3,"v":"eu"}]`
			f.want(want)
			if !f.base.keyed.rules.Equality && name == "changed_spec" {
				wantRows(t, l.read("db."+name), want)
			}
			f.wantCount(2)
		}
	})
}

func TestIceCompactionRace(t *testing.T) {
	eachKindOfDelete(t, func(t *testing.T, l *lake, settings object) {
		const want = `[{"id":1,"v":"a"},{"id":3,"v":"new"},{"id":4,"v":"d"},{"id":9,"v":"outside"}]`
		for _, moment := range []string{"planned_before", "before_write", "before_stage", "before_commit", "while_stopped"} {
			f := l.start(settings).feed(sdk.Dataset{Name: moment}, 1, values, "id")
			f.apply(insert(row(1, "a")), insert(row(2, "b")), insert(row(3, "c")))
			meddle := func(now string) {
				if now == moment {
					f.outsider().compact(nil)
					f.outsider().append(row(9, "outside"), row(3, "outside"))
				}
			}
			compaction := f.outsider().planCompaction(nil)
			meddle("before_write")
			f.send(remove(2), insert(row(4, "d")), update(row(3, "new")))
			f.flush()
			meddle("before_stage")
			commit := f.hold()
			meddle("before_commit")
			if meddle("while_stopped"); moment == "while_stopped" {
				must(t, f.outsider().try(func(tx *table.Transaction) error {
					return tx.ExpireSnapshots(table.WithOlderThan(0), table.WithRetainLast(1))
				}))
				f.attempt = l.start(settings, epoch(2))
			}
			commit(f.attempt)
			if moment == "planned_before" {
				wantEqual(t, "the stale compaction is refused", compaction() != nil, true)
				f.outsider().append(row(9, "outside"))
			}
			f.want(want)
			f.apply(update(row(1, "a")), update(row(3, "new")), update(row(9, "outside")))
			f.want(want)
			f.wantCount(4)
		}
	})
}

func TestPgToast(t *testing.T) {
	t.Parallel()
	l, big := newLake(t), strings.Repeat("x", 10000)
	toasted := schemaOf(field("id", long), field("n", long), field("big", text))
	change := func(id, n int, big any) change { return update(object{"id": id, "n": n, "big": big}) }
	want := func(id, n int, big any) string { return toJSON(t, []object{change(id, n, big).row}) }

	f := l.start(cdc(nil)).feed(events, 1, toasted, "id")
	f.apply(change(1, 0, big), change(1, 1, absent))
	f.want(want(1, 1, big))
	f = l.start(cdc(nil), epoch(2)).feed(events, 2, toasted, "id")
	f.apply(change(1, 2, absent))
	f.want(want(1, 2, big))
	f.apply(before(object{"id": 1}), change(2, 2, absent))
	f.wantEverywhere(l, want(2, 2, big))
	f.apply(change(2, 2, nil), change(7, 1, absent))
	f.want(want(2, 2, nil))
	if r := f.refused; len(r) != 1 || r[0].Dataset != events || !strings.Contains(r[0].Error, "REPLICA IDENTITY FULL") || !strings.Contains(string(r[0].Payload), `"id":7`) {
		t.Errorf("refused %+v, want row 7 with the fix", r)
	}
}

func TestPgTruncate(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	start := func(attempt, n uint64) (*feed, *feed) {
		a := l.start(cdc(nil), epoch(attempt))
		return a.feed(sdk.Dataset{Name: "t"}, n, ids, "id"), a.feed(sdk.Dataset{Name: "u"}, n, ids, "id")
	}
	first, second := start(1, 1)
	first.send(insert(object{"id": 1}))
	second.apply(insert(object{"id": 1}))
	var commit func(*attempt)
	for attempt := range uint64(2) { // the first crashes before its checkpoint is decided
		first, second = start(2+attempt, 2)
		first.send(insert(object{"id": 2}))
		first.flush()
		first.event(sdk.Truncate, 0)
		second.event(sdk.Truncate, 0)
		first.send(insert(object{"id": 3}))
		commit = first.hold()
	}
	second.outsider().compact(nil)
	commit(first.attempt)
	commit(l.start(cdc(nil), epoch(4)))
	tables := testbed.ReadIcebergTables(t, l.Catalog, "db.t", "db.u")
	wantRows(t, tables[0], `[{"id":3}]`)
	wantRows(t, tables[1], `[]`)
	wantEqual(t, "files", len(tables[0].Files)+len(tables[1].Files), 1)
}
