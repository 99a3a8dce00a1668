package testbed

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// NeedProc skips a test that calls [StatOf] or [Processes], where they cannot work.
func NeedProc(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("finding a hub's plugins needs Linux's /proc")
	}
}

// ProcStat is what /proc says of a process.
type ProcStat struct {
	State           string
	Parent, Session int
}

// StatOf returns false for a process that has ended, even if nobody has reaped it.
func StatOf(pid int) (ProcStat, bool) {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	if err != nil || len(fields) < 4 || fields[0] == "Z" || fields[0] == "X" {
		return ProcStat{}, false
	}
	parent, _ := strconv.Atoi(fields[1])
	session, _ := strconv.Atoi(fields[3])
	return ProcStat{fields[0], parent, session}, true
}

// Processes returns the pids of the live processes that match.
func Processes(t testing.TB, match func(ProcStat) bool) (pids []int) {
	t.Helper()
	entries, err := os.ReadDir("/proc")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if stat, alive := StatOf(pid); alive && match(stat) {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
