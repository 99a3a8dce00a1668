package service

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/lineage"
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/core/state"
)

// runEvent is a run that has started, resumed or ended. Its datasets are ids as
// [datasetID] gives them, and may be patterns or templates.
type runEvent struct {
	state.Run
	sources, sinks, errorSinks []string
}

// datasetEvent is a dataset of a run, whose schema has been settled.
type datasetEvent struct {
	runEvent
	// source and target are the dataset's own ids. A sink that names no resource has no target.
	source, target string
	recipe         operator.Recipe
	schema         *arrow.Schema
}

func (r runEvent) forLineage() lineage.Run {
	return lineage.Run{
		JobID: r.JobID, Job: r.JobName, Owner: r.Owner, Started: r.StartTime, Status: r.Status, Error: r.Error,
		Sources: r.sources, Sinks: r.sinks, ErrorSinks: r.errorSinks,
	}
}

// runChanged and datasetSettled return at once.
func (s *Service) runChanged(r runEvent) {
	s.lineage.RunChanged(r.forLineage())
	s.histories.note(statusOf(r.Run))
}

func (s *Service) datasetSettled(d datasetEvent) {
	s.lineage.DatasetSettled(lineage.Dataset{Run: d.forLineage(), Source: d.source, Target: d.target, Schema: d.schema, Recipe: d.recipe})
}

// Lineage returns the edges that the caller's flows and jobs have made.
func (s *Service) Lineage(ctx context.Context, who iam.Principal) (edges state.Lineage, err error) {
	store, err := s.own(ctx, false)
	if err != nil {
		return nil, err
	}
	store.View(func(all *state.State) { edges = slices.Clone(all.Lineage) })
	return slices.DeleteFunc(edges, func(e state.Edge) bool { return !owns(who, e.Owner) }), nil
}
