package service

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk/host"
)

// Serve makes the hub a server: it takes over its data directory, and takes up the
// runs that the last server left. Call it before any use case, and Shutdown at the end.
func (s *Service) Serve(ctx context.Context) error {
	store, err := s.own(ctx, true)
	if err != nil {
		return err
	} else if err := s.checkMasterKey(); err != nil {
		return err
	}
	s.background, s.end = context.WithCancel(context.Background())
	s.spawn(s.sampleRuns)
	var names []string
	store.View(func(all *state.State) {
		for name, f := range all.Flows {
			if f.LastRun.Status == state.Running || f.Job && f.Spec != nil {
				names = append(names, name)
			}
		}
	})
	// Each starts two processes, so a few at a time keep the API answering.
	turns := make(chan struct{}, runtime.NumCPU())
	for _, name := range names {
		s.spawn(func() {
			for delay := time.Second; s.background.Err() == nil; delay = min(2*delay, time.Minute) {
				turns <- struct{}{}
				err := s.resume(name)
				if <-turns; err == nil {
					return
				}
				s.opts.Log.Warn("cannot take up a run, and will try again", "flow", name, "error", err)
				select {
				case <-time.After(delay):
				case <-s.background.Done():
				}
			}
		})
	}
	return nil
}

// spawn runs a task that Shutdown waits for, unless that has begun.
func (s *Service) spawn(task func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing {
		s.tasks.Go(task)
	}
	return !s.closing
}

// Ready refuses unless the hub is a server that takes work.
func (s *Service) Ready() error {
	if s.background == nil {
		return errorf(ErrConflict, "no server is running in %s: start one with `runnel server`, or run a flow's file with `runnel run`", s.opts.DataDir)
	} else if s.background.Err() != nil {
		return errorf(ErrConflict, "the server is shutting down; try again once it is back")
	}
	return nil
}

// supervise executes a job in the background. Without one, it only closes p.
func (s *Service) supervise(job *Job, p *Prepared) {
	if job == nil || !s.spawn(func() { _ = job.Execute(context.Background()) }) { // its status has the error
		p.Close()
	}
}

// resume takes up what the state says is running. Its errors may pass.
func (s *Service) resume(name string) error {
	ctx := s.background
	unlock, err := s.flows.lock(ctx, name)
	if err != nil {
		return nil
	}
	defer unlock()
	f, found := s.lookUp(name)
	switch {
	case !found || s.running(name) != nil:
		return nil
	case !f.Resumes():
		return s.endIdle(f, f.Run.Status, f.Error)
	}
	starter := iam.Principal{User: f.User}
	p, err := s.prepareFlow(ctx, starter, f)
	switch {
	case ctx.Err() != nil && err != nil:
		return nil
	case engine.NeedsPerson(err) || errors.Is(err, ErrForbidden):
		_ = s.audit(ctx, starter, flowEvent(actionWrite, name), err)
		return s.endIdle(f, engine.Failed, "it cannot go on after the server's restart: "+err.Error())
	case err != nil:
		return err
	}
	job, err := s.open(p, f.Run, false)
	s.supervise(job, p)
	return err
}

// endIdle ends a run that no process is executing.
func (s *Service) endIdle(f Flow, status, cause string) error {
	run := f.Run
	if run.Resumes() {
		run.EndTime = time.Now().UnixMilli()
		if lines, err := s.jobLogs.Create(run.JobID); err == nil {
			lines.Logger(hclog.Info).Info(status, "cause", cause)
			defer func() { _ = lines.Close() }()
		}
	}
	run.Status, run.Error = status, cause
	if err := s.node.Apply(state.Command{Flow: f.Name, EndRun: &run}); err != nil {
		return err
	}
	if f.Resumes() {
		s.runChanged(runEvent{Run: run})
	}
	s.tidy(f.Name, s.opts.Log)
	return nil
}

// releaseWait bounds the tidying after a job.
const releaseWait = 30 * time.Second

// tidy follows the end of a run. A submitted job never runs again, so its source keeps
// nothing for it, and nor does the hub its secrets.
func (s *Service) tidy(name string, log hclog.Logger) {
	f, found := s.lookUp(name)
	var err error
	switch {
	case !found || !f.definition.Job || f.definition.Spec == nil:
	case f.JobID == "":
		err = s.node.Apply(state.Command{Flow: name, Delete: &state.Delete{FlowID: f.id}})
	default:
		ctx, cancel := context.WithTimeout(context.Background(), releaseWait)
		defer cancel()
		if f.Shape.Source.Retains {
			err = s.withSource(ctx, f, func(source *host.Plugin) error { return source.Release(ctx) })
		}
		if done := f.definition; err == nil {
			done.Spec, done.Uses = nil, nil
			err = s.node.Apply(state.Command{Flow: name, Save: &state.Save{Definition: done, FlowID: f.id, Revision: f.Revision + 1}})
		}
	}
	if err != nil {
		log.Warn("the source may still keep data for the job; the server keeps trying to drop that", "id", f.id, "error", err)
		s.tidyLater(f)
	}
	s.sweep()
}

// Shutdown suspends every run after a last checkpoint, or without one once ctx ends.
// The next server takes them up again.
func (s *Service) Shutdown(ctx context.Context) {
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	s.end()
	for _, job := range s.liveRuns() {
		job.Suspend()
		defer context.AfterFunc(ctx, job.abort)()
	}
	s.tasks.Wait()
}
