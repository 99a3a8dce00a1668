// Package blob keeps whole objects under keys, in a folder or in S3.
package blob

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
)

// Store holds objects. A key is a path with slashes, such as a/b.json, and must not be
// both an object and the folder of others. A Store is safe for concurrent use.
type Store interface {
	// Put makes or replaces an object in one step, in bounded memory. It is durable on
	// return. After an error, the key holds either what it held or the whole of r.
	Put(ctx context.Context, key string, r io.Reader) error
	// Open reads an object from an offset, which may lie past its end. The error is
	// [fs.ErrNotExist] only if the store is in reach and lacks the object.
	Open(ctx context.Context, key string, offset int64) (io.ReadCloser, error)
	// Remove drops an object, if it is there.
	Remove(ctx context.Context, key string) error
	// List visits the objects whose keys start with prefix, in no set order, until visit
	// fails. visit may remove the object that it is given.
	List(ctx context.Context, prefix string, visit func(Object) error) error
	// String says where the store is, without secrets.
	String() string
}

// Object describes what a key holds.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time
}

// ReadAll returns an object that is known to be small.
func ReadAll(ctx context.Context, s Store, key string) ([]byte, error) {
	r, err := s.Open(ctx, key, 0)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// RemoveAll drops the objects whose keys start with prefix.
func RemoveAll(ctx context.Context, s Store, prefix string) error {
	return s.List(ctx, prefix, func(o Object) error { return s.Remove(ctx, o.Key) })
}

func checkKey(key string) error {
	if !fs.ValidPath(key) || key == "." {
		return fmt.Errorf("%q is not a key: it must be a relative path without . or .. in it", key)
	}
	return nil
}

// folderOf returns the part of a prefix that is a whole folder, or ".".
func folderOf(prefix string) (string, error) {
	i := strings.LastIndexByte(prefix, '/')
	if i < 0 {
		return ".", nil
	}
	return prefix[:i], checkKey(prefix[:i])
}

// Within returns the part of a store that lies in a folder.
func Within(s Store, folder string) Store { return within{s, folder + "/"} }

type within struct {
	whole  Store
	prefix string
}

func (w within) String() string { return w.whole.String() + "/" + strings.TrimSuffix(w.prefix, "/") }

func (w within) Put(ctx context.Context, key string, r io.Reader) error {
	return w.whole.Put(ctx, w.prefix+key, r)
}

func (w within) Open(ctx context.Context, key string, offset int64) (io.ReadCloser, error) {
	return w.whole.Open(ctx, w.prefix+key, offset)
}

func (w within) Remove(ctx context.Context, key string) error {
	return w.whole.Remove(ctx, w.prefix+key)
}

func (w within) List(ctx context.Context, prefix string, visit func(Object) error) error {
	return w.whole.List(ctx, w.prefix+prefix, func(o Object) error {
		o.Key = strings.TrimPrefix(o.Key, w.prefix)
		return visit(o)
	})
}

// Sizes returns the size of each object whose key starts with prefix.
func Sizes(ctx context.Context, s Store, prefix string) (map[string]int64, error) {
	sizes := map[string]int64{}
	return sizes, s.List(ctx, prefix, func(o Object) error {
		sizes[o.Key] = o.Size
		return nil
	})
}
