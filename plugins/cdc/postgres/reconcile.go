package postgres

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/runnelhq/runnel/plugins/cdc/internal/selection"
	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/catalog"
	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/values"
	"github.com/runnelhq/runnel/sdk"
)

// retryPolls is how many polls pass before a table that was refused, and has not changed, is proposed again.
const retryPolls = 12

// reconcile brings the tables into line with the catalog. The log says nothing of DDL,
// so this runs on a timer, and whenever a change does not fit its table.
func (r *reader) reconcile(ctx context.Context) error {
	found, err := r.publishedTables(ctx, r.spared)
	if err != nil {
		return err
	}
	unknown := map[sdk.Dataset]*catalog.Table{}
	for _, now := range found {
		unknown[now.Dataset] = now
	}
	for _, t := range slices.Clone(r.tables) {
		if err := r.review(ctx, t, unknown[t.Dataset]); err != nil {
			return err
		}
		delete(unknown, t.Dataset)
	}
	for _, now := range found {
		if unknown[now.Dataset] != nil && !r.env.Peek && !r.readUnderOldName(now) {
			if err := r.admit(ctx, r.track(now.Dataset), now); err != nil {
				return err
			}
		}
	}
	clear(r.byOID)
	for _, t := range r.tables {
		if t.Parked == "" {
			r.byOID[t.Shape.OID] = t
		}
	}
	r.polled = time.Now()
	return nil
}

// track adds a table that is new to the flow, or has come back.
func (r *reader) track(d sdk.Dataset) *table {
	t := &table{tableState: tableState{Dataset: d}}
	if at := slices.Index(r.left, d); at >= 0 {
		t.Gap, r.left = true, slices.Delete(r.left, at, at+1)
	}
	r.tables = append(r.tables, t)
	return t
}

func (r *reader) readUnderOldName(now *catalog.Table) bool {
	return slices.ContainsFunc(r.tables, func(t *table) bool { return t.Parked == "" && t.Shape.OID == now.OID && t.Dataset != now.Dataset })
}

// review takes nil for a table that is no longer selected, or no longer there.
func (r *reader) review(ctx context.Context, t *table, now *catalog.Table) error {
	if t.Parked == "" && now != nil && now.Problem == "" && now.OID == t.Shape.OID && now.Member == t.Shape.Member {
		t.ending = nil
		return r.evolve(ctx, t, now)
	}
	if t.streams() && r.catalog.Selection.Has(t.Dataset) {
		if drained, err := r.drain(ctx, t); err != nil || !drained {
			return err
		}
	}
	if err := r.flushTable(ctx, t); err != nil {
		return err
	}
	if now == nil {
		r.remove(t)
		return nil
	} else if t.Parked == "" {
		r.park(t, fmt.Sprintf("table %s was replaced, or was out of the publication for a while", now.SQL()))
	}
	if r.env.Peek || r.readUnderOldName(now) {
		return nil
	}
	return r.admit(ctx, t, now)
}

// drain reports whether a table that cannot go on has had the changes from before that.
func (r *reader) drain(ctx context.Context, t *table) (drained bool, err error) {
	if t.ending != nil {
		return r.drained(t), nil
	}
	if t.ending, err = r.progress.mark(ctx, r.db); err == nil && t.layout == nil {
		err = r.propose(ctx, t, t.info.Columns)
	}
	return !t.streams(), err
}

func (r *reader) drained(t *table) bool {
	return t.ending != nil && (!t.streams() || t.following && r.at.LSN >= t.ending.lsn)
}

func (r *reader) remove(t *table) {
	if r.catalog.Selection.Has(t.Dataset) {
		r.env.Log.Warn("a table was dropped or renamed; its target keeps its rows", "table", t.Dataset.String())
	}
	if r.park(t, "removed"); t.Gap || t.Loading || t.Diverged != "" {
		r.left = selection.Remember(r.left, t.Dataset)
	}
	r.tables = slices.DeleteFunc(r.tables, func(other *table) bool { return other == t })
	r.removed = append(r.removed, sdk.DatasetStatus{Dataset: t.Dataset, State: sdk.Removed})
}

