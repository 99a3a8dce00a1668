package conformance

import (
	"slices"

	"github.com/runnelhq/runnel/sdk"
)

func sinkKeepsOrder(t *trial) {
	f, a := startSinkFlow(t)
	for range 3 {
		batches := []*sinkBatch{f.rows(20), f.rows(20), f.rows(20)}
		for _, b := range batches {
			for i := 0; i < 40 && f.plan.Keyed != nil; i++ {
				b.changes = append(b.changes, f.replace(1+t.random.Int64N(8)))
			}
		}
		a.deliver(batches...)
	}
	if f.plan.Keyed != nil {
		return
	}
	// Ids rise as rows are written. Only a row's first arrival counts.
	last, seen := map[any]int64{}, map[int64]bool{}
	for _, row := range f.read() {
		id, _ := sinkID(row)
		if key := row["key"]; !seen[id] && id < last[key] {
			t.failf("row %d of key %v came after row %d", id, key, last[key])
		} else if !seen[id] {
			last[key], seen[id] = id, true
		}
	}
}

func sinkAppliesKinds(t *trial) {
	f, a := startSinkFlow(t)
	// live holds the ids that a source's table would have.
	live := []int64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}
	keyOnly := func(kind sdk.RowKind, id int64) sinkChange {
		c := f.change(kind, id)
		c.row = sinkRow{"id": c.row["id"]}
		return c
	}
	update := func(id int64) sinkChange {
		c := f.change(sdk.UpdateAfter, id)
		if t.random.IntN(2) == 0 {
			c.absent = "text"
		}
		return c
	}
	pairs := f.accepts(sdk.UpdateBefore) && f.accepts(sdk.UpdateAfter)
	var moves []func(at int) []sinkChange
	add := func(listed bool, move func(at int) []sinkChange) {
		if listed {
			moves = append(moves, move)
		}
	}
	for _, kind := range []sdk.RowKind{sdk.Insert, sdk.Snapshot} {
		add(kind == sdk.Insert || f.accepts(kind), func(int) []sinkChange {
			c := f.insert()
			c.kind, live = kind, append(live, c.id)
			return []sinkChange{c}
		})
	}
	add(f.accepts(sdk.UpdateAfter), func(at int) []sinkChange { return []sinkChange{update(live[at])} })
	add(pairs, func(at int) []sinkChange { return []sinkChange{keyOnly(sdk.UpdateBefore, live[at]), update(live[at])} })
	add(pairs, func(at int) []sinkChange { // the key changes
		old := live[at]
		live[at] = f.insert().id
		return []sinkChange{keyOnly(sdk.UpdateBefore, old), update(live[at])}
	})
	add(f.accepts(sdk.Delete), func(at int) []sinkChange { // the second finds no row
		id := live[at]
		live = slices.Delete(live, at, at+1)
		return []sinkChange{keyOnly(sdk.Delete, id), keyOnly(sdk.Delete, id)}
	})
	add(f.accepts(sdk.Delete), func(at int) []sinkChange { // the key comes back
		return []sinkChange{keyOnly(sdk.Delete, live[at]), f.change(sdk.Insert, live[at])}
	})
	for round := range 4 {
		if round == 2 {
			a.kill()
			a = f.start()
		}
		batches := []*sinkBatch{f.batch(), f.batch()}
		for _, b := range batches {
			for _, i := range t.random.Perm(2 * len(moves)) {
				b.changes = append(b.changes, moves[i/2](t.random.IntN(len(live)))...)
			}
		}
		a.deliver(batches...)
	}
}

func sinkTruncates(t *trial) {
	f, a := startSinkFlow(t)
	t.step("truncate between the rows of a checkpoint")
	a.deliver(f.rows(5), f.event(sdk.Truncate), f.rows(5))
	t.step("truncate alone")
	a.deliver(f.event(sdk.Truncate))
	a.deliver(f.batch(f.change(sdk.Insert, 1), f.insert()))
}

func sinkReloads(t *trial) {
	f, a := startSinkFlow(t)
	again := func(ids ...int64) *sinkBatch {
		b, kind := f.batch(), sdk.Insert
		if f.accepts(sdk.Snapshot) {
			kind = sdk.Snapshot
		}
		for _, id := range ids {
			b.changes = append(b.changes, f.change(kind, id))
		}
		return b
	}
	t.step("begin a reload, and then begin it anew")
	a.deliver(f.event(sdk.ReloadBegin), again(2, 3))
	a.deliver(f.event(sdk.ReloadBegin), again(3, 4), f.rows(2))
	a.kill()
	a = f.start()
	t.step("end the reload")
	a.deliver(again(5, 6), f.event(sdk.ReloadEnd))
	t.step("reload within one checkpoint")
	a.deliver(f.event(sdk.ReloadBegin), again(4, 7), f.event(sdk.ReloadEnd), f.rows(2))
}
