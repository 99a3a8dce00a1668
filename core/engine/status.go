package engine

import (
	"sync"
	"time"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk"
)

// The statuses of a run.
const (
	Running   = "RUNNING"
	Completed = "COMPLETED"
	Stopped   = "STOPPED"
	Killed    = "KILLED"
	Failed    = "FAILED"
)

// What a running run is doing.
const (
	PhaseStarting = "starting"
	PhaseReading  = "reading"
	PhaseRetrying = "retrying"
	// PhasePaused waits for room in the log of rejects.
	PhasePaused = "paused"
)

// Status is a run as its user sees it. Its counts include rows that no
// checkpoint holds yet, and fall back if the attempt fails.
type Status struct {
	state.Run
	Name  string
	Phase string
	Lag   sdk.Lag
	// Checkpoint is the N of the last completed checkpoint.
	Checkpoint     uint64
	CheckpointTook time.Duration
	// ErrorSinkError says why rejects are waiting for the error sink, if they are.
	ErrorSinkError string
}

// meter gathers a Status from the goroutines of an attempt.
type meter struct {
	mu     sync.Mutex
	status Status
	// live is decided, plus what was counted since the last decided checkpoint.
	live, decided checkpoint.Counts
}

func (m *meter) update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

func (m *meter) read() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.status
	s.Counts = m.live.Plus(checkpoint.Counts{})
	return s
}

func (m *meter) count(c checkpoint.Counts) {
	m.update(func(*Status) { m.live = m.live.Plus(c) })
}

func (m *meter) decide(c checkpoint.Counts) {
	m.update(func(*Status) { m.decided = m.decided.Plus(c) })
}

func (m *meter) retrying(cause error) {
	m.update(func(s *Status) {
		m.live = m.decided
		s.Phase, s.Error = PhaseRetrying, cause.Error()
		s.Retries++
	})
}

func (m *meter) end(outcome string, err error) state.Run {
	m.update(func(s *Status) {
		m.live = m.decided
		s.Status, s.Phase, s.Error, s.EndTime = outcome, "", "", time.Now().UnixMilli()
		if err != nil {
			s.Error = err.Error()
		}
	})
	return m.read().Run
}

// LagMs is the age of the newest record read, or -1 if the source gives no times.
// A flow that has caught up has no lag, however long its source stays quiet.
func (s Status) LagMs(now time.Time) int64 {
	switch {
	case s.Lag.Records == 0:
		return 0
	case s.Lag.Newest.IsZero():
		return -1
	}
	return max(now.Sub(s.Lag.Newest).Milliseconds(), 0)
}
