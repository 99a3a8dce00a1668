// Package e2e drives the built programs as a user would, and has PyIceberg judge
// the tables that they write. It imports none of the product's code.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/runnelhq/runnel/test/testbed"
)

// scratch holds the programs, which are built once for all tests.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "runnel-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

var build struct {
	once sync.Once
	err  error
}

// runnel returns the path of the hub's program, with the plugins beside it.
func runnel(t *testing.T) string {
	t.Helper()
	if dir := os.Getenv("RUNNEL_E2E_BIN"); dir != "" {
		return filepath.Join(dir, "runnel")
	}
	build.once.Do(func() {
		cmd := exec.Command("go", "build", "-o", scratch, "./cmd/...")
		cmd.Dir = testbed.Checkout(t)
		if out, err := cmd.CombinedOutput(); err != nil {
			build.err = fmt.Errorf("go build: %w\n%s", err, out)
		}
	})
	must(t, build.err)
	return filepath.Join(scratch, "runnel")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
