package service

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/files"
	"github.com/runnelhq/runnel/core/joblog"
	"github.com/runnelhq/runnel/core/state"
)

// openStorage is called once the node is open.
func (s *Service) openStorage() {
	dir := s.opts.DataDir
	s.files = files.Local(dir)
	s.auditLog, s.jobLogs = audit.Open(filepath.Join(dir, "audit"), s.opts.Log), joblog.Open(filepath.Join(dir, "logs"))
}

// storageShared reports whether the files that checkpoints name outlive the node that wrote them.
func (s *Service) storageShared() bool { return false }

// sweep removes the logs and folders of what the history has forgotten.
func (s *Service) sweep() {
	root := filepath.Join(s.opts.DataDir, engine.FlowsFolder)
	folders, _ := os.ReadDir(root) // first, so that a flow made meanwhile is not among them
	known := map[string]bool{}
	var latest int64
	s.node.View(func(all *state.State) {
		for _, f := range all.Flows {
			known[f.ID], known[f.LastRun.JobID] = true, true
		}
		for _, run := range all.History {
			known[run.JobID] = true
		}
		latest = all.LastStart
	})
	err := s.jobLogs.Sweep(func(id string) bool { return known[id] || state.JobNumber(id) > latest })
	for _, folder := range folders {
		if !known[folder.Name()] {
			err = errors.Join(err, os.RemoveAll(filepath.Join(root, folder.Name())))
		}
	}
	if err != nil {
		s.opts.Log.Warn("cannot remove the files of old jobs", "error", err)
	}
}
