package backup

import (
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // so that every node knows the same zones

	"github.com/robfig/cron/v3"

	"github.com/runnelhq/runnel/core/state"
)

// ParseCron reads five fields, or a word such as @daily. Its times are in UTC, unless
// it begins with CRON_TZ= and a zone.
func ParseCron(text string) (cron.Schedule, error) {
	fields := strings.Fields(text)
	if len(fields) == 0 || !strings.HasPrefix(fields[0], "CRON_TZ=") && !strings.HasPrefix(fields[0], "TZ=") {
		fields = append([]string{"CRON_TZ=UTC"}, fields...)
	}
	if len(fields) == 1 {
		return nil, errors.New("it has no fields")
	} else if strings.HasSuffix(fields[0], "=Local") {
		return nil, errors.New("nodes may differ in their local time; name a zone")
	}
	return cron.ParseStandard(strings.Join(fields, " "))
}

// Due is when scheduled backups are to be made. A time is zero if there is to be none.
type Due struct{ Interval, Cron, Retry time.Time }

// DueOf reckons from the last scheduled backups, not from the present. So one that was
// missed while the cluster was down is due at once, and only once.
func DueOf(b state.Backup) (due Due) {
	if b.IntervalMs > 0 {
		due.Interval = time.UnixMilli(b.IntervalFrom + b.IntervalMs)
	}
	if schedule, err := ParseCron(b.Cron); err == nil {
		due.Cron = schedule.Next(time.UnixMilli(b.CronFrom))
	}
	if b.RetryAt > 0 {
		due.Retry = time.UnixMilli(b.RetryAt)
	}
	return due
}

// Next returns the first of the times, and its trigger.
func (d Due) Next() (at time.Time, trigger string) {
	triggers := []string{state.ByCron, state.ByInterval, state.ByRetry}
	for i, t := range []time.Time{d.Cron, d.Interval, d.Retry} {
		if !t.IsZero() && (at.IsZero() || t.Before(at)) {
			at, trigger = t, triggers[i]
		}
	}
	return at, trigger
}

// Begin starts a run that serves every schedule which is due at its start.
func (d Due) Begin(run state.BackupRun, revision uint64) *state.BeginBackup {
	reached := func(t time.Time) bool { return !t.IsZero() && t.UnixMilli() <= run.Start }
	return &state.BeginBackup{Run: run, Revision: revision, Interval: reached(d.Interval), Cron: reached(d.Cron)}
}
