// Package files keeps what checkpoints name and Raft does not hold: rejects, trails and
// spools. A file is written once, on the node's own disk, and sealed into a store. Whoever
// records the file records that store too, so any node can read it, also after the cluster
// has changed its storage.
package files

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/runnelhq/runnel/internal/durable"
)

// Files is a node's way to the stores.
type Files struct{ dataDir string }

// Local keeps all files in a data directory.
func Local(dataDir string) *Files { return &Files{dataDir} }

// Folder is the same folder in every store.
type Folder struct {
	files *Files
	key   string
}

// Folder returns the folder at a path with slashes.
func (f *Files) Folder(parts ...string) Folder { return Folder{f, path.Join(parts...)} }

// Key names a file in messages, and within a store.
func (d Folder) Key(name string) string { return path.Join(d.key, path.Base(name)) }

func (d Folder) local(name string) string {
	return filepath.Join(d.files.dataDir, filepath.FromSlash(d.Key(name)))
}

// Writer writes one file. Its first error is kept until Seal.
type Writer struct {
	*bufio.Writer
	folder Folder
	file   *os.File
}

// Create starts a file, under a name that has never been used.
func (d Folder) Create(name string) (*Writer, error) {
	if err := durable.MkdirAll(filepath.Dir(d.local(name))); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(d.local(name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return &Writer{bufio.NewWriterSize(file, 64<<10), d, file}, nil
}

// ReadAt reads what has been written so far.
func (w *Writer) ReadAt(p []byte, offset int64) (int, error) {
	if err := w.Flush(); err != nil {
		return 0, err
	}
	return w.file.ReadAt(p, offset)
}

// Seal makes the file durable in the cluster's present store, and returns which that is.
func (w *Writer) Seal(context.Context) (store string, err error) {
	return "", errors.Join(w.Flush(), w.file.Sync(), w.file.Close(), durable.SyncDir(filepath.Dir(w.file.Name())))
}

// Discard removes a file that will not be sealed.
func (w *Writer) Discard() {
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
}

// Open reads a sealed file. Its error is [fs.ErrNotExist] only if the file is gone for
// good: the store lacks it, or was a node that has been removed. Any other may pass.
func (d Folder) Open(_ context.Context, _, name string) (io.ReadCloser, error) {
	return os.Open(d.local(name))
}

// Remove drops a sealed file, if it is there.
func (d Folder) Remove(_ context.Context, _, name string) error {
	if err := os.Remove(d.local(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Sweep removes the folder's unwanted files from every store that answers. It does this
// node's own disk first, and whether or not ctx has ended.
func (d Folder) Sweep(ctx context.Context, unwanted func(name string) bool) error {
	entries, err := os.ReadDir(filepath.Dir(d.local("x")))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		if !e.IsDir() && unwanted(e.Name()) {
			err = errors.Join(err, d.Remove(ctx, "", e.Name()))
		}
	}
	return err
}
