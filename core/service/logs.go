package service

import (
	"context"
	"time"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/joblog"
	"github.com/runnelhq/runnel/core/state"
)

// logOf opens a run's log for appending on this node, in the run's present term.
func (s *Service) logOf(run state.Run) (*joblog.Writer, error) { return s.jobLogs.Create(run) }

// JobLog is a part of a job's log.
type JobLog struct {
	Lines []string
	// Next is the offset of the line after them.
	Next int64
	// Status was read before the lines, so once it is not RUNNING, no more are written.
	Status string
}

// ReadLog returns up to limit lines of a job's log, from an offset on.
func (s *Service) ReadLog(ctx context.Context, who iam.Principal, id string, from int64, limit int) (log JobLog, err error) {
	status, err := s.jobFor(ctx, who, id, "job:ReadLog", nil)
	if err != nil {
		return log, err
	}
	text, err := s.jobLogs.Read(ctx, id, from, limit)
	if log = (JobLog{text.Lines, text.Next, status.Status}); text.Open {
		log.Status = engine.Running
	}
	return log, err
}

// FollowLog checks the caller's right to a job's log, and returns what sends its lines until the job ends.
func (s *Service) FollowLog(ctx context.Context, who iam.Principal, id string, from int64) (follow func(send func(int64, string) error) error, err error) {
	if _, err := s.jobFor(ctx, who, id, "job:ReadLog", nil); err != nil {
		return nil, err
	}
	goesOn := func(run state.Run) bool { return run.Resumes() && s.background != nil && s.background.Err() == nil }
	return func(send func(int64, string) error) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if s.background != nil {
			// A job on another node would keep this one from shutting down.
			defer context.AfterFunc(s.background, func() { time.AfterFunc(time.Second, cancel) })()
		}
		return s.jobLogs.Follow(ctx, id, from, goesOn, send)
	}, nil
}
