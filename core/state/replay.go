package state

import (
	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/sdk"
)

// Replay is a replay's checkpoints, folded together. N is the last of them.
type Replay struct {
	checkpoint.Replay
	N uint64 `json:"n"`
}

// KeptRejects is the number of records in the flow's log of rejects.
func (f *Flow) KeptRejects() (records int64) {
	for _, segment := range f.Rejects {
		records += segment.Kept()
	}
	return records
}

// replayed takes a replay's records out of the log, in the step that decides their rows.
func (f *Flow) replayed(p *Pipeline, n uint64, step checkpoint.Replay) {
	for i, segment := range f.Rejects {
		if segment.Seq <= step.At.Whole {
			f.Rejects[i].Replayed = segment.Records
		} else if segment.Seq == step.At.Whole+1 {
			f.Rejects[i].Replayed = max(segment.Replayed, step.At.Records)
		}
	}
	if len(step.Tally.Reload) > 0 {
		f.LastReload++
		p.Reloads = append(p.Reloads, sdk.ReloadRequest{ID: f.LastReload, Datasets: step.Tally.Reload})
	}
	if p.Replay != nil && p.Replay.ID == step.ID {
		step.Tally = p.Replay.Tally.Plus(step.Tally)
	}
	p.Replay = &Replay{Replay: step, N: n}
}

// account takes the counts and rejects of checkpoint n. What a replay rejects was counted before.
func (f *Flow) account(p *Pipeline, n uint64, jobID string, counts checkpoint.Counts, rejects []checkpoint.Segment) {
	reported := false
	if p.Replay != nil && p.Replay.N == n {
		replay := *p.Replay
		replay.Tally.Counts = replay.Tally.Counts.Plus(counts)
		p.Replay, reported = &replay, replay.Reported
		counts = checkpoint.Counts{Processed: counts.Processed}
	} else if jobID == f.LastRun.JobID {
		f.LastRun.Counts = f.LastRun.Counts.Plus(counts)
	}
	p.Counts = p.Counts.Plus(counts)
	for _, segment := range rejects {
		f.LastSegment++
		segment.Seq, segment.Reported = f.LastSegment, reported
		f.Rejects = append(f.Rejects, segment)
	}
}
