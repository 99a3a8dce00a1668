package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/runnelhq/runnel/sdk"
)

// accepts refuses by name what a sink's plan does not list.
func accepts(sink sdk.Plan, kinds []sdk.RowKind, events ...sdk.Event) error {
	for _, kind := range kinds {
		if kind != sdk.Insert && kind != sdk.Snapshot && !slices.Contains(sink.RowKinds, kind) {
			return fmt.Errorf("the source emits %s rows, and the sink takes no such changes", kind)
		}
	}
	for _, event := range events {
		if event != sdk.NoEvent && !slices.Contains(sink.Events, event) {
			return fmt.Errorf("the source emits %s events, which the sink cannot honour", event)
		}
	}
	return nil
}

// Compatible refuses a sink that cannot take all that a source may emit.
func Compatible(source, sink sdk.Plan, operations bool) error {
	if operations && accepts(sdk.Plan{}, source.RowKinds) != nil {
		return errors.New("the source emits updates or deletes, and operations on those are not supported yet")
	}
	if sink.SinkKind != sdk.Plain && sink.SinkKind != sdk.Staging {
		return errors.New("this Runnel runs plain and staging sinks only")
	}
	return accepts(sink, source.RowKinds, source.Events...)
}
