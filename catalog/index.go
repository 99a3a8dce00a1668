package catalog

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/runnelhq/runnel/internal/durable"
	"github.com/runnelhq/runnel/sdk/trust"
)

const (
	// IndexFile lists the packages in its folder.
	IndexFile     = "index.json"
	maxIndexBytes = 32 << 20
)

// Entry is a package in an index. Nothing in it is believed: the package's signature decides.
type Entry struct {
	Release
	// File is the package's name in the index's folder, and Checksum that file's.
	File     string `json:"file"`
	Checksum string `json:"checksum"`
	// Index is where the entry was read.
	Index string `json:"-"`
}

type index struct {
	Format   int     `json:"format"`
	Packages []Entry `json:"packages"`
}

func within(location, file string) string {
	if !IsURL(location) {
		return filepath.Join(location, file)
	}
	joined, _ := url.JoinPath(location, url.PathEscape(file)) // else it does not open
	return joined
}

// CleanIndex gives the location of an index its one spelling: the folder, not its file.
func CleanIndex(location string) string {
	u, err := url.Parse(location)
	if err != nil || !IsURL(location) {
		return strings.TrimSuffix(filepath.Clean(location), "/"+IndexFile)
	}
	folder := func(path string) string { return strings.TrimRight(strings.TrimSuffix(path, "/"+IndexFile), "/") }
	u.Path, u.RawPath = folder(u.Path), folder(u.RawPath)
	return u.String()
}

// ReadIndex lists the packages in a folder, or under a URL.
func ReadIndex(ctx context.Context, location string, policy trust.Policy) (entries []Entry, err error) {
	in, err := Open(ctx, within(location, IndexFile), policy)
	if err == nil {
		defer in.Close()
		entries, err = readEntries(in)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s of the index %s: %w", IndexFile, Shown(location), err)
	}
	for i := range entries {
		entries[i].Index = location
	}
	return entries, nil
}

func readEntries(in io.Reader) ([]Entry, error) {
	var all index
	if data, err := readAtMost(in, maxIndexBytes); err != nil {
		return nil, err
	} else if err := decode(data, &all, false); err != nil {
		return nil, err
	}
	for _, e := range all.Packages {
		if err := e.Check(); err != nil {
			return nil, err
		} else if !fs.ValidPath(e.File) || e.File == "." || strings.ContainsAny(e.File, `/\`) {
			return nil, fmt.Errorf("the file of %s is %.200q, which is no name in the index's folder", e.Release, e.File)
		}
	}
	return all.Packages, nil
}

// Location is where the package is.
func (e Entry) Location() string { return within(e.Index, e.File) }

// AddToIndex lists packages that are in a folder in its index, which it makes if need be. A version that
// is listed never changes.
func AddToIndex(dir string, files ...string) (added []Entry, err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	// Jobs that publish at once take turns. A file system without locks is left to their care.
	_ = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX)
	entries, err := ReadIndex(context.Background(), dir, trust.Policy{})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		e, err := entryOf(dir, file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", filepath.Join(dir, file), err)
		}
		if i, err := Listed(entries, e.Release); err != nil {
			return nil, err
		} else if i < 0 {
			entries, added = append(entries, e), append(added, e)
		} else {
			entries[i] = e
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return Compare(a.Release, b.Release) })
	return added, durable.WriteFile(filepath.Join(dir, IndexFile), encode(index{format, append([]Entry{}, entries...)}), 0o644)
}

// Listed finds a release among entries, or gives -1. It refuses other binaries under a version that is there.
func Listed(entries []Entry, r Release) (int, error) {
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == r.Name && e.Version == r.Version })
	if i >= 0 && !entries[i].SameBinaries(r) {
		return i, fmt.Errorf("the index has %s already, with other binaries: give the new ones a new version", r)
	}
	return i, nil
}

func entryOf(dir, file string) (e Entry, err error) {
	in, err := OpenFile(filepath.Join(dir, file))
	if err != nil {
		return e, err
	}
	defer in.Close()
	sum := sha256.New()
	p, err := openPackage(io.TeeReader(in, sum))
	if err != nil {
		return e, err
	} else if e.Release, err = p.release(); err != nil {
		return e, err
	}
	err = p.binaries(e.Release, func(digest string, content io.Reader) error {
		sum := sha256.New()
		if _, err := io.Copy(sum, content); err != nil || digestOfHash(sum) == digest {
			return err
		}
		return errChecksum
	})
	e.File, e.Checksum = file, digestOfHash(sum)
	return e, err
}
