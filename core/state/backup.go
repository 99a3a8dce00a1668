package state

import "errors"

// Backup holds the settings and the history of backups.
type Backup struct{}

// BackupCommand is one change to those, or a restore.
type BackupCommand struct{}

func (*State) applyBackup(*BackupCommand) error { return errors.New("an empty command") }
