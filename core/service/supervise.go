package service

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk/host"
)

// supervise executes a job in the background. Without one, it only closes p.
func (s *Service) supervise(job *Job, p *Prepared) {
	if job == nil || !s.spawn(func() { _ = job.Execute(context.Background()) }) { // its status has the error
		p.Close()
	}
	s.lookAgain() // the state may have changed before the job was there
}

// endIdle ends a run that no process is executing.
func (s *Service) endIdle(f Flow, status, cause string) error {
	run := f.Run
	if run.Resumes() {
		run.EndTime = time.Now().UnixMilli()
		if lines, err := s.logOf(run); err == nil {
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
