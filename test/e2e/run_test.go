package e2e

import (
	"runtime"
	"syscall"
	"testing"
)

func TestSignalTakesALastCheckpoint(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*command){
		"ctrl-c":  func(hub *command) { hub.stop() },
		"sigterm": func(hub *command) { hub.signal(syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			p.keepRejects()
			p.spec["checkpointIntervalMs"] = 3_600_000
			p.put("1.jsonl", append(ids(0, 77), "broken")...)
			hub := p.start("--progress-interval", "50ms")
			hub.awaitLog("progress", "rows=77", "rejected=1", "lag=")

			stop(hub)
			hub.wantExit(0)
			if runtime.GOOS == "linux" && len(hub.plugins()) > 0 {
				t.Errorf("plugins %v outlived a clean stop", hub.plugins())
			}
			s := hub.status()
			wantCounts(t, s, 77, map[string]int{"json_parse": 1})
			if s.Status != "STOPPED" || s.Name != "flow-"+flowName || s.JobID == "" || s.LastCompletedCheckpointID == 0 || s.RetryCount != 0 {
				t.Errorf("status = %+v, want a named job, STOPPED after a checkpoint and no retry", s)
			}
			events, rejected := p.eventsAndRejected()
			wantRows(t, events, ids(0, 77)...)
			wantSame(t, "rejects", column(rejected, "__payload"), []string{"broken"})
			wantCounts(t, p.runUntilIdle(), 0, nil)
		})
	}
}

func TestOtherCommandsReachARunButASecondRunIsRefused(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.put("1.jsonl", `{"id":1}`, "broken")
	hub := p.start()
	p.awaitRows(hub, "ice.db.events", 1)

	second := p.launch("run", flowFile, "--until-idle")
	second.wantExit(1)
	wantWords(t, second.stderr(), p.dataDir, "is in use")

	wantWords(t, p.output("flows", "list", "--json"), `"`+flowName+`"`, "RUNNING")
	wantWords(t, p.output("flows", "show", flowName, "--json"), "ice.db.events", "RUNNING")
	wantSame(t, "rejects", payloads(p.rejects()), []string{"broken"})

	p.put("2.jsonl", `{"id":2}`)
	p.awaitRows(hub, "ice.db.events", 2)
	wantCounts(t, hub.stop(), 2, map[string]int{"json_parse": 1})
	if list := p.output("flows", "list", "--json"); !hasWords(list, flowName) || hasWords(list, "RUNNING") {
		t.Errorf("after the run, flows list gives %s", list)
	}
}

func TestSQL(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.put("1.jsonl", `{"id":1,"v":"a,b"}`, `{"id":2,"v":null}`, `{"id":3,"v":"c"}`)
	p.runUntilIdle()
	for _, test := range []struct{ query, format, want string }{
		{"SELECT COUNT(*) AS n FROM ice.db.events", "json", `{"n":3}` + "\n"},
		{"SELECT COUNT(*) AS n FROM ice.db.events WHERE v IS NOT NULL", "json", `{"n":2}` + "\n"},
		{"SELECT * FROM ice.db.events WHERE id = 2", "json", `{"id":2,"v":null}` + "\n"},
		{"SELECT v, id * 10 AS tens FROM ice.db.events WHERE id < 2", "csv", "v,tens\n\"a,b\",10\n"},
		{"SELECT 7 AS seven FROM ice.db.events LIMIT 2", "csv", "seven\n7\n7\n"},
	} {
		if got := p.output("sql", test.query, "--format", test.format); got != test.want {
			t.Errorf("%s gives %q, want %q", test.query, got, test.want)
		}
	}
	for query, want := range map[string]string{"SELECT * FROM ice.db.absent": "absent", "SELECT vv FROM ice.db.events": "vv"} {
		c := p.launch("sql", query)
		if c.wait() == 0 {
			t.Errorf("%s succeeds", query)
		}
		wantWords(t, c.stderr(), want)
	}
}
