package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"sync"
	"time"

	"github.com/runnelhq/runnel/core/backup"
	"github.com/runnelhq/runnel/core/cluster"
	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
)

const (
	catchUpPath = "/backup/catch-up"
	// catchUpWait is how long one try waits for a node. It is tried until it has answered, or is down.
	catchUpWait = 2 * time.Second
)

// NotRestoring refuses while a restore is running.
func (s *Service) NotRestoring() (err error) {
	if s.serving.Load() {
		s.node.View(func(all *state.State) {
			if all.Backup.Restoring() {
				err = errorf(cluster.ErrUnavailable, "%v", state.ErrRestoring)
			}
		})
	}
	return err
}

// Restore replaces the state by a backup's, all or nothing. It reads the whole backup while
// the cluster still works. Then requests are blocked, the backup's files are put beside the
// present ones, one command swaps the state, and every live node applies that.
func (s *Service) Restore(ctx context.Context, who iam.Principal, r RestoreRequest) (run state.BackupRun, err error) {
	if err := s.RequireAdmin(ctx, who, "backup:Restore", "backup:*"); err != nil {
		return run, err
	}
	v, err := s.verifyBackup(ctx, r)
	if err != nil {
		return run, err
	} else if _, err := s.own(ctx, true); err != nil {
		return run, err
	} else if err := s.checkMasterKey(); err != nil {
		return run, err
	}
	return s.inTurn(ctx, func(b state.Backup) (state.BackupRun, error) {
		run := s.newBackupRun(b, state.Manual, who.User)
		run.Restore, run.BackupID, run.Bytes = true, v.ID, v.Bytes
		return run, s.mayReplace(r)
	}, func(ctx context.Context, run state.BackupRun, _ state.Backup) (state.BackupRun, error) {
		s.opts.Log.Debug("a restore begins", "backupId", v.ID)
		remastered := s.remaster(v)
		failure := s.swapState(ctx, &run, v)
		run, err := s.endBackupRun(ctx, who, run, failure)
		if s.settlePlugins(); err == nil && s.background != nil {
			s.spawn(func() { s.tidyLeftovers(ctx) }) // after the jobs that the restore has ended
		}
		if err == nil && remastered {
			// Whoever has the backup and its key must not read what is sealed from now on.
			ref, _ := s.keyInUse()
			if err := s.RotateKey(ctx, who, ref.Key); err != nil {
				run.Notes = append(run.Notes, fmt.Sprintf("run `runnel iam kms rotate %s`, which has failed: %v", ref.Key, err))
			}
		}
		return run, err
	})
}

func (s *Service) mayReplace(r RestoreRequest) (err error) {
	s.node.View(func(all *state.State) {
		if r.From != "" && !r.Replace && (len(all.Flows) > 0 || len(all.Resources) > 0 || len(all.IAM.Users) > 1) {
			err = errorf(ErrConflict, "this hub has flows, connections or users, which a restore would replace: pass --replace if you mean that")
		}
	})
	return err
}

// swapState does a restore that has begun.
func (s *Service) swapState(ctx context.Context, run *state.BackupRun, v verified) error {
	s.awaitNodes(ctx) // from here on, none takes a request or sweeps a file
	renamed, err := s.adapt(v, run)
	var brought []backup.File
	if err == nil {
		brought, err = s.bringFiles(ctx, v, run.Start)
	}
	if err == nil {
		err = s.bringPlugins(ctx, v)
	}
	if err == nil {
		err = s.stage(ctx, run.ID, v.state)
	}
	if err == nil {
		err = s.stepBackup(ctx, state.BackupCommand{Run: run.ID, Swap: true, Renamed: renamed})
		if _, refused := errors.AsType[*state.Refusal](err); err != nil && !refused && !errors.Is(err, cluster.ErrDiskFull) {
			return fmt.Errorf("the restore has either happened whole or not at all, which `runnel backup history` will show: %w", err)
		}
	}
	if err != nil {
		for _, f := range brought {
			_ = s.files.Folder(f.Folder...).Remove(ctx, f.Store, f.Name) // else a sweep does
		}
		run.Notes = nil
		return fmt.Errorf("cannot restore %s, and nothing has changed: %w", v.ID, err)
	}
	s.awaitNodes(ctx)
	return nil
}

func (s *Service) stage(ctx context.Context, run string, next *state.State) error {
	parts, err := next.Parts()
	for i := 0; i < len(parts) && err == nil; i++ {
		err = s.stepBackup(ctx, state.BackupCommand{Run: run, Stage: &parts[i]})
	}
	return err
}

// bringFiles puts a backup's files into the present store, and makes its state name them
// there. They get new names, as those of an attempt between the present generation and
// the next: so no flow that still runs removes them, and later attempts tidy them up.
func (s *Service) bringFiles(ctx context.Context, v verified, now int64) (brought []backup.File, err error) {
	var generation uint64
	s.node.View(func(all *state.State) { generation = max(all.Generation+1, uint64(now)) })
	each := func(visit func(file backup.File, name, store *string)) {
		for _, f := range v.state.Flows {
			engine.EachFile(f, func(folder []string, name, store *string) {
				visit(backup.File{Folder: folder, Name: *name}, name, store)
			})
		}
	}
	named := map[string]*backup.File{}
	each(func(file backup.File, _, _ *string) {
		name := fmt.Sprintf("%d-0-%d-%d%s", generation, now, len(named), path.Ext(file.Name))
		named[file.Key()] = cmp.Or(named[file.Key()], &backup.File{Folder: file.Folder, Name: name})
	})
	if len(named) == 0 {
		return nil, nil
	}
	_, err = v.store.Read(ctx, v.ID, func(key string, content io.Reader) error {
		file := named[key]
		if file == nil {
			return nil // its flow had replaced it before the backup ended
		}
		out, err := s.files.Folder(file.Folder...).Create(file.Name)
		if err != nil {
			return err
		}
		if _, err = io.Copy(out, content); err == nil {
			file.Store, err = out.Seal(ctx)
		}
		if err != nil {
			out.Discard()
			return err
		}
		brought = append(brought, *file)
		return ctx.Err()
	})
	each(func(file backup.File, name, store *string) {
		*name, *store = named[file.Key()].Name, named[file.Key()].Store
	})
	return brought, err
}

// awaitNodes returns once every node that is up has applied all that this one has.
func (s *Service) awaitNodes(ctx context.Context) {
	var others []string
	s.node.View(func(all *state.State) {
		for id := range all.Cluster.Nodes {
			if id != s.node.ID() {
				others = append(others, id)
			}
		}
	})
	var waiting sync.WaitGroup
	for _, id := range others {
		waiting.Go(func() {
			for lost := false; ; {
				s.node.View(func(all *state.State) { lost = all.Cluster.Lost(id) })
				if lost || s.caughtUp(ctx, id) || !pause(ctx, backupPause) {
					return
				}
			}
		})
	}
	waiting.Wait()
}

func (s *Service) caughtUp(ctx context.Context, node string) bool {
	ctx, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+node+catchUpPath, nil)
	if err != nil {
		return false
	}
	resp, err := s.node.Client().Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

func (s *Service) serveCatchUp(w http.ResponseWriter, r *http.Request) {
	if err := s.node.Sync(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
