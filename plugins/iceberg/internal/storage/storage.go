// Package storage reads and writes a table's files, on local disks and on S3.
// Whatever it has written is durable once the call that ends the file returns.
//
// Locations are taken literally, as other engines take them: nothing is
// URL-escaped or unescaped.
package storage

import (
	"bytes"
	"context"
	"io"
	"net/url"
	"strings"
	"sync"

	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/sdk"
)

// Output is a file that is written in bursts. Between bursts it holds neither
// a descriptor nor a buffer, so thousands may be in progress.
type Output interface {
	io.Writer
	// Rest ends a burst.
	Rest() error
	// Finish makes the file durable.
	Finish() error
	// Discard drops an unfinished file, as far as it can.
	Discard()
}

// backend is one kind of storage.
type backend interface {
	open(location string) (icebergio.File, error)
	read(location string) ([]byte, error)
	write(location string, data []byte) error
	begin(location, spool string) (Output, error)
	remove(location string) error
	// purge also removes what an unfinished Output left, and accepts a missing file.
	purge(location string) error
	check(location string) error
}

// FS reaches any supported location with one catalog's storage settings.
type FS struct {
	ctx   context.Context // iceberg-go's file interfaces take none
	props map[string]string
}

var _ icebergio.WriteFileIO = FS{}

// New returns the storage that Iceberg's s3.* properties describe.
func New(ctx context.Context, props map[string]string) FS { return FS{ctx, props} }

// Register makes iceberg-go use this package. Its own local files are never
// synced, and it makes a new S3 client for every load.
var Register = sync.OnceFunc(func() {
	for _, scheme := range []string{"", "file", "s3", "s3a", "s3n"} {
		icebergio.Unregister(scheme)
		icebergio.Register(scheme, func(ctx context.Context, _ *url.URL, props map[string]string) (icebergio.IO, error) {
			return New(ctx, props), nil
		})
	}
})

// Of returns a table's storage, with any credentials that its catalog vends.
func Of(ctx context.Context, t *table.Table) (FS, error) {
	if err := Validate(t.Location()); err != nil {
		return FS{}, err
	}
	loaded, err := t.FS(ctx)
	if err != nil {
		return FS{}, err
	}
	fs, ok := loaded.(FS)
	if !ok {
		return FS{}, unsupported(t.Location())
	}
	return New(ctx, fs.props), nil
}

// Validate refuses a location that is neither an absolute path nor on S3.
func Validate(location string) error {
	if isS3(location) || strings.HasPrefix(LocalPath(location), "/") {
		return nil
	}
	return unsupported(location)
}

func unsupported(location string) error {
	if scheme, _, ok := strings.Cut(location, "://"); ok && scheme != "file" {
		return sdk.Fatalf("%s:// storage is not supported: use an absolute path or s3://BUCKET/PREFIX", scheme)
	}
	return sdk.Fatalf("%q is not an absolute path or s3://BUCKET/PREFIX", location)
}

func (f FS) backend(location string) (backend, error) {
	if isS3(location) {
		return newS3(f.ctx, f.props)
	}
	return local{}, Validate(location)
}

func get[T any](f FS, location string, op func(backend, string) (T, error)) (result T, err error) {
	b, err := f.backend(location)
	if err != nil {
		return result, err
	}
	result, err = op(b, location)
	return result, classify(location, err)
}

func (f FS) do(location string, op func(backend, string) error) error {
	_, err := get(f, location, func(b backend, location string) (any, error) { return nil, op(b, location) })
	return err
}

// Open opens a file for random access. A missing one gives fs.ErrNotExist.
func (f FS) Open(location string) (icebergio.File, error) { return get(f, location, backend.open) }

// ReadFile reads a whole file.
func (f FS) ReadFile(location string) ([]byte, error) { return get(f, location, backend.read) }

// WriteFile writes a small file.
func (f FS) WriteFile(location string, data []byte) error {
	return f.do(location, func(b backend, location string) error { return b.write(location, data) })
}

// Create gathers a small file in memory, and writes it on Close.
func (f FS) Create(location string) (icebergio.FileWriter, error) {
	return &smallFile{fs: f, location: location}, nil
}

// Begin starts a file of any size. Parts wait in the folder spool for their upload.
func (f FS) Begin(location, spool string) (Output, error) {
	return get(f, location, func(b backend, location string) (Output, error) { return b.begin(location, spool) })
}

// Remove deletes a file.
func (f FS) Remove(location string) error { return f.do(location, backend.remove) }

// Purge deletes a file that may be missing or unfinished.
func (f FS) Purge(location string) error { return f.do(location, backend.purge) }

// Check tests, without writing, that a folder or prefix can be used.
func (f FS) Check(location string) error { return f.do(location, backend.check) }

func classify(location string, err error) error {
	switch {
	case err == nil:
		return nil
	case isS3(location):
		return classifyS3(location, err)
	}
	return classifyLocal(err)
}

type smallFile struct {
	bytes.Buffer
	fs       FS
	location string
}

func (s *smallFile) Close() error { return s.fs.WriteFile(s.location, s.Bytes()) }
