package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/runnelhq/runnel/internal/durable"
)

const (
	// partial starts the name of a file that Put has not finished.
	partial = ".partial-"
	// abandoned is the age at which such a file is taken for a crash's.
	abandoned = 24 * time.Hour
)

type folder struct{ root string }

// Folder returns the store in a folder, which the first Put makes. Several machines may share it.
func Folder(root string) Store { return folder{filepath.Clean(root)} }

func (f folder) String() string { return f.root }

func (f folder) path(key string) string { return filepath.Join(f.root, filepath.FromSlash(key)) }

func (f folder) Put(ctx context.Context, key string, r io.Reader) error {
	if err := checkKey(key); err != nil {
		return err
	}
	dir := filepath.Dir(f.path(key))
	file, err := createIn(dir)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, untilDone{ctx, r})
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), f.path(key))
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	if err := durable.SyncDir(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil // it has been removed already
}

// createIn tries again if a Remove takes the folder away while that is empty.
func createIn(dir string) (file *os.File, err error) {
	for range 100 {
		if err = durable.MkdirAll(dir); err == nil {
			file, err = os.CreateTemp(dir, partial)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return file, err
}

type untilDone struct {
	ctx context.Context
	r   io.Reader
}

func (u untilDone) Read(p []byte) (int, error) {
	if err := u.ctx.Err(); err != nil {
		return 0, err
	}
	return u.r.Read(p)
}

func (f folder) Open(_ context.Context, key string, offset int64) (io.ReadCloser, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	file, err := os.Open(f.path(key))
	if err != nil {
		if _, rootErr := os.Stat(f.root); errors.Is(rootErr, fs.ErrNotExist) {
			return nil, fmt.Errorf("the folder %s is not there: is it mounted?", f.root)
		}
		return nil, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (f folder) Remove(_ context.Context, key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	if err := os.Remove(f.path(key)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// As in S3, a folder goes with its last object.
	dir := filepath.Dir(f.path(key))
	for dir != f.root && os.Remove(dir) == nil {
		dir = filepath.Dir(dir)
	}
	return nil
}

func (f folder) List(ctx context.Context, prefix string, visit func(Object) error) error {
	start, err := folderOf(prefix)
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(f.root), start, func(key string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
		case entry.IsDir() && key != start && !strings.HasPrefix(key, prefix):
			return fs.SkipDir
		case entry.IsDir() || !strings.HasPrefix(key, prefix):
			return nil
		default:
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
			return nil
		case err != nil:
			return fmt.Errorf("list %s: %w", f.root, err)
		case !strings.HasPrefix(entry.Name(), partial):
			return visit(Object{key, info.Size(), info.ModTime()})
		case time.Since(info.ModTime()) > abandoned:
			_ = f.Remove(ctx, key) // a later List tries again
		}
		return nil
	})
}
