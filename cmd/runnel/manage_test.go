package main

import (
	"testing"

	"github.com/runnelhq/runnel/sdk/client"
)

func TestASourceThatWasNeverReadIsNotSaidToKeepData(t *testing.T) {
	const unreachable, maybe = `database "shpo" does not exist`, "the source may keep data for this flow"
	for _, c := range []struct {
		flow client.Flow
		want string
	}{
		{client.Flow{RetainedError: unreachable}, ""},
		{client.Flow{RetainedError: unreachable, JobStatus: client.JobStatus{LastCompletedCheckpointID: 1}}, maybe},
		{client.Flow{RetainedError: unreachable, JobStatus: client.JobStatus{ProcessedRows: 1}}, maybe},
		{client.Flow{RetainedError: unreachable, JobStatus: client.JobStatus{Datasets: []client.DatasetStatus{{State: "loading"}}}}, maybe},
		{client.Flow{RetainedBy: "a slot", RetainedBytes: new(int64(56))}, "a slot retains 56 bytes of write-ahead log (WAL)"},
	} {
		if got := likelyRetention(c.flow); got != c.want {
			t.Errorf("%+v gives %q, want %q", c.flow, got, c.want)
		}
	}
}
