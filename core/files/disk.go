package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// disk is this node's data directory.
type disk string

func (d disk) path(key string) string { return filepath.Join(string(d), filepath.FromSlash(key)) }

func (d disk) open(_ context.Context, key string) (io.ReadCloser, error) { return os.Open(d.path(key)) }

func (d disk) remove(_ context.Context, key string) error {
	if err := os.Remove(d.path(key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d disk) names(_ context.Context, folder string) (names []string, err error) {
	entries, err := os.ReadDir(d.path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if !e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names, err
}
