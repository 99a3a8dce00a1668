package capture

import (
	"fmt"
	"slices"
	"time"

	"github.com/runnelhq/runnel/plugins/cdc/internal/selection"
	"github.com/runnelhq/runnel/sdk"
)

// retryPolls is how many polls pass before a table that was refused, and has not changed, is proposed again.
const retryPolls = 12

// watchCatalog takes each reading of the catalog only once the stream has come as far. So a
// table that is gone has had its last changes, and a new shape comes after the changes of the old one.
func (r *reader) watchCatalog() error {
	for {
		r.mu.Lock()
		alters := r.alters
		r.mu.Unlock()
		found, err := r.db.Tables(r.ctx)
		if err == nil {
			err = r.awaitEnd(r.ctx)
		}
		if err == nil {
			err = r.locked(func() error { return r.reconcile(found, alters) })
		}
		if err != nil {
			return err
		}
		select {
		case <-r.recheck:
		case <-time.After(r.Limits.Poll):
		case <-r.ctx.Done():
			return nil
		}
	}
}

// reconcile passes over the tables that were altered after the catalog was read.
func (r *reader) reconcile(found []*Table, alters int) error {
	byName := map[sdk.Dataset]*Table{}
	for _, now := range found {
		byName[now.Dataset] = now
		r.tableOf(now.Dataset)
	}
	named := r.missing(found)
	for _, d := range named {
		r.tableOf(d)
	}
	for _, t := range slices.Clone(r.tables) {
		if t.altered > alters {
			continue
		}
		now := byName[t.Dataset]
		if t.due = false; now == nil || now.Problem != "" || !now.equal(t.Shape) || t.Parked != "" {
			if err := r.flushTable(t); err != nil {
				return err
			}
		}
		switch {
		case now == nil && slices.Contains(named, t.Dataset):
			r.park(t, missing(t.Dataset))
			t.Held = false
		case now == nil:
			r.remove(t)
		case now.Problem != "":
			r.park(t, r.problem(now))
		case !t.Held:
			if err := r.review(t, now); err != nil {
				return err
			}
		}
	}
	r.polled = true
	r.startLoads()
	return nil
}

func (r *reader) remove(t *table) {
	if t.Shape != nil {
		r.env.Log.Warn("a table was dropped or renamed; its target keeps its rows", "table", t.Dataset.String())
	}
	r.park(t, "removed")
	delete(r.byName, t.Dataset)
	r.tables = slices.DeleteFunc(r.tables, func(other *table) bool { return other == t })
	r.noteLeft(t.tableState)
}

func (r *reader) noteLeft(t tableState) {
	r.removed = append(r.removed, sdk.DatasetStatus{Dataset: t.Dataset, State: sdk.Removed})
	if t.Shape != nil {
		r.left = selection.Remember(r.left, t.Dataset)
	}
}

// review brings a table that can be captured into line with the catalog.
func (r *reader) review(t *table, now *Table) error {
	returns := t.Parked != ""
	if returns && now.equal(t.Shape) && time.Since(t.refusedAt) < retryPolls*r.Limits.Poll {
		return nil
	} else if returns {
		t.Parked, t.layout, t.failures = "", nil, 0
		if t.Unread != nil { // a replica loses the mark when it is loaded
			r.diverge(t, "the table was not read for a while, and its load began again")
		}
		if t.Loading {
			r.reload(t)
		}
	}
	if err := r.reshape(t, &now.Shape, now.Filled); err != nil || t.Parked != "" {
		return err
	}
	t.info, t.warning = now, now.Warning
	r.checkKey(t)
	if t.Unread != nil && !slices.Equal(t.Order, now.Order) {
		if err := r.flushTable(t); err != nil {
			return err
		}
		r.reload(t) // the ranges' bounds mean nothing any more
	}
	if returns && !t.Loading {
		return r.upset(t, "the table was not read for a while")
	}
	return nil
}

// checkKey warns of a table if two of its rows may share the target's key.
func (r *reader) checkKey(t *table) {
	keys, warned := t.needs.Keys, t.unenforced
	covered := func(index []string) bool {
		return len(index) > 0 && !slices.ContainsFunc(index, func(name string) bool { return !slices.Contains(keys, name) })
	}
	if t.unenforced = ""; len(keys) == 0 || !r.env.Keyed(t.Dataset) || covered(t.info.Key) || slices.ContainsFunc(t.info.Unique, covered) {
		return
	}
	t.unenforced = fmt.Sprintf("nothing keeps the target's key %q unique; if two rows ever share it, the target loses one or both. "+
		"Key the target on unique columns, let it append, or make a unique index", keys)
	if t.unenforced != warned {
		r.env.Log.Warn(t.unenforced, "table", t.Dataset.String())
	}
}
