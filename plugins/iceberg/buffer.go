package iceberg

import (
	"context"
	"fmt"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/replica"
	"github.com/runnelhq/runnel/sdk"
)

// buffer is one table's part of the checkpoint in progress.
type buffer struct {
	table *tableWriter
	// keyed is nil for a table that is appended to.
	keyed *keyedWriter
	pending
}

// wantsAll reports whether the table should wait for all the buffer there is: its
// rows go to many partitions, or each flush reads stored rows from all over it.
func (b *buffer) wantsAll() bool {
	return b.table.scattered.Load() || b.keyed != nil && b.keyed.rules.KeepsDeleted()
}

// write releases the batches.
func (b *buffer) write(ctx context.Context, p pending) (err error) {
	defer p.release()
	if b.keyed != nil {
		err = b.keyed.apply(ctx, p)
	} else {
		err = b.table.append(ctx, p)
	}
	if err != nil {
		return fmt.Errorf("write to %s: %w", b.table.name, err)
	}
	return nil
}

// stage finishes the table's files.
func (b *buffer) stage(ctx context.Context, c sdk.Checkpoint) (change *replica.Change, err error) {
	if b.keyed == nil {
		return nil, b.table.finishAll()
	}
	if change, err = b.keyed.stage(ctx, c); err != nil {
		return nil, fmt.Errorf("write to %s: %w", b.table.name, err)
	}
	if change != nil && len(b.table.finished) == 0 {
		b.table.finished = []fileSet{b.table.shape.id}
	}
	return change, nil
}

// pending is the batches of one table that are not yet encoded.
type pending struct {
	batches []sdk.SinkBatch
	bytes   int64
	// evolved says that the table may have changed since it was loaded.
	evolved bool
}

func (p pending) release() {
	for _, b := range p.batches {
		if b.Record != nil {
			b.Record.Release()
		}
	}
}
