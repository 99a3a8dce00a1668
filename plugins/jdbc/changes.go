package jdbc

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/runnelhq/runnel/plugins/jdbc/internal/sqldb"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/key"
)

// A change is a row of a batch, with the UpdateBefore that belongs to it.
type change struct {
	row int
	// old is the row that has the key before the change. It is row unless the key changes.
	old int
	// key and oldKey number the batch's different keys.
	key, oldKey int
	deletes     bool
	// absent names the columns that keep their values.
	absent []string
}

// changesOf also returns the number of different keys.
func changesOf(b sdk.SinkBatch, keys []string) ([]change, int, error) {
	encoder, err := key.New(b.Record, keys)
	if err != nil {
		return nil, 0, sdk.Fatalf("%w", err)
	}
	count := int(b.Record.NumRows())
	changes, numbers := make([]change, 0, count), make(map[string]int, count)
	var encoded []byte
	var before *change
	for row := range count {
		encoded = encoder.Append(encoded[:0], row)
		n, known := numbers[string(encoded)]
		if !known {
			n = len(numbers)
			numbers[string(encoded)] = n
		}
		c, kind := change{row: row, old: row, key: n, oldKey: n}, sdk.Insert
		if len(b.Kinds) > 0 {
			kind = b.Kinds[row]
		}
		if kind == sdk.UpdateBefore {
			before = &change{row: row, key: n}
			continue
		} else if before != nil && before.key != n {
			c.old, c.oldKey = before.row, before.key
		}
		c.deletes, before = kind == sdk.Delete, nil
		for name, marks := range b.Absent {
			if !c.deletes && row < 8*len(marks) && bitutil.BitIsSet(marks, row) {
				c.absent = append(c.absent, name)
			}
		}
		changes = append(changes, c)
	}
	return changes, len(numbers), nil
}

// apply writes a keyed batch.
//
// It first tries what the changes come to, in a few large statements. That may break a
// constraint which the changes kept one by one, as when two rows swap a unique value.
// Then sift comes ever closer to the source's own order.
func (t *target) apply(ctx context.Context, b sdk.SinkBatch, rows sqldb.Rows) error {
	changes, keys, err := changesOf(b, t.keys)
	if len(changes) == 0 {
		return err
	}
	last := make([]int, keys)
	return sift(ctx, t, changes, func(changes []change) error {
		for len(changes) > 0 {
			var n net
			n, changes = netOf(changes, last)
			if err := t.writeNet(ctx, rows, n); err != nil {
				return err
			}
		}
		return nil
	}, func(c change, cause error) error { return t.refuse(b, t.table.Name.String(), cause, c.row) })
}

// A net is what some changes come to, if its parts are written in this order.
type net struct {
	// partial changes need the row that is there, which no earlier change of the net touches.
	partial []change
	// deleted and written are the last rows of their keys.
	deleted, written []int
}

// netOf takes as many changes as can make one net. last, by key, is all zero before and after.
func netOf(changes []change, last []int) (n net, rest []change) {
	for i, c := range changes {
		if len(c.absent) == 0 {
			last[c.oldKey], last[c.key] = i+1, i+1
		} else if last[c.oldKey] == 0 && last[c.key] == 0 {
			n.partial = append(n.partial, c)
		} else {
			changes, rest = changes[:i], changes[i:]
			break
		}
	}
	for i, c := range changes {
		if c.oldKey != c.key && last[c.oldKey] == i+1 {
			n.deleted, last[c.oldKey] = append(n.deleted, c.old), 0
		}
		if last[c.key] != i+1 {
			continue
		} else if last[c.key] = 0; c.deletes {
			n.deleted = append(n.deleted, c.row)
		} else {
			n.written = append(n.written, c.row)
		}
	}
	return n, rest
}

func (t *target) writeNet(ctx context.Context, rows sqldb.Rows, n net) error {
	for _, c := range n.partial {
		t.env.Progress()
		if err := t.tx.Update(ctx, rows.Without(c.absent), c.old, c.row); err != nil {
			return err
		} else if err := t.see(ctx, rows, c.row); err != nil {
			return err
		}
	}
	if err := t.tx.Delete(ctx, rows, n.deleted); err != nil {
		return err
	} else if err := t.tx.Upsert(ctx, rows, n.written); err != nil {
		return err
	}
	return t.see(ctx, rows, n.written...)
}
