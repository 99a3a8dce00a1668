package conformance

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed"
)

// toys are plugins, sound and broken, by name. Under a link of its name, the test's binary is that toy.
var toys = map[string]func() sdk.Connector{}

func TestMain(m *testing.M) {
	if toy, ok := toys[filepath.Base(os.Args[0])]; ok {
		sdk.Serve(toy())
		return
	}
	m.Run()
}

func toyBinary(t *testing.T, name string) string {
	t.Helper()
	self, err := os.Executable()
	link := filepath.Join(t.TempDir(), name)
	if err == nil {
		err = os.Symlink(self, link)
	}
	if _, known := toys[name]; err != nil || !known {
		t.Fatalf("toy %s: %v", name, err)
	}
	return link
}

// wantFailure runs one case, which must fail with a report that matches a pattern.
func wantFailure(t *testing.T, s Suite, name, pattern string) {
	t.Helper()
	s.Run = "^" + regexp.QuoteMeta(name) + "$"
	if s.Patience == 0 {
		s.Patience = 10 * time.Second
	}
	if testbed.Racing() {
		s.Patience *= 6
	}
	report, err := Run(t.Context(), s, nil)
	if err != nil || !slices.Equal(report.With(Failed), []string{name}) {
		t.Fatalf("want only %s to fail: %+v, %v", name, report, err)
	}
	result := report.Results[len(report.Results)-1]
	if !regexp.MustCompile(pattern).MatchString(result.Detail) || result.Promise == "" || len(result.Steps) == 0 || result.Seed == 0 {
		t.Errorf("want %q, a promise, steps and a seed in: %s", pattern, result.Explain())
	}
}
