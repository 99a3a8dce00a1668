package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	sampleEvery = 20 * time.Millisecond
	// ticksPerSecond is the unit of CPU times in /proc, fixed by Linux's ABI.
	ticksPerSecond = 100
)

// usage is what one command cost. Times are in seconds.
type usage struct {
	wall float64
	// cpu is exact, and covers the command and the children it waited for.
	cpu float64
	// cpuOf splits it by program, from samples, so each misses its last moments.
	cpuOf map[string]float64
	// brokerCPU is this process's own, which is the Kafka stand-in's at work.
	brokerCPU float64
	// peakBytes is the largest sum of VmHWM over processes that lived at once.
	// Their peaks need not coincide, so it errs on the high side. It is zero
	// where there is no /proc.
	peakBytes int64
	stdout    string
	stderr    string
}

// measure runs cmd to its end.
func measure(cmd *exec.Cmd) (usage, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = cmp.Or[io.Writer](cmd.Stdout, &stdout), &stderr
	ownBefore, start := ownCPU(), time.Now()
	if err := cmd.Start(); err != nil {
		return usage{}, err
	}
	var u usage
	ended := make(chan error)
	go func() {
		err := cmd.Wait()
		u.wall = time.Since(start).Seconds()
		ended <- err
	}()

	latest := map[string]sample{}
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			var sum int64
			for _, pid := range family(strconv.Itoa(cmd.Process.Pid)) {
				if s, ok := takeSample(pid); ok {
					latest[pid] = s
					sum += s.peakBytes
				}
			}
			u.peakBytes = max(u.peakBytes, sum)
		case err := <-ended:
			if err != nil {
				return u, fmt.Errorf("%w\n%s", err, &stderr)
			}
			u.cpu = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
			u.brokerCPU, u.stdout, u.cpuOf = ownCPU()-ownBefore, stdout.String(), map[string]float64{}
			u.stderr = stderr.String()
			for _, s := range latest {
				u.cpuOf[s.program] += s.cpu
			}
			return u, nil
		}
	}
}

func ownCPU() float64 {
	var r syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &r) // It fails only on bad arguments.
	return time.Duration(r.Utime.Nano() + r.Stime.Nano()).Seconds()
}

// family returns pid and its descendants.
func family(pid string) []string {
	pids := []string{pid}
	threads, _ := os.ReadDir("/proc/" + pid + "/task")
	for _, thread := range threads {
		for _, child := range strings.Fields(readProc(pid + "/task/" + thread.Name() + "/children")) {
			pids = append(pids, family(child)...)
		}
	}
	return pids
}

type sample struct {
	program   string
	cpu       float64
	peakBytes int64
}

// takeSample returns false if the process has ended.
func takeSample(pid string) (sample, bool) {
	program, _, _ := strings.Cut(readProc(pid+"/cmdline"), "\x00")
	stat := readProc(pid + "/stat")
	// The fields after the name start with the third; utime is the 14th.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	peakKB, err := strconv.ParseInt(strings.TrimSuffix(procField(pid+"/status", "VmHWM"), " kB"), 10, 64)
	if program == "" || len(fields) < 13 || err != nil {
		return sample{}, false
	}
	user, _ := strconv.ParseFloat(fields[11], 64)
	system, _ := strconv.ParseFloat(fields[12], 64)
	return sample{filepath.Base(program), (user + system) / ticksPerSecond, peakKB << 10}, true
}

// readProc returns the text of a file under /proc, or nothing if it is gone.
func readProc(name string) string {
	text, _ := os.ReadFile("/proc/" + name)
	return string(text)
}

// procField returns the value of the first "key: value" line of a file under /proc.
func procField(name, key string) string {
	for line := range strings.Lines(readProc(name)) {
		if k, value, _ := strings.Cut(line, ":"); strings.TrimSpace(k) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
