package service

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/core/backup"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/secret"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/internal/blob"
	"github.com/runnelhq/runnel/internal/s3client"
)

// S3Access is the way into an S3 store.
type S3Access = s3client.Config

// RestoreRequest names a backup: by its id in the configured store, or by From. None of it is stored.
type RestoreRequest struct {
	BackupID string
	// From is a folder or an s3:// URL, and may end in an id. Without one, the newest backup is meant.
	From        string
	S3          S3Access
	MachineRole bool
	// MasterKey, if set, is the backup's.
	MasterKey string
	// Replace lets From replace a hub that is not empty.
	Replace bool
}

// verified is a backup that has been read to its end.
type verified struct {
	backup.Entry
	store backup.Store
	state *state.State
}

// verifyBackup finds a backup, and reads it. With From it needs no data directory, and makes none.
func (s *Service) verifyBackup(ctx context.Context, r RestoreRequest) (v verified, err error) {
	if v.store, r.BackupID, err = s.storeFor(ctx, r); err != nil {
		return v, err
	}
	entries, err := v.store.List(ctx)
	if err != nil {
		return v, errorf(ErrUnreachable, "%w", err)
	}
	i := slices.IndexFunc(entries, func(e backup.Entry) bool { return r.BackupID == "" || e.ID == r.BackupID })
	if len(entries) == 0 {
		return v, errorf(ErrNotFound, "there is no backup in %s", v.store.Objects)
	} else if i < 0 {
		return v, errorf(ErrNotFound, "there is no backup %q in %s; the newest is %s", r.BackupID, v.store.Objects, entries[0].ID)
	}
	v.Entry = entries[i]
	v.state, err = v.store.Verify(ctx, v.ID)
	class, advice := ErrInvalid, ""
	switch {
	case err == nil:
		return v, nil
	case errors.Is(err, backup.ErrOtherKey):
		advice = "; give that key with --key-file, or in the API as masterKey"
	case errors.Is(err, backup.ErrDamaged) && i+1 < len(entries):
		advice = "; the backup before it is " + entries[i+1].ID
	case !errors.Is(err, backup.ErrDamaged) && !errors.Is(err, backup.ErrNewer):
		class = ErrUnreachable
	}
	return v, errorf(class, "cannot restore %s, and nothing has changed: %w%s", v.ID, err, advice)
}

// storeFor returns the store that a request means, with the backup's master key, and the id if it has one.
func (s *Service) storeFor(ctx context.Context, r RestoreRequest) (store backup.Store, id string, err error) {
	from, id := strings.TrimRight(r.From, "/"), r.BackupID
	if e, ok := backup.ParseID(path.Base(from)); ok && id == "" {
		from, id = strings.TrimSuffix(from, path.Base(from)), e.ID
	}
	switch {
	case r.From == "" && id == "":
		return store, id, fieldErrorf("backupId", "is required, unless from is given")
	case r.From == "":
		if _, err = s.own(ctx, false); err == nil {
			store, err = s.backupStore(ctx, s.backupState())
		}
	case filepath.IsAbs(r.From):
		store.Objects = blob.Folder(from + "/")
	case !strings.Contains(from, "://"):
		return store, id, fieldErrorf("from", "must be s3://BUCKET/PREFIX, or the absolute path of a folder")
	case r.S3.AccessKey == "" && !r.MachineRole:
		return store, id, fieldErrorf("s3.accessKey", "is required: give the storage's keys, or useMachineRole")
	default:
		if store.Objects, err = blob.S3(ctx, r.S3, s.policyFor(flow.Reach{MachineRole: r.MachineRole}), from); err != nil {
			return store, id, fieldErrorf("from", "%v", err)
		}
	}
	if err == nil {
		store.Master, err = s.backupKey(r.MasterKey)
	}
	return store, id, err
}

// backupKey returns the master key that is given, or else the hub's.
func (s *Service) backupKey(given string) (*secret.Key, error) {
	if given = strings.TrimSpace(given); given != "" {
		key, err := secret.Load(given, "")
		if err != nil {
			return nil, fieldErrorf("masterKey", "%v", err)
		}
		return key, nil
	} else if s.background != nil {
		return s.key, nil
	}
	if _, err := os.Stat(filepath.Join(s.opts.DataDir, secret.KeyFile)); s.opts.MasterKey == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, errorf(ErrInvalid, "a backup opens only with its master key: set RUNNEL_MASTER_KEY, or pass the saved %s as --key-file", secret.KeyFile)
	}
	return secret.Load(s.opts.MasterKey, s.opts.DataDir)
}
