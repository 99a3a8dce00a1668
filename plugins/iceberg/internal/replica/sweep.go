package replica

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/cells"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/keyindex"
	"github.com/runnelhq/runnel/sdk"
)

// sweepRows is how many deletes a sweep applies at once.
const sweepRows = 128 << 10

// truncate drops whole files, unless the rules keep something of a deleted row.
func (r *Replica) truncate(ctx context.Context, at int64) error {
	if r.rules.KeepsDeleted() {
		none := r.t.Store.NewMap()
		defer none.Drop()
		return r.sweep(ctx, none, at)
	}
	if err := r.finish(); err != nil {
		return err
	}
	for _, f := range r.files {
		if f.fresh {
			r.next.Dropped = append(r.next.Dropped, f.Path)
		} else {
			r.next.Truncate = true
		}
	}
	r.next.Dropped = append(r.next.Dropped, r.next.equalities...)
	r.next.equalities = nil
	clear(r.files)
	if r.next.Truncate {
		clear(r.deletes)
	}
	r.resetIndex()
	return nil
}

// sweep deletes every row whose key is not in spared, as if the source had.
func (r *Replica) sweep(ctx context.Context, spared *keyindex.Map, at int64) error {
	if err := r.finish(); err != nil {
		return err
	}
	var waiting []change
	var count int
	found := keyed{share: r.share}
	for _, f := range r.allFiles() {
		if f.killed.Count() == f.Rows {
			continue
		}
		err := r.t.Read(ctx, f.File, r.layout.indexed, func(first int64, rows arrow.RecordBatch) error {
			live := r.rules.Live(rows)
			err := found.encode(rows.Columns()[:len(r.layout.keys)], func(row int) bool { return f.alive(first+int64(row)) && live(row) })
			if err != nil {
				return err
			}
			var unseen []int32
			hits, err := spared.Values(&found.keys)
			for n, hit := range hits {
				if hit == 0 {
					unseen = append(unseen, found.rows[n])
				}
			}
			if len(unseen) > 0 {
				waiting = append(waiting, deletesOf(rows, unseen, at))
			}
			if len(found.keyless) > 0 {
				keyless := deletesOf(rows, found.keyless, at)
				for _, row := range found.keyless {
					keyless.keyless = append(keyless.keyless, placeOf(f.id, first+int64(row)))
				}
				waiting = append(waiting, keyless)
			}
			if count += len(unseen) + len(found.keyless); err == nil && count >= sweepRows {
				err = r.apply(ctx, waiting)
				waiting, count = nil, 0
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return r.apply(ctx, waiting)
}

func deletesOf(record arrow.RecordBatch, rows []int32, at int64) change {
	picks := make([]cells.Pick, len(rows))
	for i, row := range rows {
		picks[i].Row = row
	}
	arrays := make([]arrow.Array, record.NumCols())
	for i, column := range record.Columns() {
		arrays[i] = cells.Gather(column.DataType(), []arrow.Array{column}, picks)
	}
	return change{Batch: sdk.Batch{
		Record: array.NewRecordBatch(record.Schema(), arrays, int64(len(rows))),
		Kinds:  slices.Repeat([]sdk.RowKind{sdk.Delete}, len(rows)),
		Times:  slices.Repeat([]int64{at}, len(rows)),
	}}
}
