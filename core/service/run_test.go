package service

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/catalog"
	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/flow"
)

type outcome struct {
	engine.Status
	err          error
	log, console string
	rejects      []string
}

func run(t *testing.T, dir, source, sink, more string) outcome {
	t.Helper()
	var log, console bytes.Buffer
	s := New(Options{DataDir: dir, Plugins: catalog.Plugins{}, Console: &console, Log: hclog.New(&hclog.LoggerOptions{Output: &log})})
	text := fmt.Sprintf("sink: {type: toy, does: %s}\nsource: {type: toy, password: hunter22, does: %s}\nmaxRetries: 1\n%s", sink, source, more)
	spec, err := flow.Parse([]byte(text), flow.Options{File: "f.yaml"})
	if err := errors.Join(err, s.AddPlugin(t.Context(), os.Args[0])); err != nil {
		t.Fatal(err)
	}
	prepared, err := s.Prepare(t.Context(), spec)
	if err != nil {
		return outcome{err: err}
	}
	r, err := s.Start(t.Context(), prepared, StartOptions{UntilIdle: true})
	if err != nil {
		t.Fatal(err)
	}
	o := outcome{err: r.Execute(t.Context())}
	prepared.Close()
	err = r.Rejects().Each(t.Context(), func(e engine.Entry) error {
		payload, err := io.ReadAll(e.Payload)
		o.rejects = append(o.rejects, e.Reason+":"+string(payload))
		return err
	})
	if err := errors.Join(err, s.Close()); err != nil {
		t.Fatal(err)
	}
	o.Status, o.log, o.console = r.Status(), log.String(), console.String()
	return o
}

// The checkpoint's part of the case plugin-message-size.
func TestAStateOf5MiBPassesBothWays(t *testing.T) {
	dir := t.TempDir()
	if o := run(t, dir, "", "", ""); o.err != nil || o.console != "{\"id\":1}\n{\"id\":2}\n{\"id\":3}\n" {
		t.Fatalf("%+v", o)
	}
	if o := run(t, dir, "", "", ""); o.err != nil || o.console != "" || !strings.Contains(o.log, "resumed: intact=true") {
		t.Fatalf("%+v", o)
	}
}

func TestKindsEventsAndAbsentCellsReachASinkThatTakesThem(t *testing.T) {
	if o := run(t, t.TempDir(), "changes", "changes", ""); o.err != nil || !strings.HasPrefix(o.console, "truncate\n[-U +U -D] map[v:[4]] [id]\n") {
		t.Errorf("%+v", o)
	}
	appended := regexp.MustCompile(`^\{"__op":"t".*\n\{"id":1,"v":8,"__op":"u".*\n\{"id":1,"v":null,"__op":"d".*\n$`)
	if o := run(t, t.TempDir(), "changes", "", ""); o.err != nil || !appended.MatchString(o.console) {
		t.Errorf("%+v", o)
	}
	if o := run(t, t.TempDir(), "changes", "upserts", ""); o.err == nil || !strings.HasPrefix(o.err.Error(), "f.yaml:1: sink.type: the source emits -U rows") {
		t.Errorf("%+v", o)
	}
}

func TestRejectsOfSourceOperatorsAndSinkAreKeptWhole(t *testing.T) {
	o := run(t, t.TempDir(), "rejects", "refuses", "operations: [{type: SELECT, value: '6 / (id - 1) AS q'}]")
	want := []string{"a:small", "b:head" + string(big), "a:", `expression:{"id":1}`, `sink_refused:{"q":3}`}
	if o.err != nil || !slices.Equal(o.rejects, want) || o.console != "{\"q\":6}\n" || o.Counts.Processed != 1 || o.Counts.TotalRejected() != 5 {
		t.Fatalf("%v, %+v, %q, %.40q", o.err, o.Counts, o.console, o.rejects)
	}
}

func TestAPluginShowsNoSecretAndSeesNoForeignVariable(t *testing.T) {
	t.Setenv("CANARY", "tweet")
	o := run(t, t.TempDir(), "leaks", "", "")
	if o.err == nil || o.err.Error() != `toy: "***" was refused` || o.Retries != 0 {
		t.Errorf("%v", o.err)
	}
	if !strings.Contains(o.log, "login as ***") || strings.Contains(o.log, "hunter22") || strings.Contains(o.log, "tweet") {
		t.Errorf("%s", o.log)
	}
}

func TestAPluginsFailureNamesItsCause(t *testing.T) {
	for does, want := range map[string]string{
		"panics": "plugin toy ended (exit status 2): panic: out of toys (gave up after 1 retries",
		"blames": "f.yaml:2: source.does: no such thing",
	} {
		if o := run(t, t.TempDir(), does, "", ""); o.err == nil || !strings.HasPrefix(o.err.Error(), want) {
			t.Errorf("got %v, want %s", o.err, want)
		}
	}
}

func TestAPluginsChildrenEndWithIt(t *testing.T) {
	o := run(t, t.TempDir(), "forks", "", "")
	child := regexp.MustCompile(`forked: pid=(\d+)`).FindStringSubmatch(o.log)
	if o.err != nil || child == nil {
		t.Fatalf("%+v", o)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if stat, err := os.ReadFile("/proc/" + child[1] + "/stat"); err != nil || strings.Contains(string(stat), ") Z ") {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("still there: %s", stat)
		}
	}
}
