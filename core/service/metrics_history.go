package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/iam"
)

// A run's counts are sampled every SampleEvery, and the samples kept for samplesFor.
const (
	SampleEvery = 2 * time.Second
	samplesFor  = 10 * time.Minute
)

// Sample is a run's counts at one time. A lag is -1 where it is unknown.
type Sample struct {
	Time                time.Time
	Processed, Rejected int64
	// RowsPerSecond is since the sample before. It is 0 where a retry has made the counts fall back.
	RowsPerSecond float64
	Lag, LagMs    int64
}

// Throughput is the recent past of a run, oldest first.
type Throughput struct {
	JobID   string
	Samples []Sample
}

// histories holds the recent samples of runs, by job id.
type histories struct {
	mu   sync.Mutex
	runs map[string]*history
}

type history struct {
	samples []Sample
	// checkpointSeen is the first sample's time that had this checkpoint.
	checkpoint     uint64
	checkpointSeen time.Time
	ended          bool
}

func (all *histories) note(status engine.Status) { all.noteAt(time.Now(), status) }

func (all *histories) noteAt(now time.Time, status engine.Status) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.runs == nil {
		all.runs = map[string]*history{}
	}
	next := Sample{Time: now, Processed: status.Counts.Processed, Rejected: status.Counts.TotalRejected(), Lag: status.Lag.Records, LagMs: status.LagMs(now)}
	h := all.runs[status.JobID]
	if h == nil {
		h = &history{checkpointSeen: now}
		all.runs[status.JobID] = h
	} else if h.ended {
		return
	} else {
		// A run's first and last samples can be close to a tick, and would make a spike.
		last := h.samples[len(h.samples)-1]
		next.RowsPerSecond = float64(max(next.Processed-last.Processed, 0)) / max(now.Sub(last.Time), SampleEvery/2).Seconds()
	}
	if status.Checkpoint != h.checkpoint {
		h.checkpoint, h.checkpointSeen = status.Checkpoint, now
	}
	h.samples, h.ended = append(h.samples, next), status.Status != engine.Running
	for now.Sub(h.samples[0].Time) > samplesFor {
		h.samples = h.samples[1:]
	}
}

func (all *histories) expire(now time.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.runs, func(_ string, h *history) bool { return now.Sub(h.samples[len(h.samples)-1].Time) > samplesFor })
}

func (all *histories) of(jobID string) Throughput {
	all.mu.Lock()
	defer all.mu.Unlock()
	if h := all.runs[jobID]; h != nil {
		return Throughput{jobID, slices.Clone(h.samples)}
	}
	return Throughput{JobID: jobID}
}

// checkpointAge counts from the run's start in this process, if no checkpoint has followed that.
func (all *histories) checkpointAge(now time.Time, status engine.Status) time.Duration {
	all.mu.Lock()
	defer all.mu.Unlock()
	if h := all.runs[status.JobID]; h != nil && h.checkpoint == status.Checkpoint {
		return max(now.Sub(h.checkpointSeen), 0)
	}
	return 0
}

// sampleRuns is a server's one ticker for all its runs.
func (s *Service) sampleRuns() {
	ticks := time.NewTicker(SampleEvery)
	defer ticks.Stop()
	for {
		select {
		case <-s.background.Done():
			return
		case now := <-ticks.C:
			for _, job := range s.liveRuns() {
				s.histories.note(job.Status())
			}
			s.histories.expire(now)
		}
	}
}

// FlowThroughput returns that of a flow's current or last run.
func (s *Service) FlowThroughput(ctx context.Context, who iam.Principal, name string) (Throughput, error) {
	f, err := s.Flow(ctx, who, name)
	if err != nil {
		return Throughput{}, err
	}
	// A flow's new owner may not read the runs of the one before.
	if !owns(who, f.Run.Owner) {
		return Throughput{}, nil
	}
	return s.histories.of(f.JobID), nil
}

// JobThroughput returns a job's.
func (s *Service) JobThroughput(ctx context.Context, who iam.Principal, id string) (Throughput, error) {
	if _, err := s.Job(ctx, who, id); err != nil {
		return Throughput{}, err
	}
	return s.histories.of(id), nil
}
