package conformance

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/runnelhq/runnel/sdk"
)

// sourceFlaws gives each broken toy the case that it must fail, and how.
var sourceFlaws = []struct {
	flaw, fails, pattern string
	// patience is short where the failure is that it runs out.
	patience time.Duration
}{
	{flaw: "acks-early", fails: "discard", pattern: "lost"},
	{flaw: "discards-past-the-ack", fails: "discard", pattern: "lost"},
	{flaw: "discards-past-the-ack", fails: "repeated-ack", pattern: "lost"},
	{flaw: "skips-on-resume", fails: "kill-new", pattern: "lost"},
	{flaw: "skips-on-resume", fails: "kill-running", pattern: "lost"},
	{flaw: "doubles-on-resume", fails: "every-record", pattern: "doubled"},
	{flaw: "resumes-from-the-ack", fails: "lost-ack", pattern: "doubled"},
	{flaw: "position-ahead-of-its-rows", fails: "resume", pattern: "lost"},
	{flaw: "position-behind-its-rows", fails: "resume", pattern: "doubled"},
	{flaw: "finishes-when-bounded", fails: "live", pattern: "lost"},
	{flaw: "reorders", fails: "order", pattern: "out of order"},
	{flaw: "loses-precision", fails: "types", pattern: "9007199254740992.*9007199254740993"},
	{flaw: "drops-new-fields", fails: "schema-change", pattern: "late = null"},
	{flaw: "one-batch", fails: "many-rows", pattern: "MiB: cut batches"},
	{flaw: "buffers-without-bound", fails: "back-pressure", pattern: "memory grew"},
	{flaw: "cannot-read-old-state", fails: "previous-version", pattern: "invalid syntax"},
	{flaw: "waits-for-an-ack", fails: "lost-ack", pattern: "in vain for a bounded Read", patience: 3 * time.Second},
	{flaw: "hangs", fails: "empty", pattern: "in vain for a bounded Read", patience: 3 * time.Second},
	{flaw: "ignores-cancellation", fails: "cancel", pattern: "fall idle", patience: 3 * time.Second},
}

func init() {
	toys["source-simple"] = func() sdk.Connector { return sourceToyConnector("", false) }
	toys["source-acking"] = func() sdk.Connector { return sourceToyConnector("", true) }
	toys["source-fixed-input"] = func() sdk.Connector { return sourceToyConnector("fixed-input", false) }
	for _, f := range sourceFlaws {
		toys["source-"+f.flaw] = func() sdk.Connector { return sourceToyConnector(f.flaw, true) }
	}
}

func TestSoundSourcesPass(t *testing.T) {
	for name, cases := range map[string]string{"source-simple": "", "source-acking": "/(types|ack|.*-ack|discard|kill-.*)$"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			binary := toyBinary(t, name)
			report := Test(t, Suite{Binary: binary, Previous: binary, Source: sourceToyFolder, Run: cases})
			if left := slices.DeleteFunc(report.With(NotChecked), func(name string) bool { return name == "source/secrets" }); len(left) > 0 {
				t.Errorf("not checked: %v", left)
			}
			if acked := slices.Contains(report.With(Passed), "source/lost-ack"); acked != (name == "source-acking") {
				t.Errorf("the cases of acks ran: %t", acked)
			}
		})
	}
}

func TestSourceOfFixedInputIsNotBlamed(t *testing.T) {
	s := Suite{Binary: toyBinary(t, "source-fixed-input"), Source: sourceToyFolder, Run: "/(every-record|live|resume|kill-new|cancel)$"}
	if report := Test(t, s); !slices.Contains(report.With(NotChecked), "source/live") {
		t.Errorf("want source/live not checked: %+v", report)
	}
}

func TestBrokenSourcesFail(t *testing.T) {
	for _, f := range sourceFlaws {
		t.Run(f.flaw+" fails "+f.fails, func(t *testing.T) {
			if _, err := os.Stat("/proc/self/stat"); err != nil && (f.fails == "back-pressure" || f.fails == "cancel") {
				t.Skip("memory and CPU time are read from /proc")
			}
			t.Parallel()
			s := Suite{Binary: toyBinary(t, "source-"+f.flaw), Previous: toyBinary(t, "source-acking"), Source: sourceToyFolder, Patience: f.patience}
			wantFailure(t, s, "source/"+f.fails, f.pattern)
		})
	}
}
