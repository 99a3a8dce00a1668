package testbed

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"sync"
	"testing"
)

// FindPython returns the path of a Python that has PyIceberg and pyarrow.
func FindPython() (string, error) { return findPython() }

var findPython = sync.OnceValues(func() (string, error) {
	python, err := FindTool("python3")
	if err != nil {
		return "", err
	}
	const probe = "from importlib.util import find_spec; assert find_spec('pyiceberg') and find_spec('pyarrow')"
	if exec.Command(python, "-c", probe).Run() != nil {
		return "", errors.New("PyIceberg is not installed")
	}
	return python, nil
})

// Python runs the source text script with PyIceberg, pyarrow and DuckDB at
// hand, and returns what it printed. The args start at sys.argv[1].
func Python(t testing.TB, script string, args ...string) string {
	t.Helper()
	python, err := FindPython()
	if err != nil {
		missing(t, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, python, append([]string{"-c", script}, args...)...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = Env(), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("python: %v\n%s", err, &stderr)
	}
	return string(out)
}
