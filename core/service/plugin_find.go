package service

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/catalog"
	"github.com/runnelhq/runnel/core/cluster"
	"github.com/runnelhq/runnel/core/state"
)

// build is the program that plays a node: a release of the lock, or else a file that nothing pins.
type build struct {
	catalog.Release
	file string
}

func (s *Service) lockPath() string { return filepath.Join(s.opts.DataDir, catalog.LockFile) }

// lock returns the pins. A hub that does not own its data directory reads the copy that the owner keeps there.
func (s *Service) lock() (l catalog.Lock, err error) {
	if s.node != nil {
		s.node.View(func(all *state.State) { l = all.Plugins.Lock() })
	} else if !cluster.IsDataDir(s.opts.DataDir) {
		return l, nil
	} else if l, err = catalog.ReadLock(s.lockPath()); errors.Is(err, fs.ErrNotExist) {
		err = nil
	} else if err != nil {
		err = errorf(ErrInvalid, "%w. It is only a copy: `runnel plugins list --data-dir %s` writes it anew", err, s.opts.DataDir)
	}
	return l, err
}

// unlocked returns the plugins that are run from where they lie. A server has locked its built-in ones.
func (s *Service) unlocked(l catalog.Lock) catalog.Plugins {
	files := catalog.Plugins{}
	for name, file := range s.opts.Plugins {
		if s.background == nil && l.Defaults[name] == "" {
			files[name] = file
		}
	}
	maps.Copy(files, s.stock.given)
	return files
}

// pluginNames lists the plugins that flows can use.
func (s *Service) pluginNames() []string {
	l, _ := s.lock() // else finding one says what is wrong
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(s.unlocked(l).Names(), maps.Keys(l.Defaults)))))
}

// find picks the node's program: the version that is pinned, or else the one that it was given, or else the default.
func (n *node) find() error {
	l, err := n.hub.lock()
	if err != nil {
		return err
	} else if n.build.file = n.hub.unlocked(l)[n.Plugin]; n.build.file != "" {
		return nil
	} else if l.Defaults[n.Plugin] == "" {
		return n.Unknown(n.hub.pluginNames())
	}
	version := cmp.Or(n.pin.Version, n.version, l.Defaults[n.Plugin])
	var found bool
	if n.build.Release, found = l.Find(n.Plugin, version); !found {
		return cmp.Or(n.pin.Place, n.Place).Errorf("%s %s is not installed (there are: %s); `runnel plugins install %[1]s@%[2]s` adds it beside those",
			n.Plugin, version, strings.Join(l.Versions(n.Plugin), ", "))
	}
	return nil
}

// keepsPin refuses a file that says it is another version than is pinned. Only a lock tells builds of one apart.
func (n *node) keepsPin(said string) error {
	pinned, _, _ := strings.Cut(n.pin.Version, "+")
	if is, _, _ := strings.Cut(said, "+"); n.build.file != "" && pinned != "" && is != pinned {
		return n.pin.Place.Errorf("%s is version %.100s, not %s", n.build.file, said, n.pin.Version)
	}
	return nil
}

// binary returns the path of the node's program. That of a release has the checksum which the lock pins.
func (n *node) binary(ctx context.Context) (string, error) {
	if n.build.file != "" {
		return n.build.file, nil
	}
	return n.hub.runnable(ctx, n.build.Release)
}

// versions returns those of the flow's plugins that are in the lock, or nil.
func (p *Prepared) versions() (versions map[string]string) {
	for _, n := range p.nodes {
		if n.build.Version != "" {
			if versions == nil {
				versions = map[string]string{}
			}
			versions[n.Plugin] = n.build.Version
		}
	}
	return versions
}
