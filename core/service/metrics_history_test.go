package service

import (
	"testing"
	"time"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/state"
)

func TestThroughputIsBoundedAndNeverNegative(t *testing.T) {
	var all histories
	now, status := time.Unix(1e9, 0), statusOf(state.Run{JobID: "job", Status: engine.Running})
	tick := func(rows int64) Sample {
		now, status.Counts.Processed = now.Add(SampleEvery), status.Counts.Processed+rows
		all.noteAt(now, status)
		samples := all.of("job").Samples
		return samples[len(samples)-1]
	}
	for range 1000 {
		tick(100)
	}
	if got := all.of("job").Samples; len(got) != 301 || got[0].RowsPerSecond != 50 {
		t.Errorf("%d samples, from %+v", len(got), got[0])
	}
	status.Checkpoint++
	if got := tick(-500); got.RowsPerSecond != 0 {
		t.Errorf("after a retry: %+v", got)
	}
	status.Status = engine.Stopped
	last := tick(10)
	if age := all.checkpointAge(now, status); age != SampleEvery {
		t.Errorf("the checkpoint's age is %v", age)
	}
	if got := tick(10); got != last {
		t.Errorf("a sample after the end: %+v", got)
	}
	if all.expire(now.Add(samplesFor)); len(all.runs) > 0 {
		t.Error("an ended run is kept for ever")
	}
}
