package service

import (
	"context"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/joblog"
	"github.com/runnelhq/runnel/core/state"
)

// logOf opens a run's log for appending on this node, in the run's present term.
func (s *Service) logOf(run state.Run) (*joblog.Writer, error) { return s.jobLogs.Create(run.JobID) }

// JobLog is a part of a job's log.
type JobLog struct {
	Lines []string
	// Next is the offset of the line after them.
	Next int64
	// Status was read before the lines, so once it is not RUNNING, they include the last.
	Status string
}

// ReadLog returns up to limit lines of a job's log, from an offset on.
func (s *Service) ReadLog(ctx context.Context, who iam.Principal, id string, from int64, limit int) (log JobLog, err error) {
	status, err := s.jobFor(ctx, who, id, "job:ReadLog", nil)
	if err != nil {
		return log, err
	}
	if log.Status = status.Status; s.executing(status) != nil {
		log.Status = engine.Running
	}
	log.Lines, log.Next, err = s.jobLogs.Read(id, from, limit)
	return log, err
}

// FollowLog checks the caller's right to a job's log, and returns what sends its lines until the job ends.
func (s *Service) FollowLog(ctx context.Context, who iam.Principal, id string, from int64) (follow func(send func(int64, string) error) error, err error) {
	if _, err := s.jobFor(ctx, who, id, "job:ReadLog", nil); err != nil {
		return nil, err
	}
	return func(send func(int64, string) error) error { return s.jobLogs.Follow(ctx, id, from, send) }, nil
}
