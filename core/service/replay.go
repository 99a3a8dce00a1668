package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/iam"
)

// Replay sends a flow's kept rejects through the flow as it is now, whether or not it is running.
func (s *Service) Replay(ctx context.Context, who iam.Principal, name string) (checkpoint.Tally, error) {
	const action = "flow:Replay"
	for {
		s.awaitJob(ctx, name)
		unlock, err := s.flows.lock(ctx, name)
		if err != nil {
			return checkpoint.Tally{}, err
		}
		f, err := s.flowFor(ctx, who, name, action)
		if err == nil {
			err = s.unlessMaintained()
		}
		var job *Job
		var release func()
		if err == nil {
			job, release, err = s.jobOrClaim(f)
		}
		if err != nil {
			unlock()
			return checkpoint.Tally{}, err
		}
		// A stopped flow must stay so, and a running one may be stopped meanwhile.
		var tally checkpoint.Tally
		if job == nil {
			tally, err = s.replayStopped(ctx, who, f.Name)
			release()
			unlock()
		} else {
			unlock()
			if tally, err = s.replayRunning(ctx, who, f, job); errors.Is(err, engine.ErrEnded) {
				<-job.done
				continue
			}
		}
		event := flowEvent(action, name)
		event.Query = fmt.Sprintf("replayed %d, still rejected %d, superseded %d", tally.Processed, tally.TotalRejected(), tally.Superseded)
		return tally, s.audit(ctx, who, event, replayError(tally, err))
	}
}

// replayRunning asks for the rights of today, since the run may have begun with others.
func (s *Service) replayRunning(ctx context.Context, who iam.Principal, f Flow, job *Job) (checkpoint.Tally, error) {
	if s.background != nil {
		p, err := s.prepareFlow(ctx, who, f)
		if err != nil {
			return checkpoint.Tally{}, err
		}
		p.Close()
	}
	return job.Replay(ctx)
}

// replayStopped writes to the log of the flow's last job, as a running flow's replay does.
func (s *Service) replayStopped(ctx context.Context, who iam.Principal, name string) (checkpoint.Tally, error) {
	f, _ := s.lookUp(name) // another node may have changed it until the claim
	if f.KeptRejects == 0 && len(f.pipeline.Uncommitted) == 0 {
		return checkpoint.Tally{}, nil
	}
	p, err := s.prepareFlow(ctx, who, f)
	if err != nil {
		return checkpoint.Tally{}, err
	}
	defer p.Close()
	lines, err := s.logOf(f.Run)
	if err != nil {
		return checkpoint.Tally{}, err
	}
	defer func() { _ = lines.Close() }()
	p.log.RegisterSink(relay{lines.Logger(min(s.opts.Log.GetLevel(), hclog.Info))})
	if s.background != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.background, cancel)()
	}
	opts := p.options()
	opts.Console, opts.Admit = lines, p.admit
	return engine.Replay(ctx, opts, f.id, f.Run)
}

func replayError(done checkpoint.Tally, err error) error {
	class := ErrUnreachable
	switch {
	case err == nil || errors.Is(err, ErrForbidden) || errors.Is(err, ErrInvalid) || errors.As(err, new(flow.Problems)):
		return err
	case errors.Is(err, engine.ErrStartsOver):
		return errorf(ErrConflict, "%w", err)
	case engine.NeedsPerson(err) || errors.Is(err, engine.ErrStopped):
		class = ErrConflict
	}
	return errorf(class, "the replay ended after %d rows; no record is lost, and another replay goes on from there: %w", done.Processed, err)
}
