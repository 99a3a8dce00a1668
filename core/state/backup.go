package state

import (
	"errors"
	"slices"
)

// What starts a backup or a restore.
const (
	Manual     = "manual"
	ByInterval = "interval"
	ByCron     = "cron"
	ByRetry    = "retry"
)

// Interrupted is the status of a backup or a restore whose node went away.
const Interrupted = "INTERRUPTED"

const (
	backupRunsKept = 200
	// backupRetryMs is how soon a scheduled backup that failed is tried again.
	backupRetryMs = 10 * 60 * 1000
)

// Backup holds the settings and the history of backups. Times are epoch ms.
type Backup struct {
	// Tag is in the id of each backup that this cluster makes. No restore changes it.
	Tag string `json:"tag,omitempty"`
	BackupSettings
	// IntervalFrom and CronFrom are what the next scheduled backups are reckoned from.
	IntervalFrom int64 `json:"intervalFrom,omitempty"`
	CronFrom     int64 `json:"cronFrom,omitempty"`
	// RetryAt, if set, is when a scheduled backup that came to nothing is made up for.
	RetryAt int64 `json:"retryAt,omitempty"`
	// Revision rises whenever what is due may have changed.
	Revision uint64 `json:"revision,omitempty"`

	// Runs is the history, oldest first. Only the last can be running.
	Runs []BackupRun `json:"runs,omitempty"`
	// LastSuccess is the start of the last backup that was completed.
	LastSuccess int64 `json:"lastSuccess,omitempty"`
	// LastWhole is the id of the last that lacked no file. Retention spares it.
	LastWhole string `json:"lastWhole,omitempty"`
	// Staged is the state that the running restore is to swap in.
	Staged [][]byte `json:"staged,omitempty"`
}

// BackupSettings say where backups go, and when.
type BackupSettings struct {
	To Location `json:"to,omitzero"`
	// Keep is how many backups retention leaves.
	Keep       int    `json:"keep,omitempty"`
	IntervalMs int64  `json:"intervalMs,omitempty"`
	Cron       string `json:"cron,omitempty"`
}

// Configured reports whether backups have a place to go.
func (b BackupSettings) Configured() bool { return b.To != Location{} }

// BackupRun is one try at a backup, or at a restore.
type BackupRun struct {
	// ID is random. BackupID is the backup that it makes or restores.
	ID       string `json:"id"`
	BackupID string `json:"backupId"`
	Restore  bool   `json:"restore,omitempty"`
	Trigger  string `json:"trigger"`
	User     string `json:"user,omitempty"`
	Node     string `json:"node"`
	Start    int64  `json:"start"`
	// Swapped says that a restore has taken effect.
	Swapped bool `json:"swapped,omitempty"`
	BackupOutcome
}

// BackupOutcome is how a [BackupRun] has ended.
type BackupOutcome struct {
	Status string `json:"status"`
	End    int64  `json:"end,omitempty"`
	Bytes  int64  `json:"bytes,omitempty"`
	Error  string `json:"error,omitempty"`
	// Lost counts the files that a backup lacks, as the hub had lost them.
	Lost int `json:"lost,omitempty"`
	// Notes are what an admin should know of a run that did not fail.
	Notes []string `json:"notes,omitempty"`
}

// Active returns the backup or restore that is running, or nil.
func (b *Backup) Active() *BackupRun {
	if n := len(b.Runs); n > 0 && b.Runs[n-1].Status == Running {
		return &b.Runs[n-1]
	}
	return nil
}

// Restoring reports whether a restore is running. No file may be swept meanwhile, as
// the state does not name those that the restore has brought.
func (b *Backup) Restoring() bool { return b.Active() != nil && b.Active().Restore }

// Run finds a run in the history, or gives nil.
func (b *Backup) Run(id string) *BackupRun {
	if i := slices.IndexFunc(b.Runs, func(r BackupRun) bool { return r.ID == id }); i >= 0 {
		return &b.Runs[i]
	}
	return nil
}

// BackupCommand is one change to the settings, or one step of the run with the id Run.
type BackupCommand struct {
	// At is the sender's time.
	At int64 `json:"at"`
	// Tag is taken if the cluster has none.
	Tag string `json:"tag,omitempty"`
	// Configure sets all but the cron expression.
	Configure *BackupSettings `json:"configure,omitempty"`
	Cron      *string         `json:"cron,omitempty"`

	Run   string         `json:"run,omitempty"`
	Begin *BeginBackup   `json:"begin,omitempty"`
	Stage *StagePart     `json:"stage,omitempty"`
	Swap  bool           `json:"swap,omitempty"`
	End   *BackupOutcome `json:"end,omitempty"`
	// Renamed, with Swap, gives the names that the storage's connections have in the staged state.
	Renamed map[string]string `json:"renamed,omitempty"`
}

