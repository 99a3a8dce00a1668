package conformance

import "github.com/runnelhq/runnel/sdk/host"

func describeCase(into *host.Description) testCase {
	return testCase{name: "description", promise: "It starts, and describes itself.", run: func(t *trial) { *into = t.launch(t.Binary).Description }}
}

var roleCases []testCase
