package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

// These tests do what users do between runs, or by a slip.

func TestARenamedFlowFileDoesNotDoubleItsRows(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.put("1.jsonl", ids(0, 3)...)
	p.runUntilIdle()
	must(t, os.Rename(filepath.Join(p.dir, flowFile), filepath.Join(p.dir, "renamed.json")))
	renamed := p.launch("run", "renamed.json", "--until-idle")
	renamed.wantExit(1)
	wantWords(t, renamed.stderr(), "name: "+flowName, "--fresh")
	wantRows(t, p.events(), ids(0, 3)...)
}

func TestANewTargetGetsNewRowsWithAWarningAndGuessesAnew(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.set("sink", obj{"table": "ice.db.first"})
	p.put("1.jsonl", `{"id":"one"}`)
	p.runUntilIdle()
	p.set("sink", obj{"table": "ice.db.events"})
	p.put("2.jsonl", `{"id":2}`)
	run := p.start("--until-idle")
	run.wantExit(0)
	wantWords(t, run.stderr(), "lacks rows", "--fresh")
	wantRows(t, p.events(), `{"id":2}`)
}

func TestATopicThatIsPutBackGoesOnFromItsPositions(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1, kfake.SeedTopics(1, "other"))
	produce(t, broker, 0, `{"id":0}`)
	must(t, broker.Produce("other", kafkabed.Values(0, `{"id":1}`)...))
	for i, name := range []string{topic, "other", topic} {
		// No group's offset stands in for the positions.
		p.set("source", obj{"topic": name, "groupId": fmt.Sprint("group", i)})
		p.runUntilIdle()
	}
	wantRows(t, p.events(), ids(0, 2)...)
}

func TestAnEditedPathLeavesTheOldFiles(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.put("old.jsonl", ids(0, 2)...)
	// The run fails once it knows of the file, and before it has read it.
	p.spec["operations"] = []obj{operation("FILTER", "misspelt > 0")}
	p.start("--until-idle").wait()
	delete(p.spec, "operations")

	p.put("new.jsonl", ids(2, 3)...)
	p.set("source", obj{"path": filepath.Join(p.input, "new*")})
	p.runUntilIdle()
	wantRows(t, p.events(), ids(2, 3)...)
	p.set("source", obj{"path": p.input})
	p.runUntilIdle()
	wantRows(t, p.events(), ids(0, 3)...)
}

func TestALinkAndTheDataDirectoryAreNotInput(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.dataDir = filepath.Join(p.input, "data")
	p.put("1.jsonl", ids(0, 3)...)
	must(t, os.Symlink("1.jsonl", filepath.Join(p.input, "latest.jsonl")))
	wantCounts(t, p.runUntilIdle(), 3, nil)
	wantCounts(t, p.runUntilIdle(), 0, nil)
}

func TestAValueThatAFilterReadsNeverMovesToASibling(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.set("sink", obj{"typeChange": "column"})
	p.spec["operations"] = []obj{operation("FILTER", "amount > 50")}
	p.put("1.jsonl", `{"amount":60,"n":1}`)
	p.runUntilIdle()
	p.put("2.jsonl", `{"amount":70.5,"n":2}`, `{"amount":80,"n":2.5}`)
	wantCounts(t, p.runUntilIdle(), 1, map[string]int{"schema_mismatch": 1})
	wantRows(t, p.events(), `{"amount":60,"n":1,"n__double":null}`, `{"amount":80,"n":null,"n__double":2.5}`)
}

func TestRejectsAreClearedOnlyIfShownWhole(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.put("1.jsonl", `{"id":1}`, "broken")
	p.runUntilIdle()
	p.launch("flows", "rejects", flowName, "--clear").wantExit(2)
	if got := p.output("flows", "rejects", flowName, "--raw", "--clear"); got != "broken\n" || len(p.rejects()) > 0 {
		t.Errorf("printed %q, and kept %v", got, p.rejects())
	}
}

func TestADurationThatEndsInAnOutageFails(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.readKafka(1).Close()
	p.spec["durationMs"] = 6000
	run := p.start()
	run.wantExit(1)
	wantWords(t, run.status().ErrorMessage, "durationMs ran out")
}

func TestOneStopSignalledTwiceStillCommits(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.spec["checkpointIntervalMs"] = 3_600_000
	p.put("1.jsonl", ids(0, 3)...)
	hub := p.start("--progress-interval", "50ms")
	hub.awaitLog("progress", "rows=3")
	hub.signal(syscall.SIGTERM)
	hub.signal(syscall.SIGINT)
	hub.wantExit(0)
	wantRows(t, p.events(), ids(0, 3)...)
}

func TestASyntaxErrorQuotesNoValue(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	for i, value := range []string{"*hunter22", "!hunter22 [", "|hunter22", `"hunter22`, "@hunter22", "&hunter22: {"} {
		name := fmt.Sprint(i, ".yaml")
		must(t, os.WriteFile(filepath.Join(p.dir, name), []byte("source:\n  password: "+value+"\n"), 0o644))
		c := p.launch("flows", "validate", name)
		if c.wantExit(2); strings.Contains(c.stderr(), "unter22") {
			t.Errorf("%s gives %s", value, c.stderr())
		}
	}
}
