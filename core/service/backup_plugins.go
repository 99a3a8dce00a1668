package service

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/runnelhq/runnel/catalog"
	"github.com/runnelhq/runnel/core/backup"
	"github.com/runnelhq/runnel/core/state"
)

// binariesOf lists those of installed packages. Built-in plugins are in no backup: any Runnel has its own.
func binariesOf(all *state.State) (files []backup.File) {
	for _, r := range all.Plugins.Lock().Releases {
		for _, digest := range r.Binaries {
			if !r.Builtin {
				files = append(files, backup.File{Folder: []string{pluginsFolder, r.Name}, Name: digest})
			}
		}
	}
	return files
}

// openForBackup is [backup.Source.Open].
func (s *Service) openForBackup(ctx context.Context, f backup.File) (io.ReadCloser, error) {
	if f.Folder[0] != pluginsFolder {
		return s.files.Folder(f.Folder...).Open(ctx, f.Store, f.Name)
	}
	path, err := s.bring(ctx, catalog.Release{Name: f.Folder[1]}, f.Name)
	if errors.Is(err, ErrInvalid) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// bringPlugins puts a backup's binaries into this node's store, from which the others fetch them.
func (s *Service) bringPlugins(ctx context.Context, v verified) error {
	missing := map[string]backup.File{}
	for _, f := range binariesOf(v.state) {
		if _, err := s.stock.Path(f.Folder[1], f.Name); err != nil {
			missing[f.Key()] = f
		}
	}
	if len(missing) == 0 {
		return nil
	}
	_, err := v.store.Read(ctx, v.ID, func(key string, content io.Reader) error {
		if f, wanted := missing[key]; wanted {
			return s.stock.Put(f.Folder[1], f.Name, content)
		}
		return nil
	})
	return err
}
