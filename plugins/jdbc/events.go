package jdbc

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/runnelhq/runnel/plugins/jdbc/internal/sqldb"
	"github.com/runnelhq/runnel/sdk"
)

// happen carries out a batch's event.
//
// A reload outlasts transactions and processes, so the keys that it has brought are kept in
// the database, in a table of their own. An empty target needs none: all its rows will be new.
func (t *target) happen(ctx context.Context, b sdk.SinkBatch) error {
	var began sdk.Marker
	switch b.Event {
	case sdk.Truncate:
		return t.tx.Clear(ctx, t.table)
	case sdk.ReloadBegin:
		if empty, err := t.tx.IsEmpty(ctx, t.table); err != nil {
			return err
		} else if !empty {
			began = sdk.Marker{Generation: t.env.Task.Generation, N: b.Checkpoint}
		}
	case sdk.ReloadEnd:
		if t.seen == nil {
			return nil
		} else if err := t.seen.DeleteOthers(ctx, t.tx); err != nil {
			return err
		}
	}
	if t.seen != nil {
		t.spent[t.began] = t.seen
	}
	delete(t.spent, began)
	if err := t.track(began); err != nil {
		return err
	} else if t.seen != nil {
		if err := t.seen.Start(ctx, t.tx); err != nil {
			return err
		}
	}
	return t.offsets.Set(ctx, t.tx, t.idOf(t.table.Name), began)
}

// track follows the reload that began at a checkpoint, or none. Each has a table of another
// name, so that a process which wakes late drops only what is no longer needed.
func (t *target) track(began sdk.Marker) (err error) {
	if t.began, t.seen = began, nil; began != (sdk.Marker{}) {
		name := fmt.Sprintf("runnel_reload_%.8x", sha256.Sum256(fmt.Append(nil, t.idOf(t.table.Name), began)))
		t.seen, err = t.table.KeySet(sqldb.Name{Schema: t.offsetsName.Schema, Table: name}, t.keys)
	}
	return err
}

// see notes rows that a reload must spare.
func (t *target) see(ctx context.Context, rows sqldb.Rows, picked ...int) error {
	if t.seen == nil {
		return nil
	}
	return t.seen.Add(ctx, t.tx, rows, picked)
}

func (t *target) dropSpent(ctx context.Context) {
	for _, set := range t.spent {
		if err := t.db.Drop(ctx, set); err != nil {
			t.env.Log.Warn("a reload's table is left behind, and may be dropped", "error", err)
		}
	}
}

// slowly runs a step that takes as long as its table is large, so that the hub waits for it.
// A server that has gone ends the step, since connections send keep-alives.
func (s *sink) slowly(step func() error) error {
	ticks, done := time.NewTicker(time.Second), make(chan struct{})
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for {
			select {
			case <-ticks.C:
				s.env.Progress()
			case <-done:
				return
			}
		}
	})
	defer ticking.Wait()
	defer close(done)
	return step()
}
