package engine

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/spool"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// fullSpool is the size at which a spool takes no more until it can be committed.
// Otherwise a target slower than its source would get a larger transaction each time.
var fullSpool int64 = 256 << 20

func (a *attempt) spoolDir() string { return filepath.Join(a.dir, "spool", a.sinkID) }

// spooler stands in for a transactional sink's writer.
type spooler struct {
	*attempt
	ctx   context.Context
	hurry func()

	mu    sync.Mutex
	spool *spool.Writer
}

func (s *spooler) Write(rows host.Rows, n uint64, target *arrow.Schema) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return s.ctx.Err()
	} else if s.spool == nil {
		// Epochs never repeat within a flow, so neither does this name.
		s.spool, err = spool.Create(s.spoolDir(), fmt.Sprintf("%d-%d.spool", s.id.Epoch, n))
	}
	if err == nil {
		err = s.spool.Add(rows, target)
	}
	if err != nil {
		return fmt.Errorf("keep rows for the sink's transaction: %w", err)
	}
	if s.spool.Bytes() >= fullSpool {
		s.committer.await()
		s.hurry()
	}
	return nil
}

func (s *spooler) Stage(sdk.Checkpoint) (sdk.Token, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	written := s.spool
	if s.spool = nil; written == nil {
		return nil, s.ctx.Err()
	}
	return written.Seal()
}

func (s *spooler) Wait() error {
	<-s.ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spool != nil {
		s.spool.Discard()
		s.spool = nil
	}
	return s.ctx.Err()
}

// await returns once no commit is under way.
func (c *committer) await() {
	c.mu.Lock()
	defer c.mu.Unlock()
}

// transact sends a checkpoint's spools in one transaction. What the sink refuses is
// stored before that ends, since nobody can ask afterwards.
func (c *committer) transact(ctx context.Context, at sdk.Checkpoint, spools []sdk.Token) error {
	ctx, rollBack := context.WithCancel(ctx)
	defer rollBack()
	refusals := &keeper{attempt: c.attempt, meter: &meter{}, name: fmt.Sprint("commit", at.N), warned: map[string]time.Time{}}
	defer refusals.discard()
	// Refusals come one at a time, and none after Prepare has returned.
	byDataset := map[string]int64{}
	tx, err := c.sink.Begin(ctx, at, host.Replies{Console: c.opts.Console, Progress: c.noteProgress, Refuse: func(r sdk.Reject) error {
		byDataset[r.Dataset.String()]++
		return refusals.refused(r)
	}})
	if tx == nil || err != nil {
		return err
	}
	for _, token := range spools {
		err := spool.Replay(c.spoolDir(), token, func(rows host.Rows, target *arrow.Schema) error {
			c.noteProgress()
			return tx.Write(rows, target)
		})
		if err != nil {
			return err
		}
	}
	if err := tx.Prepare(); err != nil {
		return err
	}
	refused := &state.Refused{Attempt: c.id, N: at.N, Refusals: state.Refusals{Datasets: byDataset}}
	if refused.Rejects, refused.Counts, err = refusals.seal(); err != nil {
		return err
	}
	if len(refused.Datasets) > 0 || c.stored().Refused != nil {
		if err := c.apply(state.Command{Refused: refused}); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// settled follows a transaction that is recorded as committed. before is the pipeline until then.
func (c *committer) settled(before state.Pipeline) {
	for _, token := range before.Uncommitted {
		_ = spool.Remove(c.spoolDir(), token) // else the next attempt does
	}
	if before.Refused == nil {
		return
	}
	if before.StagedBy == c.meter.read().JobID {
		c.meter.count(before.Refused.Counts)
	}
	if c.rejects != nil {
		c.rejects.changed()
	}
	if c.refused != nil {
		c.refused(before.Refused.Datasets)
	} else {
		c.restored.Datasets = c.stored().Datasets
	}
}

// stored returns the pipeline as the state holds it now.
func (a *attempt) stored() (p state.Pipeline) {
	a.opts.Store.View(func(s *state.State) { p = s.Flows[a.opts.Spec.Name].Pipelines[a.sinkID].Clone() })
	return p
}
