package trust

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// Resolve returns the path to use for a local name, which need not exist, or a
// [Refusal]. If the policy is confined, the path is absolute and holds no link.
// Prefer [Policy.OpenFile], unless a library must open the file itself.
func (p Policy) Resolve(name string) (string, error) {
	if !p.Confined {
		return name, nil
	}
	path, _, err := p.locate(name)
	return path, err
}

// locate also returns the root or the exempt path that allows the name.
func (p Policy) locate(name string) (path, root string, err error) {
	if path, err = realPath(name); err != nil {
		return "", "", err
	}
	if root, ok := holder(p.Exempt, path); ok {
		return path, root, nil
	}
	if _, ok := holder(p.Forbidden, path); ok {
		return "", "", Refusef("%s is in the server's data directory, which no flow may use: choose a path outside it, under a folder given with --allow-path DIR", name)
	}
	if root, ok := holder(p.Roots, path); ok {
		return path, root, nil
	}
	if len(p.Roots) == 0 {
		return "", "", Refusef("%s is a local path, and this server allows none: have an admin start it with --allow-path DIR", name)
	}
	return "", "", Refusef("%s is, or leads, outside the folders that this server allows (%s): use one of them, or have an admin add another with --allow-path DIR",
		name, strings.Join(p.Roots, ", "))
}

// holder returns the real path of the first of folders that is, or holds, path.
func holder(folders []string, path string) (string, bool) {
	for _, folder := range folders {
		resolved, err := realPath(folder)
		if folder == "" || err != nil {
			continue
		}
		start, whole := strings.TrimSuffix(resolved, "/")+"/", path+"/"
		if runtime.GOOS == "darwin" { // Its disks ignore case.
			start, whole = strings.ToLower(start), strings.ToLower(whole)
		}
		if strings.HasPrefix(whole, start) {
			return resolved, true
		}
	}
	return "", false
}

// realPath follows links as the kernel does. Unlike filepath.EvalSymlinks, it goes
// on past what is missing, so it knows where a new file would land.
func realPath(name string) (string, error) {
	const maxLinks = 40
	todo := strings.Split(name, "/")
	if !filepath.IsAbs(name) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		todo = slices.Concat(strings.Split(here, "/"), todo)
	}
	path := "/"
	for links := 0; len(todo) > 0; {
		next := filepath.Join(path, todo[0])
		todo = todo[1:]
		to, err := os.Readlink(next)
		if err != nil {
			path = next
			continue
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "resolve", Path: name, Err: syscall.ELOOP}
		}
		if filepath.IsAbs(to) {
			path = "/"
		}
		todo = slices.Concat(strings.Split(to, "/"), todo)
	}
	return path, nil
}

// OpenFile is [os.OpenFile] under the policy. A link that appears while it runs
// cannot lead it out of the root.
func (p Policy) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	if !p.Confined {
		return os.OpenFile(name, flag, perm) //nolint:gosec // The policy allows any.
	}
	path, folder, err := p.locate(name)
	if err != nil {
		return nil, err
	}
	if len(folder) == len(path) {
		return os.OpenFile(path, flag|syscall.O_NOFOLLOW, perm) //nolint:gosec // It is the root itself.
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	f, err := root.OpenFile(strings.TrimPrefix(path[len(folder):], "/"), flag, perm)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		failed.Op, failed.Path = "open", name
	}
	return f, err
}

// Open is [os.Open] under the policy.
func (p Policy) Open(name string) (*os.File, error) { return p.OpenFile(name, os.O_RDONLY, 0) }

// ReadFile reads a file that a setting names, such as a key or a list of CAs. It
// fails for one of more than 16 MiB.
func (p Policy) ReadFile(name string) ([]byte, error) {
	const limit = 16 << 20
	f, err := p.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if len(data) > limit {
		data, err = nil, &fs.PathError{Op: "read", Path: name, Err: syscall.EFBIG}
	}
	return data, errors.Join(err, f.Close())
}
