package engine

import (
	"context"

	"github.com/runnelhq/runnel/core/link"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// desk is the coordinator as a task sees it, on its own worker or from another.
type desk interface {
	propose(ctx context.Context, p link.Proposal) (link.Settled, error)
	report(ctx context.Context, r link.Report) (link.Standing, error)
	// show passes rows to the run's observers.
	show(ctx context.Context, rows host.Rows) error
	// refused takes a row that the sink was given.
	refused(ctx context.Context, r sdk.Reject) error
	// awaitRoom returns once the log of rejects is not full.
	awaitRoom(ctx context.Context) error
	// spoolFull asks for a checkpoint, once no commit is under way.
	spoolFull(ctx context.Context) error
	// ended says that the task's source has read all.
	ended(ctx context.Context) error
}

// ownDesk is one task's way into the ledger.
type ownDesk struct {
	*ledger
	task int
}

func (d ownDesk) report(ctx context.Context, r link.Report) (link.Standing, error) {
	return d.enter(ctx, d.task, r)
}

func (d ownDesk) show(_ context.Context, rows host.Rows) error {
	d.control.show(rows)
	return nil
}

func (d ownDesk) refused(_ context.Context, r sdk.Reject) error {
	d.mayReject.Store(true)
	d.statuses.rejected(r.Dataset, 1)
	return d.keepers[d.task].refused(r)
}

func (d ownDesk) awaitRoom(ctx context.Context) error {
	return d.keepers[d.task].awaitRoom(ctx, d.hurry)
}

func (d ownDesk) spoolFull(context.Context) error {
	d.committer.await()
	d.hurry()
	return nil
}

func (d ownDesk) ended(context.Context) error {
	d.readAll <- struct{}{}
	return nil
}
