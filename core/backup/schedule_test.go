package backup

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/runnelhq/runnel/core/state"
)

var midnight = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestIntervalAndCronNeitherDoubleNorLoseARun(t *testing.T) {
	s := state.New()
	s.Cluster.Nodes["n"] = &state.Node{ID: "n"}
	apply := func(c state.BackupCommand) error { return s.Apply(state.Command{Backup: &c}) }
	settings := state.BackupSettings{To: state.Location{Path: "/b"}, IntervalMs: 4 * time.Hour.Milliseconds()}
	must(t, apply(state.BackupCommand{At: midnight.UnixMilli(), Configure: &settings}))
	must(t, apply(state.BackupCommand{At: midnight.UnixMilli(), Cron: new("0 2,8 * * *")}))

	var trace []string
	for now := midnight; now.Day() == 1; now = now.Add(time.Minute) {
		due, revision, clock := DueOf(s.Backup), s.Backup.Revision, now.Format("15:04")
		if clock == "03:00" {
			must(t, apply(state.BackupCommand{At: now.UnixMilli(), Configure: &settings})) // which puts nothing off
		}
		at, trigger := due.Next()
		if down := now.Hour() >= 13 && now.Hour() < 22; down || at.After(now) {
			continue
		}
		run := state.BackupRun{ID: clock, Trigger: trigger, Node: "n", Start: now.UnixMilli()}
		must(t, apply(state.BackupCommand{Begin: due.Begin(run, revision)}))
		if clock == "02:00" {
			must(t, s.Apply(state.Command{Cluster: &state.ClusterCommand{Register: &state.Node{ID: "n"}}}))
		} else {
			status := map[bool]string{true: state.Failed, false: state.Completed}[clock == "12:00"]
			must(t, apply(state.BackupCommand{Run: clock, End: &state.BackupOutcome{Status: status, End: run.Start}}))
		}
		trace = append(trace, fmt.Sprint(clock, " ", trigger, " ", s.Backup.Run(clock).Status))
		if run.ID = "a deposed leader's"; apply(state.BackupCommand{Begin: due.Begin(run, revision)}) == nil {
			t.Fatalf("the backup of %s began twice", clock)
		}
	}
	const want = "02:00 cron INTERRUPTED, 02:01 retry COMPLETED, 04:00 interval COMPLETED, 08:00 cron COMPLETED, " +
		"12:00 interval FAILED, 12:10 retry COMPLETED, 22:00 interval COMPLETED"
	if got := strings.Join(trace, ", "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestCronIsInUTCUnlessItNamesAZone(t *testing.T) {
	for text, want := range map[string]string{
		"0 2 * * *": "02:00", " CRON_TZ=Asia/Seoul\t0 2 * * *": "17:00", "@hourly": "01:00",
		"": "", "CRON_TZ=UTC": "", "TZ=Local 0 2 * * *": "", "CRON_TZ=Mars 0 2 * * *": "", "0 0 2 * * *": "",
	} {
		got := ""
		if schedule, err := ParseCron(text); err == nil {
			got = schedule.Next(midnight.In(time.FixedZone("", 5*3600))).UTC().Format("15:04")
		}
		if got != want {
			t.Errorf("%q is first due at %q, want %q", text, got, want)
		}
	}
}
