package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var programs struct {
	once sync.Once
	dir  string
	err  error
}

// Runnel returns the path of the hub's program, with the plugins beside it. They are built once for
// all tests, unless RUNNEL_E2E_BIN names their folder. The package's TestMain calls [RemovePrograms].
func Runnel(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("RUNNEL_E2E_BIN"); dir != "" {
		return filepath.Join(dir, "runnel")
	}
	programs.once.Do(func() {
		if programs.dir, programs.err = os.MkdirTemp("", "runnel-e2e-"); programs.err != nil {
			return
		}
		cmd := exec.Command("go", "build", "-o", programs.dir, "./cmd/...")
		cmd.Dir = Checkout(t)
		if out, err := cmd.CombinedOutput(); err != nil {
			programs.err = fmt.Errorf("go build: %w\n%s", err, out)
		}
	})
	if programs.err != nil {
		t.Fatal(programs.err)
	}
	return filepath.Join(programs.dir, "runnel")
}

// RemovePrograms removes what [Runnel] has built.
func RemovePrograms() { _ = os.RemoveAll(programs.dir) }
