// Package files keeps what checkpoints name and Raft does not hold: rejects, trails and
// spools. A file is written once, on the node's own disk, and sealed into a store. Whoever
// records the file records that store too, so any node can read it, also after the cluster
// has changed its storage.
package files

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/runnelhq/runnel/internal/durable"
)

// Folder is the same folder in every store.
type Folder struct {
	files *Files
	key   string
}

// Folder returns the folder at a path with slashes.
func (f *Files) Folder(parts ...string) Folder { return Folder{f, path.Join(parts...)} }

// Key names a file in messages, and within a store.
func (d Folder) Key(name string) string { return path.Join(d.key, path.Base(name)) }

func (d Folder) local(name string) string { return d.files.disk.path(d.Key(name)) }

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
func (w *Writer) Seal(ctx context.Context) (store string, err error) {
	f := w.folder.files
	if err := w.Flush(); err != nil {
		return "", errors.Join(err, w.file.Close())
	}
	// A store that was retired during the upload may have been emptied already. See [Files.Tidy].
	for sent := ""; ; {
		present := f.storage().Present
		if present == nil {
			return f.self(), errors.Join(w.file.Sync(), w.file.Close(), durable.SyncDir(filepath.Dir(w.file.Name())))
		} else if present.ID == sent {
			w.Discard()
			return sent, nil
		}
		if err := f.put(ctx, *present, w.folder.Key(w.file.Name()), io.NewSectionReader(w.file, 0, math.MaxInt64)); err != nil {
			w.Discard()
			return "", err
		}
		sent = present.ID
	}
}

// Discard removes a file that will not be sealed.
func (w *Writer) Discard() {
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
}

// Open reads a sealed file. Its error is [fs.ErrNotExist] only if the file is gone for
// good: the store lacks it, or was a node that has been removed. Any other may pass.
func (d Folder) Open(ctx context.Context, store, name string) (io.ReadCloser, error) {
	return d.files.open(ctx, store, d.Key(name))
}

func (f *Files) open(ctx context.Context, store, key string) (io.ReadCloser, error) {
	r, err := f.find(ctx, store, key)
	if !errors.Is(err, fs.ErrNotExist) || f.cluster == nil {
		return r, err
	}
	// This node may have yet to hear of the store or the node that has it.
	if err := f.cluster.Sync(ctx); err != nil {
		return nil, outage(fmt.Errorf("look for %s: %w", key, err))
	}
	return f.find(ctx, store, key)
}

// find follows a file from where it was sealed to where it may have been moved.
func (f *Files) find(ctx context.Context, store, key string) (io.ReadCloser, error) {
	var failed error
	for _, p := range f.placesOf(store) {
		r, err := p.open(ctx, key)
		if err == nil {
			return r, nil
		} else if failed == nil && !errors.Is(err, fs.ErrNotExist) {
			failed = err
		}
	}
	return nil, cmp.Or[error](failed, &fs.PathError{Op: "open", Path: key, Err: fs.ErrNotExist})
}

// Remove drops a sealed file, if it is there.
func (d Folder) Remove(ctx context.Context, store, name string) (err error) {
	for _, p := range d.files.placesOf(store) {
		if failed := p.remove(ctx, d.Key(name)); !errors.Is(failed, errDown) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

// Sweep removes the folder's unwanted files from every store that answers. It does this
// node's own disk first, and whether or not ctx has ended.
func (d Folder) Sweep(ctx context.Context, unwanted func(name string) bool) error {
	var asking sync.Mutex
	sweep := func(p place) error {
		names, err := p.names(ctx, d.key)
		asking.Lock()
		names = slices.DeleteFunc(names, func(name string) bool { return !unwanted(name) })
		asking.Unlock()
		for i := 0; i < len(names) && err == nil; i++ {
			err = p.remove(ctx, d.Key(names[i]))
		}
		return err
	}
	err := sweep(d.files.disk)
	var others sync.WaitGroup
	for _, p := range d.files.elsewhere() {
		if ctx.Err() == nil {
			others.Go(func() { _ = sweep(p) }) // a later sweep gets what this one misses
		}
	}
	others.Wait()
	return err
}
