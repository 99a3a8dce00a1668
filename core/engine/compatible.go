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

// EmitsChanges reports whether a source's plan lists more than inserts.
func EmitsChanges(source sdk.Plan) bool {
	return accepts(sdk.Plan{}, source.RowKinds, source.Events...) != nil
}

// Compatible refuses a sink that cannot take all that a source may emit.
func Compatible(source, sink sdk.Plan) error {
	if sink.SinkKind < sdk.Plain || sink.SinkKind > sdk.Staging {
		return errors.New("the sink is of a kind that this Runnel does not know: upgrade Runnel")
	}
	if sink.Keyed == nil {
		return nil
	}
	// The hub makes deletes of its own, from filters and from the sink's settings.
	return accepts(sink, slices.Concat(source.RowKinds, []sdk.RowKind{sdk.UpdateAfter, sdk.Delete}), source.Events...)
}
