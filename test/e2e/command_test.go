package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/runnelhq/runnel/test/testbed"
)

// A command is a started runnel process, whose log is read as it is written.
type command struct {
	t       *testing.T
	process *testbed.Process
	pid     int
	// stdout may be read once the command has ended.
	stdout bytes.Buffer
	// logPipe is the test's copy of the command's stderr; see drainLog.
	logPipe *os.File
	drained chan struct{}

	mu   sync.Mutex
	log  []string
	trap *trap
}

// A trap acts on the first log line that it matches, in the goroutine that reads
// the log, since some checkpoint steps last less than a millisecond.
type trap struct {
	match  func(line string) bool
	act    func(c *command)
	sprung chan struct{}
}

func newTrap(match func(line string) bool, act func(c *command)) *trap {
	return &trap{match: match, act: act, sprung: make(chan struct{})}
}

func startCommand(t *testing.T, dir string, env []string, first *trap, args ...string) *command {
	t.Helper()
	log, logPipe, err := os.Pipe()
	must(t, err)
	c := &command{t: t, logPipe: logPipe, drained: make(chan struct{}), trap: first}
	t.Cleanup(func() { logPipe.Close() })

	cmd := exec.Command(runnel(t), args...)
	// Whoever runs the tests may be signed in to a real server. Of two values, the later counts.
	env = append([]string{"XDG_CONFIG_HOME=" + filepath.Join(dir, ".config")}, env...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, testbed.Env(env...), &c.stdout, logPipe
	// A session of its own marks the plugins as this command's after it has died.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	c.process = testbed.Start(t, cmd, syscall.SIGKILL)
	c.pid = cmd.Process.Pid
	go c.readLog(log)
	return c
}

const drainMark = "\x00drained\n"

func (c *command) readLog(log io.ReadCloser) {
	defer log.Close()
	for lines := bufio.NewReader(log); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		line, isMark := strings.CutSuffix(line, drainMark)
		if line != "" {
			c.record(line)
		}
		if isMark {
			c.drained <- struct{}{}
		}
	}
}

func (c *command) record(line string) {
	c.mu.Lock()
	c.log = append(c.log, line)
	t := c.trap
	caught := t != nil && t.match(line)
	if caught {
		c.trap = nil
	}
	c.mu.Unlock()
	if caught {
		t.act(c)
		close(t.sprung)
	}
}

// drainLog returns every line written so far. It sends a mark down the pipe
// behind them, and waits for it to come out.
func (c *command) drainLog() []string {
	c.t.Helper()
	_, err := c.logPipe.WriteString(drainMark)
	must(c.t, err)
	<-c.drained
	return c.lines()
}

// lines returns the lines that have been read so far.
func (c *command) lines() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.log)
}

func (c *command) stderr() string { return strings.Join(c.drainLog(), "") }

// fatalf ends the test, and shows how the command's log ends.
func (c *command) fatalf(format string, args ...any) {
	c.t.Helper()
	log := c.drainLog()
	c.t.Logf("the log of %v ends:\n%.8000s", c.process.Cmd.Args[1:], strings.Join(log[max(0, len(log)-30):], ""))
	c.t.Fatalf(format, args...)
}

// poll is testbed.Eventually, with the command's log when it gives up.
func (c *command) poll(what string, ok func() bool) {
	c.t.Helper()
	testbed.Eventually(logOnFatal{c.t, c}, what, ok)
}

type logOnFatal struct {
	testing.TB
	c *command
}

func (l logOnFatal) Fatalf(format string, args ...any) {
	l.Helper()
	l.c.fatalf(format, args...)
}

// await polls for something that needs the command to keep running.
func (c *command) await(what string, ok func() bool) {
	c.t.Helper()
	c.poll(what, func() bool {
		if c.process.Exited() {
			if c.drainLog(); !ok() {
				c.fatalf("runnel ended (%v) before %s", c.process.Cmd.ProcessState, what)
			}
			return true
		}
		return ok()
	})
}

// awaitLog waits for a log line that has all the words.
func (c *command) awaitLog(words ...string) {
	c.t.Helper()
	c.await("a log line with "+strings.Join(words, " and "), func() bool {
		return slices.ContainsFunc(c.lines(), func(line string) bool { return hasWords(line, words...) })
	})
}

// setTrap arms t for the lines to come.
func (c *command) setTrap(t *trap) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trap = t
}

// awaitTrap waits until t has acted.
func (c *command) awaitTrap(what string, t *trap) {
	c.t.Helper()
	select {
	case <-t.sprung:
	case <-c.process.Done():
		c.drainLog()
	case <-time.After(testbed.Patience):
	}
	select {
	case <-t.sprung:
	default:
		c.fatalf("runnel never came to %s", what)
	}
}

// wait returns the exit code, which is -1 after a fatal signal.
func (c *command) wait() int {
	c.t.Helper()
	select {
	case <-c.process.Done():
	case <-time.After(testbed.Patience):
		c.fatalf("runnel does not end")
	}
	return c.process.Cmd.ProcessState.ExitCode()
}

func (c *command) wantExit(code int) {
	c.t.Helper()
	if got := c.wait(); got != code {
		c.fatalf("exit code %d, want %d; stdout: %.2000s", got, code, &c.stdout)
	}
}

func (c *command) signal(sig syscall.Signal) {
	_ = c.process.Cmd.Process.Signal(sig) // If it has ended, the next wait says so.
}

// stop ends a run as Ctrl-C does: a terminal signals the whole process group.
func (c *command) stop() status {
	c.t.Helper()
	if c.process.Exited() {
		c.fatalf("runnel ended (%v) before it was stopped", c.process.Cmd.ProcessState)
	}
	must(c.t, syscall.Kill(-c.pid, syscall.SIGINT))
	c.wantExit(0)
	return c.status()
}

// status is the last line of runnel run --json. Its counts are of that run.
type status struct {
	JobID, Name, Status                                    string
	ProcessedRows, RejectedRows, SkippedRows, FilteredRows int
	RejectsByReason                                        map[string]int
	SourceLag, LastCompletedCheckpointID                   int
	DataLossEvents, RetryCount                             int
	ErrorMessage, ErrorSinkError                           string
}

func (c *command) status() status {
	c.t.Helper()
	out := strings.TrimSpace(c.stdout.String())
	var s status
	if err := json.Unmarshal([]byte(out[strings.LastIndexByte(out, '\n')+1:]), &s); err != nil {
		c.fatalf("the last line of stdout is no job status: %v\n%.2000s", err, out)
	}
	return s
}
