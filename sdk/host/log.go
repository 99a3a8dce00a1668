package host

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
)

// longestLine bounds what is held of a plugin that never prints a newline.
const longestLine = 1 << 20

// logRelay turns what a plugin prints into the run's log lines, without secrets.
type logRelay struct {
	log    hclog.Logger
	redact func(string) string

	mu      sync.Mutex
	partial []byte
	// crash is the line that best explains an exit: a panic's, or else the first
	// that was not a log line.
	crash string
}

func (r *logRelay) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.partial = append(r.partial, p...)
	for {
		line, rest, whole := bytes.Cut(r.partial, []byte("\n"))
		if !whole && len(line) < longestLine {
			return len(p), nil
		}
		r.relay(line)
		r.partial = rest
	}
}

func (r *logRelay) relay(line []byte) {
	var entry map[string]any
	dec := json.NewDecoder(bytes.NewReader(line))
	dec.UseNumber()
	if dec.Decode(&entry) != nil || entry["@message"] == nil {
		text := r.redact(string(line))
		if strings.TrimSpace(text) == "" {
			return
		}
		if r.crash == "" || strings.HasPrefix(text, "panic: ") || strings.HasPrefix(text, "fatal error: ") {
			r.crash = text
		}
		r.log.Warn(text)
		return
	}
	level := hclog.LevelFromString(fmt.Sprint(entry["@level"]))
	if level == hclog.NoLevel {
		level = hclog.Info
	}
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		if !strings.HasPrefix(key, "@") {
			pairs = append(pairs, r.redact(key), r.redact(fmt.Sprint(entry[key])))
		}
	}
	r.log.Log(level, r.redact(fmt.Sprint(entry["@message"])), pairs...)
}

// lastWords returns ": " and the line that explains an exit, or nothing.
func (r *logRelay) lastWords() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.crash == "" {
		return ""
	}
	return fmt.Sprintf(": %.300s", r.crash)
}
