// Package schedule decides which worker coordinates which run. It does no I/O and reads no clock.
package schedule

import (
	"fmt"
	"maps"
	"slices"

	"github.com/runnelhq/runnel/core/state"
)

// loads counts the runs of each usable worker.
type loads map[string]int

func loadsOf(s *state.State) loads {
	l := loads{}
	for _, id := range s.Cluster.Workers() {
		l[id] = 0
	}
	for _, f := range s.Flows {
		if _, usable := l[f.LastRun.Worker]; usable && f.LastRun.Resumes() {
			l[f.LastRun.Worker]++
		}
	}
	return l
}

func (l loads) least(among []string, prefer string) (best string) {
	for _, id := range slices.Sorted(maps.Keys(l)) {
		if len(among) > 0 && !slices.Contains(among, id) {
			continue
		} else if best == "" || l[id] < l[best] || l[id] == l[best] && id == prefer {
			best = id
		}
	}
	return best
}

// Pick returns the usable worker with the fewest runs, or "" if there is none. among, if
// set, lists those that may be picked, and prefer wins a tie.
func Pick(s *state.State, among []string, prefer string) string {
	return loadsOf(s).least(among, prefer)
}

// mostUnfit keeps a wrong password from being tried by every worker.
const mostUnfit = 2

// Instead returns a worker that may succeed where a run's own cannot start it, or "".
func Instead(s *state.State, run state.Run) string {
	if len(run.Unfit) >= mostUnfit {
		return ""
	}
	l := loadsOf(s)
	maps.DeleteFunc(l, func(id string, _ int) bool { return id == run.Worker || slices.Contains(run.Unfit, id) })
	return l.least(run.Among, "")
}

// Moves returns the commands that give a worker to each run that has none, or has lost its own.
// A run whose worker is merely leaving is not among them, as that hands it back at a checkpoint.
func Moves(s *state.State) (moves []state.Command) {
	l := loadsOf(s)
	for _, name := range slices.Sorted(maps.Keys(s.Flows)) {
		run := s.Flows[name].LastRun
		if !run.Resumes() || run.Worker != "" && !s.Cluster.Lost(run.Worker) {
			continue
		}
		move := &state.Assign{JobID: run.JobID, Term: run.Term, Worker: l.least(run.Among, "")}
		if run.Worker != "" {
			move.Cause = fmt.Sprintf("lost the worker %s", s.Cluster.NameOf(run.Worker))
		} else if move.Worker == "" {
			continue
		}
		if move.Worker != "" {
			l[move.Worker]++
		}
		moves = append(moves, state.Command{Flow: name, Assign: move})
	}
	return moves
}
