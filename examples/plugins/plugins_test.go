// Package plugins holds the example connectors to the conformance suite, and to their sizes.
package plugins

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"
	"testing"

	"github.com/runnelhq/runnel/conformance"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
	"github.com/runnelhq/runnel/test/testbed"
)

// hold checks an example: its length, what it links, its memory when idle, and the suite.
func hold(t *testing.T, name string, mostLines int, suite conformance.Suite, idle host.Config) {
	t.Helper()
	if text, err := os.ReadFile(name + "/main.go"); err != nil || bytes.Count(text, []byte("\n")) > mostLines {
		t.Errorf("want at most %d lines: %v", mostLines, err)
	}
	if deps, err := exec.Command("go", "list", "-deps", "./"+name).Output(); err != nil || bytes.Contains(deps, []byte("runnel/core")) {
		t.Errorf("it links the hub, or %v", err)
	}
	suite.Binary = conformance.Build(t, "./"+name)
	p, err := host.Launch(t.Context(), host.Options{Binary: suite.Binary})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	if err := p.Open(t.Context(), idle, sdk.Env{}); err != nil {
		t.Fatal(err)
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID())) // only Linux has it
	if peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); peak != nil {
		kB, _ := strconv.Atoi(string(peak[1]))
		if t.Logf("it idles in %d kB", kB); kB*1024 > 30e6 {
			t.Error("that is over 30 MB")
		}
	}
	if passed := conformance.Test(t, suite).With(conformance.Passed); len(passed) < 10 {
		t.Errorf("only these passed: %v", passed)
	}
}

func withCommands(t *testing.T, text string) (s conformance.Suite) {
	t.Helper()
	var commands conformance.Commands
	err := json.Unmarshal([]byte(text), &commands)
	if err == nil {
		err = commands.Fill(&s, ".")
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestLines(t *testing.T) {
	t.Parallel()
	suite := withCommands(t, `{"source": {"settings": {"path": "${DIR}/in"}, "setup": "touch \"$DIR/in\"", "seed": "cat >> \"$DIR/in\""}}`)
	hold(t, "lines", 40, suite, host.Config{})
}

func TestWebhook(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	posted := map[string][]json.RawMessage{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var rows []json.RawMessage
		if err := json.NewDecoder(r.Body).Decode(&rows); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
		mu.Lock()
		defer mu.Unlock()
		posted[r.URL.Path[1:]] = append(posted[r.URL.Path[1:]], rows...)
	}))
	defer server.Close()
	hold(t, "webhook", 40, conformance.Suite{Sink: &conformance.Sink{
		Setup: func(_ context.Context, d conformance.Dataset) (conformance.Settings, error) {
			return conformance.Settings{"url": server.URL + "/" + d.Name}, nil
		},
		Read: func(_ context.Context, d conformance.Dataset) ([]json.RawMessage, error) {
			mu.Lock()
			defer mu.Unlock()
			return posted[d.Name], nil
		},
	}}, host.Config{Sink: true})
}

func TestJsonb(t *testing.T) {
	t.Parallel()
	url := testbed.Postgres(t)
	psql := fmt.Sprintf("%s -XAtq '%s' -c ", testbed.Tool(t, "psql"), url)
	const tables = `"CREATE TABLE $NAME (doc jsonb);
		CREATE TABLE IF NOT EXISTS markers (key text PRIMARY KEY, generation bigint DEFAULT 0, n bigint DEFAULT 0)"`
	suite := withCommands(t, fmt.Sprintf(`{"sink": {"settings": {"url": %q, "table": "${NAME}"}, "setup": %q, "read": %q}}`,
		url, psql+tables, psql+`"SELECT doc FROM $NAME"`))
	hold(t, "jsonb", 80, suite, host.Config{Sink: true, Settings: fmt.Appendf(nil, `{"url": %q}`, url)})
}
