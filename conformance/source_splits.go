package conformance

import (
	"context"
	"time"

	"github.com/runnelhq/runnel/sdk"
)

// ack tells the source of the last checkpoint.
func (a *sourceAttempt) ack() {
	if a.unacked = false; a.t.can("ack") {
		splits := a.saved.all()
		a.beside("Ack", func(ctx context.Context) error { return a.p.Ack(ctx, splits) })
	}
}

// enumerate asks for splits. Only a first call has restored.
func (a *sourceAttempt) enumerate(restored *sdk.Restored) {
	req := sdk.SplitsRequest{Restored: restored}
	for _, split := range a.saved.list(true) {
		// While checkpoints are stopped, the last one may have a split that was told of already.
		if at := a.now.index(split.ID); at >= 0 && a.now.splits[at].finished && string(a.now.splits[at].Position) == string(split.Position) {
			req.Finished = append(req.Finished, split)
		}
	}
	var result sdk.SplitsResult
	a.beside("Splits", func(ctx context.Context) (err error) {
		result, err = a.p.Splits(ctx, req)
		return err
	})
	if a.dead {
		return
	} else if err := a.now.enumerated(req, result); err != nil {
		a.t.failf("Splits: %v", err)
	}
	for _, split := range req.Finished {
		delete(a.assigned, split.ID)
	}
	if a.poll = (time.Time{}); a.unbounded && result.Again > 0 {
		a.poll = time.Now().Add(result.Again)
	}
	a.changed = a.changed || restored != nil || len(req.Finished)+len(result.Add)+len(result.SetState)+len(result.DeleteState) > 0
	a.checkpoint()
	a.assign()
}

func (a *sourceAttempt) checkpoint() {
	if !a.changed || a.holding || a.ahead {
		return
	}
	a.now.decided, a.changed, a.unacked = true, false, true
	a.saved = a.now.clone()
	a.cuts = append(a.cuts, a.saved)
	a.assign()
}

// assign starts no split on the strength of a predecessor's end that a crash could take back.
func (a *sourceAttempt) assign() {
	a.waiting = false
	for _, split := range a.now.list(false) {
		switch {
		case a.assigned[split.ID]:
		case a.now.waits(split) || a.saved.waits(split):
			a.waiting = true
		default:
			a.assigned[split.ID], a.queue = true, append(a.queue, split)
		}
	}
}
