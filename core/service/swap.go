package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/state"
)

// A rollout only changes the versions in a run's record. The run's worker does the rest: it starts the new
// plugins while the old ones still work, suspends the job at a checkpoint, and takes the run up again.

// outdated reports whether a job runs other plugins than its run is to, or has missed the start of a trial.
func (j *Job) outdated(run state.Run) bool {
	own := j.Status().Run
	return !maps.Equal(own.Plugins, run.Plugins) || run.Trial != state.Trial{} && run.Trial != own.Trial
}

// successor is what takes a suspended job's place.
type successor struct {
	*Prepared
	// run is the record that it was prepared for.
	run     state.Run
	retries int64
}

// relieve ends a flow's job if that is outdated, and returns what is to follow it, if that could be prepared.
// New plugins that do not even start fail their trial without a pause of the flow.
func (s *Service) relieve(name string) *successor {
	job := s.running(name)
	f, found := s.lookUp(name)
	if job == nil || !found || !f.stored.Is(job.id, job.term) || !job.outdated(f.stored) {
		return nil
	}
	p, err := s.prepareRun(f)
	if err != nil && f.stored.Trial != (state.Trial{}) {
		s.report(s.background, f.stored, err, job.prepared.log)
		return nil
	}
	now, _ := s.lookUp(name)
	if job.outdated(now.stored) {
		job.prepared.log.Info("changing plugins at a checkpoint", "from", versionsText(job.Status().Plugins), "to", versionsText(now.stored.Plugins))
		job.Suspend()
		<-job.done
	}
	if err != nil {
		return nil // resume says what is wrong
	}
	return &successor{p, f.stored, job.Status().Retries}
}

func versionsText(versions map[string]string) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		words = append(words, name+"@"+versions[name])
	}
	return strings.Join(words, ",")
}

// serves reports whether it is still what a run needs.
func (n *successor) serves(run state.Run) bool {
	return n != nil && n.Prepared != nil && run.Is(n.run.JobID, n.run.Term) && maps.Equal(run.Plugins, n.run.Plugins)
}

func (n *successor) close() {
	if n != nil && n.Prepared != nil {
		n.Close()
	}
}

// report tells the state how a run's trial has ended. It returns once that is settled, by this or otherwise.
func (s *Service) report(ctx context.Context, run state.Run, failure error, log hclog.Logger) {
	trial := run.Trial
	tried := &state.Tried{JobID: run.JobID, Term: run.Term, Rollout: trial.Rollout}
	if log = log.With("plugin", trial.Plugin, "version", run.Plugins[trial.Plugin]); ctx.Err() != nil {
		return
	} else if failure != nil {
		tried.Error = failure.Error()
		log.Error("the new version has failed, and its rollout stops", "was", trial.From, "error", failure)
	} else {
		log.Info("the new version has completed a checkpoint")
	}
	for {
		err := s.node.Apply(state.Command{Flow: run.Flow, Plugins: &state.PluginsCommand{Tried: tried}})
		if _, refused := errors.AsType[*state.Refusal](err); err == nil || refused || s.work.leaving.Load() || !pause(ctx, time.Second) {
			return
		}
	}
}

// judge is [engine.Options.Trial] for a job.
func (j *Job) judge(failure error) {
	s, run := j.prepared.hub, j.Status().Run
	if failure != nil {
		s.report(j.aborted, run, failure, j.prepared.log)
	} else {
		// The flow need not wait for this. If it is lost, so is the job, and the next one is tried anew.
		s.spawn(func() { s.report(s.background, run, nil, j.prepared.log) })
	}
}
