package service

import (
	"github.com/apache/arrow-go/v18/arrow"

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

func (s *Service) runChanged(runEvent) {}

func (s *Service) datasetSettled(datasetEvent) {}
