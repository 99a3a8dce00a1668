package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/runnelhq/runnel/core/secret"
)

func TestOnlyAnAbsentServerThatNobodyNamedIsExplained(t *testing.T) {
	refused := fmt.Errorf("reach the hub: %w", syscall.ECONNREFUSED)
	for _, c := range []struct {
		remembered bool
		err        error
		explained  bool
	}{{true, refused, true}, {false, refused, false}, {true, errors.New("no such flow"), false}, {true, nil, false}} {
		got := (&hub{remembered: c.remembered}).explainServer(c.err)
		if !errors.Is(got, c.err) || strings.Contains(fmt.Sprint(got), "--data-dir") != c.explained {
			t.Errorf("%+v gives %v", c, got)
		}
	}
}

func TestAKeyFileIsNamedOnlyIfItIsInUseAndNotTheBackups(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, secret.KeyFile)
	if err := os.WriteFile(file, []byte("the hub's\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ given, server, variable, want string }{
		{given: "the backup's", want: file},
		{given: "the hub's"},
		{given: ""},
		{given: "the backup's", server: "http://hub"},
		{given: "the backup's", variable: "a third"},
	} {
		t.Setenv("RUNNEL_MASTER_KEY", c.variable)
		if got := (&hub{dataDir: dir, server: c.server}).otherKeyFile(c.given); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}