// BeginBackup starts a run, unless one is running or the settings have another revision.
type BeginBackup struct {
	Run      BackupRun `json:"run"`
	Revision uint64    `json:"revision"`
	// Interval and Cron say which schedules are due. One backup serves both.
	Interval bool `json:"interval,omitempty"`
	Cron     bool `json:"cron,omitempty"`
}

func (s *State) applyBackup(c *BackupCommand) error {
	b := &s.Backup
	switch {
	case c.Configure != nil || c.Cron != nil:
		return s.configureBackup(c)
	case c.Begin != nil:
		return s.beginBackup(c.Begin)
	case c.Stage != nil:
		return b.stage(c.Run, c.Stage)
	case c.Swap:
		return s.swapIn(c)
	case c.End != nil:
		b.end(b.Run(c.Run), *c.End)
		return nil
	}
	return errors.New("an empty command")
}

func (s *State) configureBackup(c *BackupCommand) error {
	b := &s.Backup
	next := b.BackupSettings
	if c.Configure != nil {
		next = *c.Configure
		next.Cron = b.Cron
	} else {
		next.Cron = *c.Cron
	}
	if key := ResourceKey(Connection, next.To.ConnectionID); next.To.ConnectionID != "" && s.Resources[key] == nil {
		return conflictf("%s was deleted meanwhile", key)
	}
	b.settle(next, c)
	return nil
}

// settle takes new settings. A schedule that stays as it is keeps its next time.
func (b *Backup) settle(next BackupSettings, c *BackupCommand) {
	if !next.Configured() {
		next = BackupSettings{}
	}
	if next.IntervalMs != b.IntervalMs {
		b.IntervalFrom = c.At
	}
	if next.Cron != b.Cron {
		b.CronFrom = c.At
	}
	if next.IntervalMs == 0 && next.Cron == "" {
		b.RetryAt = 0
	}
	if b.Tag == "" {
		b.Tag = c.Tag
	}
	b.BackupSettings = next
	b.Revision++
}

func (s *State) beginBackup(c *BeginBackup) error {
	b, run := &s.Backup, c.Run
	switch {
	case b.Run(run.ID) != nil:
		return nil // sent again
	case b.Active() != nil || b.Revision != c.Revision:
		return conflictf("another backup or restore has begun, or the settings have changed")
	case s.Cluster.Lost(run.Node):
		return errors.New("the cluster takes this node for down; use another")
	}
	if c.Interval {
		b.IntervalFrom = run.Start
	}
	if c.Cron {
		b.CronFrom = run.Start
	}
	run.Status = Running
	b.Runs = append(b.Runs[max(len(b.Runs)+1-backupRunsKept, 0):], run)
	b.Revision++
	return nil
}

// end records an outcome. A backup that was given up for interrupted may turn out whole.
func (b *Backup) end(run *BackupRun, outcome BackupOutcome) {
	if run == nil || run.Status != Running && (run.Status != Interrupted || outcome.Status != Completed) {
		return
	}
	if run.Swapped {
		outcome.Status, outcome.Error = Completed, ""
	}
	if run == b.Active() {
		b.Staged = nil
	}
	run.BackupOutcome = outcome
	b.Revision++
	switch {
	case run.Restore:
	case run.Status == Completed:
		b.LastSuccess, b.RetryAt = max(b.LastSuccess, run.Start), 0
		if run.Lost == 0 {
			b.LastWhole = run.BackupID
		}
	case run.Trigger == Manual || b.IntervalMs == 0 && b.Cron == "":
	case run.Status == Interrupted:
		b.RetryAt = run.Start
	default:
		b.RetryAt = run.End + backupRetryMs
	}
}

// dropOrphanedBackup ends the run of a node that c has shown to be lost, or to have started anew.
func (s *State) dropOrphanedBackup(c *ClusterCommand) {
	run := s.Backup.Active()
	if run != nil && (s.Cluster.Lost(run.Node) || c.Register != nil && c.Register.ID == run.Node) {
		s.Backup.end(run, BackupOutcome{Status: Interrupted, Error: "node " + s.Cluster.NameOf(run.Node) + " went away"})
	}
}
