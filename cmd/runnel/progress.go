package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/sdk/client"
)

// screen keeps one live line at the bottom of a terminal, below all other output.
type screen struct {
	live bool
	mu   sync.Mutex
	line string
}

const clearLine = "\r\x1b[K"

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func newScreen() *screen { return &screen{live: isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb"} }

func (s *screen) show(line string) {
	if !s.live {
		return
	}
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 {
		line = runewidth.Truncate(line, width-1, "…")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.line = line
	fmt.Fprint(os.Stderr, clearLine, line)
}

// above returns a writer of whole lines to f that leaves the live line intact.
func (s *screen) above(f *os.File) io.Writer {
	if !s.live || !isTerminal(f) {
		return f
	}
	return linesAbove{s, f}
}

type linesAbove struct {
	*screen
	out *os.File
}

func (l linesAbove) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprint(os.Stderr, clearLine)
	defer fmt.Fprint(os.Stderr, l.line)
	return l.out.Write(p)
}

// progress shows a run's counts: live on a terminal, and now and then in the log.
type progress struct {
	screen   *screen
	log      hclog.Logger
	logEvery time.Duration

	shown, logged sample
	rate          int64
}

type sample struct {
	at   time.Time
	rows int64
}

// rateTo moves the sample on, and returns the rows a second on the way.
func (s *sample) rateTo(now time.Time, rows int64) int64 {
	rate := float64(rows-s.rows) / now.Sub(s.at).Seconds()
	*s = sample{now, rows}
	return max(int64(rate), 0)
}

func (p *progress) start(now time.Time) { p.shown.at, p.logged.at = now, now }

func (p *progress) period() time.Duration {
	if p.screen.live {
		return min(p.logEvery, 250*time.Millisecond)
	}
	return p.logEvery
}

func (p *progress) update(now time.Time, s client.JobStatus) {
	if now.Sub(p.shown.at) >= time.Second || p.shown.rows == 0 {
		p.rate = p.shown.rateTo(now, s.ProcessedRows)
	}
	line := fmt.Sprintf("%s: %s · %s rows/s · lag %s · checkpoint %d", s.Name, countsOf(s), grouped(p.rate), lagOf(s), s.LastCompletedCheckpointID)
	line = strings.Join(append([]string{line}, tablesOf(s)...), " · ")
	if s.Phase != engine.PhaseReading {
		line = fmt.Sprintf("%s %s: %s %s", s.Name, s.Phase, countsOf(s), printable(s.ErrorMessage))
	}
	p.screen.show(line)

	if now.Sub(p.logged.at) >= p.logEvery-p.period()/2 {
		fields := []any{
			"phase", s.Phase, "rows", s.ProcessedRows, "rowsPerSecond", p.logged.rateTo(now, s.ProcessedRows),
			"rejected", s.RejectedRows, "lag", lagOf(s), "checkpoint", s.LastCompletedCheckpointID,
		}
		if notes := tablesOf(s); len(notes) > 0 {
			fields = append(fields, "tables", strings.Join(notes, ", "))
		}
		p.log.Info("progress", fields...)
	}
}

func countsOf(s client.JobStatus) string {
	parts := []string{counted(s.ProcessedRows, "row")}
	for _, c := range []struct {
		n    int64
		what string
	}{{s.FilteredRows, "filtered out"}, {s.SkippedRows, "skipped"}, {s.DataLossEvents, "gaps in the source"}, {s.RejectedRows, "rejected"}} {
		if c.n > 0 {
			parts = append(parts, grouped(c.n)+" "+c.what)
		}
	}
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(s.RejectsByReason)) {
		reasons = append(reasons, reason+" "+grouped(s.RejectsByReason[reason]))
	}
	if len(reasons) == 0 {
		return strings.Join(parts, ", ")
	}
	return strings.Join(parts, ", ") + " (" + strings.Join(reasons, ", ") + ")"
}

// tablesOf counts the tables that are not simply streaming.
func tablesOf(s client.JobStatus) (notes []string) {
	counts := map[string]int64{}
	for _, d := range s.Datasets {
		if counts[d.State]++; d.Diverged {
			counts["diverged"]++
		}
	}
	for _, state := range []string{"loading", "parked", "diverged"} {
		if counts[state] > 0 {
			notes = append(notes, counted(counts[state], "table")+" "+state)
		}
	}
	return notes
}

func lagOf(s client.JobStatus) string {
	var parts []string
	if s.SourceLag != nil {
		parts = append(parts, grouped(*s.SourceLag)+" rec")
	} else if s.SourceLagBytes != nil {
		parts = append(parts, sizeOf(*s.SourceLagBytes))
	}
	if s.SourceLagMs != nil {
		parts = append(parts, roundTime(time.Duration(*s.SourceLagMs)*time.Millisecond).String())
	}
	if len(parts) == 0 {
		return "unknown"
	}
	return strings.Join(parts, " · ")
}
