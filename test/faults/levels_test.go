package faults

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/runnelhq/runnel/test/testbed"
)

// levels follows what a node uses.
type levels struct {
	*hub
	node    *testbed.Node
	samples map[string][]float64
}

func (h *hub) watch(n *testbed.Node) *levels { return &levels{h, n, map[string][]float64{}} }

func (l *levels) sample() {
	const mb = 1 << 20
	plugins := testbed.Processes(l.t, func(s testbed.ProcStat) bool { return s.Parent == l.node.Process.Cmd.Process.Pid })
	var largest, disk float64
	for _, pid := range plugins {
		var pages float64
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid)) // it may have ended
		_, _ = fmt.Sscan(string(text), new(int), &pages)
		largest = max(largest, pages*float64(os.Getpagesize()))
	}
	_ = filepath.Walk(l.node.DataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Name() == "plugins" {
			return filepath.SkipDir
		} else if err == nil {
			disk += float64(info.Size())
		}
		return nil // files come and go
	})
	for what, value := range map[string]float64{
		"MB of memory":             l.node.Metric("process_resident_memory_bytes") / mb,
		"MB of heap goal":          l.node.Metric("go_memstats_next_gc_bytes") / mb, // twice what is live, without mapped files
		"goroutines":               l.node.Metric("go_goroutines"),
		"open files":               l.node.Metric("process_open_fds"),
		"plugin processes":         float64(len(plugins)),
		"MB of its largest plugin": largest / mb,
		"MB of disk":               disk / mb,
	} {
		l.samples[what] = append(l.samples[what], value)
	}
}

// wantLevel compares the last quarter with the peak before it. What a node uses goes up and down with the flows that it is given.
func (l *levels) wantLevel() {
	for _, what := range slices.Sorted(maps.Keys(l.samples)) {
		all := l.samples[what]
		cut := len(all) * 3 / 4
		peak, late := slices.Max(all[:cut]), slices.Sorted(slices.Values(all[cut:]))
		if l.t.Logf("%s of %s: %.0f", what, l.node.Name, all); late[0] <= 0 || late[len(late)/2] > 1.1*peak {
			l.t.Errorf("%s did not level off", what)
		}
	}
}
