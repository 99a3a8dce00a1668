package service

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/files"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/joblog"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/internal/blob"
)

// openStorage is called once the node is open.
func (s *Service) openStorage() {
	dir := s.opts.DataDir
	s.files = files.New(dir, s.node, s.openBlob)
	s.jobLogs = joblog.Open(dir, s.node, s.files.Shared)
	s.auditLog = audit.Open(filepath.Join(dir, audit.Prefix), s.opts.Log)
	s.auditLog.Serve(s.node.Mux())
}

// closeStorage is called before the node closes.
func (s *Service) closeStorage() {
	s.jobLogs.Close()
	s.auditLog.Close()
	if s.shipper != nil {
		ctx, cancel := context.WithTimeout(context.Background(), lastShipWait)
		defer cancel()
		s.shipper.ship(ctx)
	}
}

func (s *Service) storage() (storage state.Storage) {
	if s.node != nil {
		s.node.View(func(all *state.State) { storage = all.Storage })
	}
	return storage
}

// storageShared reports whether the files that checkpoints name outlive the node that wrote them.
func (s *Service) storageShared() bool { return s.storage().Present != nil }

// storageFolders lists the folders that hold the cluster's files, beside the data directory.
func (s *Service) storageFolders() (folders []string) {
	for _, store := range s.storage().Stores() {
		if store.Path != "" {
			folders = append(folders, store.Path)
		}
	}
	return folders
}

// Storage says where the cluster keeps its files.
type Storage struct {
	state.Storage
	// Unmoved counts the files that checkpoints name and that have yet to reach the present
	// store, by the name of the node or the store that they were written to.
	Unmoved map[string]int
	// Problem says why the present store could not be looked at.
	Problem string
}

// Storage describes the storage, for an admin.
func (s *Service) Storage(ctx context.Context, who iam.Principal) (Storage, error) {
	if _, err := s.own(ctx, false); err != nil {
		return Storage{}, err
	} else if err := s.RequireAdmin(ctx, who, "storage:Read", "storage"); err != nil {
		return Storage{}, err
	}
	out := Storage{Storage: s.storage(), Unmoved: map[string]int{}}
	ctx, cancel := context.WithTimeout(ctx, lookWait)
	defer cancel()
	var strays []files.Stray
	var err error
	if out.Present != nil {
		err = s.checkStore(ctx, *out.Present, s.openBlob)
	}
	if err == nil {
		strays, err = s.files.Strays(ctx, fileRules)
	}
	if err != nil {
		out.Problem = err.Error()
		return out, nil
	}
	s.node.View(func(all *state.State) {
		for _, stray := range strays {
			if node, ok := files.NodeOf(stray.Store); ok {
				out.Unmoved["node "+all.Cluster.NameOf(node)]++
			} else if i := slices.IndexFunc(out.Former, func(old state.Store) bool { return old.ID == stray.Store }); i >= 0 {
				out.Unmoved[out.Former[i].String()]++
			} else {
				out.Unmoved["a former store"]++
			}
		}
	})
	return out, nil
}

func (s *Service) checkStore(ctx context.Context, store state.Store, reach files.Reach) error {
	at, err := reach(ctx, store.Location)
	if err != nil {
		return err
	}
	return files.Check(ctx, at, store)
}

// SetStorage makes new files go to a location, or with nil to the data directory of the node that writes them.
func (s *Service) SetStorage(ctx context.Context, who iam.Principal, to *state.Location) error {
	event := audit.Event{Action: "storage:Set", Resource: "storage", Query: "each node's data directory"}
	if _, err := s.own(ctx, true); err != nil {
		return err
	} else if err := s.RequireAdmin(ctx, who, event.Action, event.Resource); err != nil {
		return err
	}
	if to != nil {
		checked, err := s.checkLocation(*to)
		if err != nil {
			return err
		}
		for _, root := range s.opts.Trust.Roots {
			if checked.Path != "" && isWithin(root, checked.Path) {
				return fieldErrorf("path", "holds %s, which flows could then no longer use; give the storage a folder of its own", root)
			}
		}
		if to, event.Query = &checked, checked.String(); to.ConnectionID != "" {
			event.Query += " through " + state.ResourceKey(state.Connection, to.ConnectionID)
		}
	}
	err := s.files.Switch(ctx, to)
	if errors.Is(err, files.ErrUnproven) {
		return errorf(ErrUnreachable, "%w", err)
	}
	return s.audit(ctx, who, event, err)
}

// canSpareFiles refuses to let a node leave with the only copy of rejects. Its spools go as it hands on its work.
func (s *Service) canSpareFiles(n state.Node) error {
	lasting := func(key string) bool { return !strings.Contains(key, "/spool/") }
	if !s.storageShared() && slices.ContainsFunc(s.files.On(n.ID, fileRules), lasting) {
		return errorf(ErrConflict, "node %s holds rejects, which would be lost: first give the cluster shared storage, "+
			"with `runnel cluster storage`, or replay or clear them", n.Name)
	}
	return nil
}

// keepsStorage refuses the edit of a connection that would no longer lead to the cluster's files.
func (s *Service) keepsStorage(ctx context.Context, edited flow.Registered) error {
	ctx, cancel := context.WithTimeout(ctx, lookWait)
	defer cancel()
	for _, store := range s.storage().Stores() {
		if edited.Kind != state.Connection || store.ConnectionID != edited.Name {
			continue
		}
		err := s.checkStore(ctx, store, func(ctx context.Context, l state.Location) (blob.Store, error) {
			access, err := s3Access(edited.Properties.JSON())
			if err != nil {
				return nil, err
			}
			return blob.S3(ctx, access, s.policyFor(flow.Reach{MachineRole: edited.MachineRole}), l.S3Prefix)
		})
		if err != nil {
			return errorf(ErrConflict, "the cluster keeps its files in %s through this connection, and cannot find them with the new settings: %v. "+
				"To move them, make another connection and give that to `runnel cluster storage`", store, err)
		}
	}
	return nil
}
