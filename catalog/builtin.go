package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const prefix = "runnel-plugin-"

// Plugins maps plugins' names to their binaries.
type Plugins map[string]string

// Home is the folder of the running program, and so of the built-in plugins.
func Home() (string, error) {
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	return filepath.Dir(program), err
}

// Builtin finds the plugins that lie beside the running program.
func Builtin() (Plugins, error) {
	home, err := Home()
	if err != nil {
		return nil, err
	}
	return In(home)
}

// In finds the files named runnel-plugin-NAME in a folder.
func In(dir string) (Plugins, error) {
	entries, err := os.ReadDir(dir)
	found := Plugins{}
	for _, e := range entries {
		if name, ok := strings.CutPrefix(e.Name(), prefix); ok && !e.IsDir() {
			found[name] = filepath.Join(dir, e.Name())
		}
	}
	return found, err
}

// Names lists the plugins in order.
func (p Plugins) Names() []string { return slices.Sorted(maps.Keys(p)) }

// Identify returns the release that a built-in plugin is. The lock that a release of Runnel has
// beside its programs says so. Without one, known may, or else the binary is asked.
func (p Plugins) Identify(ctx context.Context, name string, known Lock) (Release, error) {
	binary := p[name]
	digest, err := DigestOf(binary)
	if err != nil {
		return Release{}, err
	}
	shipped, err := ReadLock(filepath.Join(filepath.Dir(binary), LockFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Release{}, err
	}
	pinned, listed := shipped.Find(name, shipped.Defaults[name])
	if want := pinned.Binaries[Platform]; listed && want == digest {
		return pinned, nil
	} else if listed && want != "" {
		return Release{}, fmt.Errorf("%s has not the checksum in the %s beside it: install this release of Runnel again", binary, LockFile)
	}
	for _, r := range known.Releases {
		if r.Builtin && r.Name == name && r.Binaries[Platform] == digest {
			return r, nil
		}
	}
	m, err := Describe(ctx, binary)
	if err != nil {
		return Release{}, err
	}
	r := m.Release()
	r.Name = name
	return r.Built(map[string]string{Platform: digest}), nil
}

// Built makes r a built-in plugin with these binaries. Such a plugin is built anew with each release
// of Runnel, whether or not its own code has changed, so its version gets a suffix that tells builds apart.
func (r Release) Built(binaries map[string]string) Release {
	version, _, _ := strings.Cut(r.Version, "+")
	if CheckVersion(version) != nil {
		version = "0.0.0"
	}
	r.Builtin, r.Binaries = true, binaries
	r.Version = version + "+" + strings.TrimPrefix(digestOfBytes(encode(binaries)), scheme)[:8]
	return r
}
