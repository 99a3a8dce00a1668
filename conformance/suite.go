// Package conformance holds a plugin's binary to the protocol's promises.
//
// It plays the hub: it launches the real binary, picks its cases from what the
// plugin declares, and kills and freezes processes as a bad day would. The author
// supplies only a way to seed the outside system, or to read it back:
//
//	func TestConformance(t *testing.T) {
//		conformance.Test(t, conformance.Suite{Binary: conformance.Build(t, "."), Sink: &conformance.Sink{...}})
//	}
//
// `runnel plugins test` runs the same cases for a plugin in any language.
package conformance

import (
	"context"
	"encoding/json"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// Suite says which plugin to test, and how to reach the system behind it.
type Suite struct {
	Binary string
	// Previous is the binary of the last release, whose saved state this one must read.
	Previous string
	// Without Source or Sink, the cases that need the role's outside system are not checked.
	Source *Source
	Sink   *Sink
	// Seed repeats a run's records and choices. Zero means 1.
	Seed uint64
	// Run is a regular expression that picks cases by name.
	Run string
	// Patience is how long the plugin may take over one step. Zero means a minute.
	Patience time.Duration
}

// Dataset is a table, topic or file set that one case has to itself.
type Dataset struct {
	// Name is unique, and has only lower-case letters, digits and "_".
	Name string
	// Dir is an empty folder, which is removed after the case.
	Dir string
	// Schema has the columns of the dataset's records. The first is "id", a unique int64.
	Schema *arrow.Schema
}

// Settings is a source's or sink's config, as a flow would give it.
type Settings = map[string]any

// Source reaches the system that a source reads.
type Source struct {
	// Setup makes an empty dataset, and returns the settings that read it from its start.
	Setup func(ctx context.Context, d Dataset) (Settings, error)
	// Seed adds records, each a JSON object. Those with the same "key" must keep
	// their order. A record may have a text field that d.Schema lacks.
	Seed func(ctx context.Context, d Dataset, records []json.RawMessage) error
	// Discard, if set, removes what the source has released by its acks. It is for a
	// system that would not do so by itself during a test.
	Discard func(ctx context.Context, d Dataset) error
}

// Sink reaches the system that a sink writes to.
type Sink struct {
	// Setup returns the settings that write to a new target. It makes the target if the sink does not.
	Setup func(ctx context.Context, d Dataset) (Settings, error)
	// Read returns the rows that a reader of the target sees now, each as a JSON object.
	// A keyed target's key is "id"; leave out its soft-deleted rows and earlier versions.
	// Without Read, the rows are the lines that the sink has written to its console.
	Read func(ctx context.Context, d Dataset) ([]json.RawMessage, error)
	// Ordered says that Read returns appended rows with the same "key" in the order of their arrival.
	Ordered bool
}

// role is the part of a plugin that a case is about.
type role string

const (
	wholePlugin role = "plugin"
	sourceRole  role = "source"
	sinkRole    role = "sink"
)

// A testCase checks one promise. It is named ROLE/NAME.
type testCase struct {
	name    string
	promise string
	// applies, if set, picks the case by what the plugin declares.
	applies func(*trial) bool
	run     func(*trial)
}
