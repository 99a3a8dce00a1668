package conformance

import (
	"context"
	cryptorand "crypto/rand"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk/host"
)

// A trial is one run of one case. Like a test's, its methods that end it may be
// called only from the case's own goroutine.
type trial struct {
	Suite
	ctx       context.Context
	role      role
	described host.Description
	random    *rand.Rand
	cleanups  []func()

	mu     sync.Mutex
	result Result
	log    strings.Builder
}

// try runs a case, unless it does not apply.
func try(ctx context.Context, s Suite, described host.Description, r role, c testCase) (result Result, applied bool) {
	ctx, cancel := context.WithCancel(ctx)
	name, began := string(r)+"/"+c.name, time.Now()
	// Each case has its own stream, so that it runs the same alone.
	stream := fnv.New64a()
	_, _ = stream.Write([]byte(name))
	t := &trial{
		Suite: s, ctx: ctx, role: r, described: described, random: rand.New(rand.NewPCG(s.Seed, stream.Sum64())),
		result: Result{Case: name, Promise: c.promise, Outcome: Passed, Seed: s.Seed},
	}
	applied = true
	var running sync.WaitGroup
	running.Go(func() {
		if applied = c.applies == nil || c.applies(t); applied {
			c.run(t)
		}
	})
	running.Wait()
	cancel()
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}

	lines := slices.Collect(strings.Lines(t.logged()))
	t.mu.Lock()
	defer t.mu.Unlock()
	result = t.result
	if result.Seconds = time.Since(began).Seconds(); result.Outcome != Failed {
		result.Steps = nil
		return result, applied
	}
	for _, line := range lines[max(0, len(lines)-10):] {
		result.Log = append(result.Log, fmt.Sprintf("%.300s", strings.TrimSpace(line)))
	}
	return result, applied
}

// step notes what the case does next, for a failure's report.
func (t *trial) step(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.result.Steps = append(t.result.Steps, fmt.Sprintf(format, args...))
}

// forgetSteps starts the report's steps anew, for a case of independent rounds.
func (t *trial) forgetSteps() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.result.Steps = nil
}

func (t *trial) end(o Outcome, detail string) {
	t.mu.Lock()
	t.result.Outcome, t.result.Detail = o, detail
	t.mu.Unlock()
	runtime.Goexit()
}

// failf ends the case: the plugin has broken its promise.
func (t *trial) failf(format string, args ...any) { t.end(Failed, fmt.Sprintf(format, args...)) }

// notChecked ends the case, and says what it would take to run it.
func (t *trial) notChecked(format string, args ...any) {
	t.end(NotChecked, fmt.Sprintf(format, args...))
}

func (t *trial) cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// attempt notes a step and makes its call, which may fail but not hang.
func (t *trial) attempt(step string, call func(ctx context.Context) error) error {
	t.step("%s", step)
	returned := make(chan error, 1)
	go func() { returned <- call(t.ctx) }()
	select {
	case err := <-returned:
		return err
	case <-time.After(t.Patience):
		t.failf("%s: no answer within %s", step, t.Patience)
		return nil
	}
}

// must is attempt for a call that has to succeed.
func (t *trial) must(step string, call func(ctx context.Context) error) {
	if err := t.attempt(step, call); err != nil {
		t.failf("%s: %v", step, err)
	}
}

// eventually waits for something that the plugin does in its own time.
func (t *trial) eventually(what string, holds func() bool) {
	for deadline := time.Now().Add(t.Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) || t.ctx.Err() != nil {
			t.failf("waited %s in vain for %s", t.Patience, what)
		}
	}
}

// can reports whether the role declares an optional call.
func (t *trial) can(capability string) bool {
	return slices.Contains(t.declared().Capabilities, capability)
}

func (t *trial) declared() *host.Role { return t.described.RoleOf(t.role == sinkRole) }

// declares picks a case for the roles that serve an optional call.
func declares(capability string) func(*trial) bool {
	return func(t *trial) bool { return t.can(capability) }
}

func (t *trial) tempDir() string {
	dir, err := os.MkdirTemp("", "runnel-conformance-")
	if err != nil {
		t.failf("%v", err)
	}
	t.cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// newID is not seeded, so that a repeated run does not meet its own leavings.
func newID() string { return strings.ToLower(cryptorand.Text()[:16]) }

// plainSchema has the columns of most cases' records.
var plainSchema = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	{Name: "key", Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "text", Type: arrow.BinaryTypes.String, Nullable: true},
}, nil)

// setUp has the author's hook make a dataset for the role.
func (t *trial) setUp(schema *arrow.Schema) (Dataset, Settings) {
	var hook func(context.Context, Dataset) (Settings, error)
	if t.role == sinkRole && t.Sink != nil {
		hook = t.Sink.Setup
	} else if t.role == sourceRole && t.Source != nil {
		hook = t.Source.Setup
	}
	if hook == nil {
		t.notChecked("the test's config has no %s", t.role)
	}
	d := Dataset{Name: "conformance_" + newID(), Dir: t.tempDir(), Schema: schema}
	var settings Settings
	t.must("set up a dataset", func(ctx context.Context) (err error) {
		settings, err = hook(ctx, d)
		return err
	})
	return d, settings
}

// Write takes what the plugin's processes log.
func (t *trial) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.log.Write(p)
}

func (t *trial) logged() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.log.String()
}
