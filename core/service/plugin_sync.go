package service

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/runnelhq/runnel/catalog"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
)

// PluginSync is a wish to have what a lock pins.
type PluginSync struct {
	Lock []byte
	// Index, if set, is looked in, in place of the hub's own. Builtins is a folder with another Runnel's built-in plugins.
	Index, Builtins                 string
	AllowUnsigned, AcceptNoRollback bool
	// Prune removes what the lock does not name.
	Prune bool
}

// PluginsSynced says what a sync has done. Each list has names with versions.
type PluginsSynced struct {
	Installed, Removed []string
	// Moving names the plugins whose rollouts it has started.
	Moving []string
	// Extra is what the hub has beyond the lock.
	Extra []string
	Notes []string
}

// SyncPlugins installs the very binaries that a lock pins, all or none, and rolls its defaults out.
func (s *Service) SyncPlugins(ctx context.Context, who iam.Principal, req PluginSync) (done PluginsSynced, err error) {
	wanted, err := catalog.ParseLock(req.Lock)
	if err != nil {
		return done, fieldErrorf("lock", "%v", err)
	} else if err := s.admitToInstall(ctx, who, Wanted{AllowUnsigned: req.AllowUnsigned}); err != nil {
		return done, err
	} else if done.Installed, err = s.installAll(ctx, who, wanted, req); err != nil {
		return done, err
	}
	var moves []move
	for _, r := range wanted.Releases {
		if r.Version != wanted.Defaults[r.Name] {
			err = s.spread(ctx, r)
		} else if m, wrong := s.planMove(ctx, r, req.AcceptNoRollback); wrong == nil && m.idle {
			err = s.spread(ctx, r)
		} else {
			moves, err = append(moves, m), wrong
		}
		if err != nil {
			return done, fmt.Errorf("the lock's versions are installed, but no default has changed: %w", err)
		}
	}
	for _, m := range moves {
		if err := s.move(ctx, who, m); err != nil {
			return done, err
		}
		done.Moving, done.Notes = append(done.Moving, m.to.Name), append(done.Notes, m.notes...)
	}
	have, _ := s.lock() // the directory is owned
	// A default can go only as the last of its plugin.
	for _, r := range defaultsFirst(have, true) {
		if _, pinned := wanted.Find(r.Name, r.Version); pinned {
			continue
		} else if !req.Prune {
			done.Extra = append(done.Extra, r.String())
		} else if err := s.RemovePlugin(ctx, who, r.Name, r.Version); err != nil {
			done.Extra, done.Notes = append(done.Extra, r.String()), append(done.Notes, err.Error())
		} else {
			done.Removed = append(done.Removed, r.String())
		}
	}
	return done, s.audit(ctx, who, pluginEvent("Sync", "*", fmt.Sprintf("%d releases", len(wanted.Releases))), nil)
}

// defaultsFirst orders a lock's releases so, or the other way round.
func defaultsFirst(l catalog.Lock, reversed bool) []catalog.Release {
	var defaults, others []catalog.Release
	for _, r := range l.Releases {
		if r.Version == l.Defaults[r.Name] {
			defaults = append(defaults, r)
		} else {
			others = append(others, r)
		}
	}
	if reversed {
		return append(others, defaults...)
	}
	return append(defaults, others...)
}

func (s *Service) installAll(ctx context.Context, who iam.Principal, wanted catalog.Lock, req PluginSync) (installed []string, err error) {
	have, _ := s.lock() // the directory is owned
	var missing []catalog.Release
	for _, r := range defaultsFirst(wanted, false) {
		s.node.View(func(all *state.State) { err = all.Plugins.Admits(r) })
		if _, known := have.Find(r.Name, r.Version); len(r.Binaries) == 0 {
			return nil, fieldErrorf("lock", "it pins no checksum for %s; the lock of a release or of a cluster does", r)
		} else if err != nil {
			return nil, err
		} else if err := r.Fits(); err != nil {
			return nil, errorf(ErrInvalid, "%w", err)
		} else if !known || s.bringRelease(ctx, r) != nil {
			missing = append(missing, r)
		}
	}
	if len(missing) == 0 {
		return nil, nil
	}
	var offered []catalog.Entry
	var unread error
	if slices.ContainsFunc(missing, func(r catalog.Release) bool { return !r.Builtin }) {
		offered, _, unread = s.offered(ctx, who, req.Index)
	}
	var all []*catalog.Staged
	for _, r := range missing {
		var staged *catalog.Staged
		if r.Builtin {
			staged, err = s.stagePinnedBuiltin(ctx, who, r, req.Builtins)
		} else {
			staged, err = s.stagePinned(ctx, who, r, req.AllowUnsigned, offered, unread)
		}
		if err != nil {
			return nil, err
		}
		defer staged.Discard()
		all, installed = append(all, staged), append(installed, r.String())
	}
	_, err = s.add(ctx, who, all...)
	return installed, err
}

// stagePinned gets a package from an index, or else from where it first came. unread is what was wrong with the indexes.
func (s *Service) stagePinned(ctx context.Context, who iam.Principal, r catalog.Release, allowUnsigned bool, offered []catalog.Entry, unread error) (*catalog.Staged, error) {
	location, digest := r.Source, ""
	if i := slices.IndexFunc(offered, func(e catalog.Entry) bool { return e.String() == r.String() && e.SameBinaries(r) }); i >= 0 {
		location, digest = offered[i].Location(), offered[i].Checksum
	} else if location == "" && unread != nil {
		return nil, unread
	} else if location == "" {
		return nil, errorf(ErrNotFound, "no index has %s with the lock's checksums, and nothing has changed: pass one that has with --index, or install its file first", r)
	} else if err := s.checkPlace(ctx, who, "lock", location); err != nil {
		return nil, err
	}
	staged, err := s.download(ctx, who, Wanted{Name: r.Name, AllowUnsigned: allowUnsigned}, location, digest, func(found catalog.Release) error {
		if found.String() != r.String() || !found.SameBinaries(r) || found.Schemas != r.Schemas {
			return fmt.Errorf("it has not the checksums that the lock pins for %s", r)
		}
		return nil
	})
	if err == nil {
		staged.Source = catalog.Shown(r.Source) // so that the two locks are the same text
	}
	return staged, err
}

// stagePinnedBuiltin looks beside the program, or in a folder that an admin vouches for.
func (s *Service) stagePinnedBuiltin(ctx context.Context, who iam.Principal, r catalog.Release, folder string) (*catalog.Staged, error) {
	files := maps.Clone(s.opts.Plugins)
	if folder != "" {
		if !filepath.IsAbs(folder) {
			return nil, fieldErrorf("builtins", "must be the absolute path of a folder")
		} else if err := s.checkPlace(ctx, who, "builtins", folder); err != nil {
			return nil, err
		}
		found, err := catalog.In(folder)
		if err != nil {
			return nil, fieldErrorf("builtins", "%v", err)
		} else if own, _ := catalog.DigestOf(files[r.Name]); own != r.Digest() {
			files = found
		}
	}
	if digest, _ := catalog.DigestOf(files[r.Name]); digest != r.Digest() {
		return nil, errorf(ErrNotFound, "%s came with another build of Runnel, and nothing has changed: unpack that on the node, and pass its folder with --builtins", r)
	}
	staged, err := s.stock.StageFile(r, files[r.Name])
	if err != nil {
		return nil, err
	} else if err := staged.Try(ctx); err != nil {
		staged.Discard()
		return nil, errorf(ErrInvalid, "%s is refused, and nothing has changed: %w", r, err)
	}
	return staged, nil
}
