package host

import (
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Under nohup, a plugin that had yet to catch SIGHUP would outlive a killed hub.
func TestAPluginDoesNotInheritAnIgnoredHangup(t *testing.T) {
	signal.Ignore(syscall.SIGHUP)
	script := filepath.Join(t.TempDir(), "plugin")
	if err := os.WriteFile(script, []byte("#!/bin/sh\necho started >\"$0.log\"\nkill -HUP $$\necho survived >>\"$0.log\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := Launch(t.Context(), Options{Binary: script}); err == nil {
		t.Fatal("it is no plugin")
	}
	if log, _ := os.ReadFile(script + ".log"); strings.TrimSpace(string(log)) != "started" {
		t.Errorf("the plugin wrote %q", log)
	}
	// The hub itself still outlives one.
	_ = syscall.Kill(os.Getpid(), syscall.SIGHUP)
}