// admit starts on a table that is new or parked, if it can be captured.
func (r *reader) admit(ctx context.Context, t *table, now *catalog.Table) error {
	// To be parked here is to have had no rows since the last time.
	gap := t.Gap
	defer func() { t.Gap = gap && t.Parked != "" }()
	if now.Problem != "" {
		r.park(t, now.Problem)
		return nil
	} else if reflect.DeepEqual(t.refused, now) && time.Since(t.refusedAt) < retryPolls*r.limits.poll {
		return nil
	}
	returns := t.Parked != ""
	t.adopt(now)
	t.Parked, t.refused, t.failures = "", nil, 0
	if err := r.propose(ctx, t, now.Columns); err != nil || t.Parked != "" {
		return err
	}
	if err := r.checkLargeValues(ctx, t); err != nil || t.Parked != "" {
		return err
	}
	if t.Loading || r.config.Snapshot == "initial" {
		if r.reload(t); gap && !t.needs.Latest {
			t.Diverged = "the table was not read for a while, so the target lacks the changes of that time, and has its rows again from a new load. " +
				"To load them once more and clear this mark, run: " + r.resnapshot() + " " + t.Dataset.String()
		}
	} else if t.From = r.at; returns || gap {
		r.upset(t, "the table was not read for a while")
	}
	return nil
}

// evolve follows a table whose columns or key may have changed.
func (r *reader) evolve(ctx context.Context, t *table, now *catalog.Table) error {
	old := t.Shape
	same := slices.Equal(old.Columns, now.Columns) && slices.Equal(old.Key, now.Key) && old.Whole == now.Whole
	cause := damage(old, now)
	if same && cause == "" && t.layout != nil {
		t.adopt(now)
		r.checkKey(t)
		return nil
	}
	if err := r.flushTable(ctx, t); err != nil {
		return err
	}
	if t.Loading {
		r.stopLoad(t)
	}
	t.adopt(now)
	if err := r.propose(ctx, t, now.Columns); err != nil || t.Parked != "" {
		return err
	}
	switch {
	case t.Spans != nil && !slices.Equal(keyColumns(old), keyColumns(t.Shape)):
		r.reload(t) // the spans' bounds mean nothing any more
	case cause != "":
		r.upset(t, cause)
	}
	if t.needs.Reload && !r.env.Peek {
		r.upset(t, "the target is new, or the flow's operations have changed")
	}
	return nil
}

func keyColumns(s shape) (key []values.Column) {
	for _, at := range values.Places(s.Columns, s.Key) {
		key = append(key, s.Columns[at])
	}
	return key
}

// damage names a change of the table after which the rows sent so far are no longer right.
func damage(old shape, now *catalog.Table) string {
	for _, was := range old.Columns {
		at := slices.IndexFunc(now.Columns, func(c values.Column) bool { return c.Number == was.Number })
		switch {
		case at < 0:
			return fmt.Sprintf("column %q was dropped", was.Name)
		case now.Columns[at].Name != was.Name:
			return fmt.Sprintf("column %q was renamed to %q", was.Name, now.Columns[at].Name)
		case !now.Columns[at].Holds(was.Type):
			return fmt.Sprintf("the type of column %q was changed", was.Name)
		}
	}
	for _, c := range now.Columns {
		switch {
		case values.Index(old.Columns, c.Name) >= 0:
		case now.Traits[c.Name].Filled:
			return fmt.Sprintf("column %q was added with a default", c.Name)
		case moved(old.Stamps.Files, now.Stamps.Files):
			// A rewrite stores a default in the rows, and leaves no trace of it in the catalog.
			return fmt.Sprintf("column %q was added and the table rewritten, which may have filled it", c.Name)
		}
	}
	switch {
	case !slices.Equal(old.Key, now.Key):
		return fmt.Sprintf("the key was changed from %q to %q", old.Key, now.Key)
	// Widening one of its columns makes the constraint anew too.
	case moved(old.Stamps.Key, now.Stamps.Key) && slices.Equal(keyColumns(old), keyColumns(shape{Columns: now.Columns, Key: now.Key})):
		return "the key was dropped and made again"
	case moved(old.Stamps.Publication, now.Stamps.Publication):
		return "the publication was altered, and may have left out changes for a while"
	}
	return ""
}

func moved[T int64 | uint32](was, now T) bool { return was != 0 && was != now }
