package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
)

// JobFilter picks jobs.
type JobFilter struct {
	Active, Ended bool
	// Flow, if set, picks the runs of one flow, which may have been deleted.
	Flow  string
	Limit int
}

// Jobs lists the caller's jobs, newest first.
func (s *Service) Jobs(ctx context.Context, who iam.Principal, filter JobFilter) ([]engine.Status, error) {
	store, err := s.own(ctx, false)
	if err != nil {
		return nil, err
	}
	var jobs []engine.Status
	store.View(func(all *state.State) {
		add := func(run state.Run) {
			if owns(who, run.Owner) && (filter.Flow == "" || filter.Flow == run.Flow) {
				jobs = append(jobs, statusOf(run))
			}
		}
		for _, f := range all.Flows {
			if f.LastRun.Status == state.Running {
				add(f.LastRun)
			}
		}
		for i := 0; filter.Ended && i < len(all.History); i++ {
			add(all.History[i])
		}
	})
	if len(jobs) == 0 && filter.Flow != "" {
		if _, err := s.flowFor(ctx, who, filter.Flow, "flow:Read"); err != nil {
			return nil, err
		}
	}
	for i := range jobs {
		jobs[i] = s.live(s.liveHere(jobs[i]))
	}
	jobs = slices.DeleteFunc(jobs, func(j engine.Status) bool {
		return j.Status == state.Running && !filter.Active || j.Status != state.Running && !filter.Ended
	})
	slices.SortFunc(jobs, func(a, b engine.Status) int { return cmp.Compare(state.JobNumber(b.JobID), state.JobNumber(a.JobID)) })
	return jobs[:min(len(jobs), filter.Limit)], nil
}

func jobEvent(action, id string) audit.Event {
	return audit.Event{Action: action, Resource: "job:" + id}
}

// jobFor returns a job that the caller owns, or that also admits.
func (s *Service) jobFor(ctx context.Context, who iam.Principal, id, action string, also func(*state.Flow) bool) (engine.Status, error) {
	store, err := s.own(ctx, false)
	if err != nil {
		return engine.Status{}, err
	}
	var status engine.Status
	var found, allowed bool
	store.View(func(all *state.State) {
		var run state.Run
		run, found = all.Job(id)
		status, allowed = statusOf(run), owns(who, run.Owner)
		if f := all.Flows[run.Flow]; f != nil && f.LastRun.JobID == id {
			status, allowed = describe(all, run.Flow).Status, allowed || also != nil && also(f)
		}
	})
	if found && allowed {
		return s.liveHere(status), nil
	} else if found {
		_ = s.audit(ctx, who, jobEvent(action, id), errorf(ErrForbidden, "the job has another owner"))
	}
	return engine.Status{}, errorf(ErrNotFound, "no job %q; `runnel jobs list` shows those there are", id)
}

// Job returns a job's status.
func (s *Service) Job(ctx context.Context, who iam.Principal, id string) (engine.Status, error) {
	status, err := s.jobFor(ctx, who, id, "job:Read", nil)
	return s.live(status), err
}

// executing returns the job of a run, if that is in this process.
func (s *Service) executing(run engine.Status) *Job {
	if job := s.running(run.Flow); job != nil && job.id == run.JobID {
		return job
	}
	return nil
}

// JobRejects returns the rejects of a submitted job, or of the flow whose last run a job is.
func (s *Service) JobRejects(ctx context.Context, who iam.Principal, id string) (*engine.Rejects, error) {
	status, err := s.jobFor(ctx, who, id, "job:ReadRejects", nil)
	if err != nil {
		return nil, err
	}
	f, found := s.lookUp(status.Flow)
	if !found || f.JobID != id || !owns(who, f.Owner) {
		return nil, errorf(ErrNotFound, "rejects are kept by flow, and job %s is not the last run of one of yours", id)
	}
	return s.rejectsOf(f), nil
}

// Kill ends a job, and reports whether it was running. Beside its owner, whoever has
// data:KillJob on all the tables that it writes may.
func (s *Service) Kill(ctx context.Context, who iam.Principal, id string) (killed bool, err error) {
	status, err := s.jobFor(ctx, who, id, iam.KillJob, func(f *state.Flow) bool {
		targets := f.Planned.Sink.Resources
		return len(targets) > 0 && !slices.ContainsFunc(targets, func(t string) bool { return !who.Allows(iam.KillJob, iam.Table(datasetID(t))) })
	})
	if err != nil || status.Status != engine.Running {
		return false, err
	}
	return true, s.audit(ctx, who, jobEvent(iam.KillJob, id), s.halt(ctx, who, status, engine.Killed))
}

// Stop ends a running flow after a last checkpoint.
func (s *Service) Stop(ctx context.Context, who iam.Principal, name string) error {
	const action = "flow:Stop"
	f, err := s.flowFor(ctx, who, name, action)
	if err != nil || f.Run.Status != engine.Running {
		return err
	}
	return s.audit(ctx, who, flowEvent(action, name), s.halt(ctx, who, f.Status, engine.Stopped))
}

// halt ends a run under a status, and waits for that. If the caller leaves, it still ends.
func (s *Service) halt(ctx context.Context, who iam.Principal, run engine.Status, as string) error {
	wish := state.Halt{JobID: run.JobID, As: as, User: who.User}
	job := s.executing(run)
	switch f, _ := s.lookUp(run.Flow); {
	case s.background != nil:
		if err := s.node.Apply(state.Command{Flow: run.Flow, Halt: &wish}); err != nil {
			return err
		}
		s.awaitEnd(ctx, run.Run)
	case job != nil:
		job.halt(wish)
	case f.JobID == run.JobID && f.Resumes():
		return s.endIdle(f, as, "")
	}
	if job = cmp.Or(s.executing(run), job); job != nil {
		select {
		case <-job.done:
		case <-ctx.Done():
		}
	}
	return nil
}

// awaitEnd returns once the state says that a run has ended, or once this node can wait no longer.
func (s *Service) awaitEnd(ctx context.Context, run state.Run) {
	for {
		changed := s.node.Changed()
		if f, _ := s.lookUp(run.Flow); f.JobID != run.JobID || !f.Resumes() {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		case <-s.background.Done():
			return
		}
	}
}
