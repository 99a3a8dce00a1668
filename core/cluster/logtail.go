package cluster

import (
	"strings"
	"sync"
)

const (
	// TailLines is how many lines a [LogTail] keeps.
	TailLines   = 2000
	longestLine = 4 << 10
)

// LogTail keeps the last lines of a server's own log, for other nodes to show. Each write must be whole lines.
type LogTail struct {
	mu      sync.Mutex
	lines   [TailLines]string
	written int
}

func (t *LogTail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for line := range strings.Lines(string(p)) {
		t.lines[t.written%TailLines] = strings.Clone(strings.TrimSuffix(line[:min(len(line), longestLine)], "\n"))
		t.written++
	}
	return len(p), nil
}

// Last returns up to count lines, oldest first. A nil LogTail has none.
func (t *LogTail) Last(count int) []string {
	lines := []string{}
	if t == nil {
		return lines
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := t.written - min(count, t.written, TailLines); i < t.written; i++ {
		lines = append(lines, t.lines[i%TailLines])
	}
	return lines
}
