package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/catalog"
	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
)

// MaxPackageBytes bounds an upload.
const MaxPackageBytes = catalog.MaxPackageBytes

// Wanted names a package: by Name and a range of versions, or by URL.
type Wanted struct {
	Name, Version, URL string
	// Index, if set, is looked in, in place of the hub's own.
	Index         string
	AllowUnsigned bool
}

// PluginChange is what came of a request to change a plugin.
type PluginChange struct {
	Plugin
	// Version is the one that was installed, or that flows are moved to.
	Version string
	// Changed is false if all was so already.
	Changed bool
	Notes   []string
}

// InstallPlugin verifies a package, and puts it beside the plugin's other versions. It moves no flow.
func (s *Service) InstallPlugin(ctx context.Context, who iam.Principal, w Wanted) (PluginChange, error) {
	if w.Name == "" && w.URL == "" {
		return PluginChange{}, fieldErrorf("name", "is required, unless url is given")
	} else if err := s.admitToInstall(ctx, who, w); err != nil {
		return PluginChange{}, err
	}
	r, added, err := s.provide(ctx, who, w)
	return s.installed(ctx, who, r, added, err)
}

// UploadPlugin is InstallPlugin for a package that the caller sends. size is -1 if it is unknown.
func (s *Service) UploadPlugin(ctx context.Context, who iam.Principal, w Wanted, content io.Reader, size int64) (PluginChange, error) {
	if err := s.admitToInstall(ctx, who, w); err != nil {
		return PluginChange{}, err
	}
	staged, err := s.unpack(ctx, who, w, "", &catalog.Download{ReadCloser: io.NopCloser(content), Size: size}, w.admits)
	if err != nil {
		return PluginChange{}, err
	}
	defer staged.Discard()
	added, err := s.add(ctx, who, staged)
	return s.installed(ctx, who, staged.Release, added, err)
}

func (s *Service) admitToInstall(ctx context.Context, who iam.Principal, w Wanted) error {
	event := pluginEvent("Install", cmp.Or(w.Name, "*"), "")
	if _, err := catalog.Range(w.Version); err != nil {
		return fieldErrorf("version", "%v", err)
	} else if err := s.admitToPlugins(ctx, who, event, true); err != nil || !w.AllowUnsigned {
		return err
	}
	// A plugin has all the hub's powers, and no trusted key vouches for this one.
	return s.RequireAdmin(ctx, who, "plugin:InstallUnsigned", event.Resource)
}

// admits refuses another package than was asked for.
func (w Wanted) admits(r catalog.Release) error {
	if within, _ := catalog.Range(w.Version); w.Name != "" && r.Name != w.Name || w.Version != "" && !within(r.Version) {
		return fmt.Errorf("it is %s, not %s", r, strings.TrimSpace(w.Name+" "+w.Version))
	}
	return nil
}

func (s *Service) installed(ctx context.Context, who iam.Principal, r catalog.Release, added bool, err error) (change PluginChange, _ error) {
	if err != nil {
		return change, err
	}
	change.Version, change.Changed = r.Version, added
	if err := s.spread(ctx, r); err != nil {
		change.Notes = append(change.Notes, err.Error())
	}
	change.Plugin, err = s.Plugin(ctx, who, r.Name)
	return change, err
}

// provide returns the release that is wanted, and installs it unless it is there and whole.
func (s *Service) provide(ctx context.Context, who iam.Principal, w Wanted) (r catalog.Release, added bool, err error) {
	location, digest, admits := w.URL, "", w.admits
	if location != "" {
		err = s.checkPlace(ctx, who, "url", location)
	} else {
		var e catalog.Entry
		if e, err = s.newest(ctx, who, w); err == nil && e.Index == "" {
			return e.Release, false, nil
		}
		location, digest, admits = e.Location(), e.Checksum, func(r catalog.Release) error {
			if r.String() != e.String() || r.SignedBy != e.SignedBy {
				return fmt.Errorf("it is %s, %s, and its index lists it as %s, %.100s", r, r.Origin(), e.Release, e.Origin())
			}
			return nil
		}
	}
	if err != nil {
		return r, false, err
	}
	staged, err := s.download(ctx, who, w, location, digest, admits)
	if err != nil {
		return r, false, err
	}
	defer staged.Discard()
	added, err = s.add(ctx, who, staged)
	return staged.Release, added, err
}

// newest picks among the releases that are installed, which have no Index, and those on offer.
func (s *Service) newest(ctx context.Context, who iam.Principal, w Wanted) (best catalog.Entry, err error) {
	within, _ := catalog.Range(w.Version) // it was checked
	l, _ := s.lock()                      // the directory is owned
	if exact, found := l.Find(w.Name, w.Version); found && s.bringRelease(ctx, exact) == nil {
		return catalog.Entry{Release: exact}, nil
	}
	// Any trusted key can sign any name. So a plugin keeps its origin, unless a version is named whole.
	usual, keepsOrigin := l.Find(w.Name, l.Defaults[w.Name])
	keepsOrigin = keepsOrigin && catalog.CheckVersion(w.Version) != nil
	var entries []catalog.Entry
	var indexes int
	if !keepsOrigin || !usual.Builtin {
		if entries, indexes, err = s.offered(ctx, who, w.Index); err != nil {
			return best, err
		}
	}
	var names, versions []string
	for _, r := range s.preferred(l, w.Name) {
		// One whose binary is lost is got again, if it is on offer.
		if !within(r.Version) || r.Builtin || s.bringRelease(ctx, r) == nil {
			entries = append(entries, catalog.Entry{Release: r})
		}
	}
	// A version that is named whole goes before its other builds.
	if i := slices.IndexFunc(entries, func(e catalog.Entry) bool { return e.Name == w.Name && e.Version == w.Version }); i >= 0 {
		entries = append(entries, entries[i])
	}
	for _, e := range entries {
		if names = append(names, e.Name); e.Name != w.Name || keepsOrigin && e.Origin() != usual.Origin() {
			continue
		}
		versions = append(versions, e.Version)
		// Of equals the later wins, and one that fits this machine beats all that do not.
		if fits, fitted := e.Fits() == nil, best.Fits() == nil; within(e.Version) && (best.Name == "" || fits && !fitted || fits == fitted && catalog.Compare(e.Release, best.Release) >= 0) {
			best = e
		}
	}
	switch {
	case best.Name != "" && best.Fits() != nil:
		return best, errorf(ErrInvalid, "%w", best.Fits())
	case best.Name != "":
		return best, nil
	case len(versions) > 0:
		return best, errorf(ErrNotFound, "no version of %s is in the range %q (there are: %s)", w.Name, cmp.Or(w.Version, "*"), state.Listed(slices.Compact(slices.Sorted(slices.Values(versions)))))
	case indexes == 0:
		return best, errorf(ErrNotFound, "cannot find %.100q, as %w", w.Name, errNoIndex)
	}
	return best, errorf(ErrNotFound, "no index has a plugin %.100q %s", w.Name, flow.Choices(w.Name, slices.Compact(slices.Sorted(slices.Values(names)))))
}

// preferred lists a plugin's releases so that, among builds of one version, the default
// comes late and the one of this node's Runnel last.
func (s *Service) preferred(l catalog.Lock, name string) (releases []catalog.Release) {
	var bundled string
	s.node.View(func(all *state.State) { bundled = all.Plugins.Bundled[s.node.ID()][name] })
	for _, version := range append(l.Versions(name), l.Defaults[name], bundled) {
		if r, found := l.Find(name, version); found {
			releases = append(releases, r)
		}
	}
	return releases
}

// download stages the package at a location. digest, if set, is that file's checksum.
func (s *Service) download(ctx context.Context, who iam.Principal, w Wanted, location, digest string, admits func(catalog.Release) error) (*catalog.Staged, error) {
	in, err := catalog.Open(ctx, location, s.policyFor(flow.Reach{}))
	if err != nil {
		return nil, packageError(fmt.Errorf("cannot get the package %s: %w", catalog.Shown(location), err))
	}
	defer in.Close()
	in.Digest = digest
	return s.unpack(ctx, who, w, catalog.Shown(location), in, admits)
}

// unpack stages a package, and only once all of it is verified sees whether its binary starts. It audits a refusal.
func (s *Service) unpack(ctx context.Context, who iam.Principal, w Wanted, source string, in *catalog.Download, admits func(catalog.Release) error) (*catalog.Staged, error) {
	rules := catalog.Rules{Keys: map[string]string{}, AllowUnsigned: w.AllowUnsigned}
	s.node.View(func(all *state.State) {
		for id, trusted := range all.Plugins.Keys {
			rules.Keys[id] = trusted.Key
		}
	})
	rules.Want = func(r catalog.Release) (err error) {
		if flow.IsSpelling(r.Name) {
			return fmt.Errorf("flows already mean another connector by the type %q, so none could use it", r.Name)
		}
		s.node.View(func(all *state.State) { err = all.Plugins.Admits(r) })
		return cmp.Or(admits(r), err)
	}
	staged, err := s.stock.Unpack(in, rules)
	if err == nil {
		if staged.Source, err = source, staged.Try(ctx); err == nil {
			return staged, nil
		}
		staged.Discard()
	}
	err = fmt.Errorf("%s is refused, and nothing has changed: %w", strings.TrimSpace("the package "+source), err)
	if !errors.Is(err, catalog.ErrUnreachable) && ctx.Err() == nil {
		event := pluginEvent("Install", cmp.Or(w.Name, "*"), source)
		event.Reason = err.Error()
		s.recordAs(ctx, who, audit.Deny, event)
	}
	if errors.Is(err, ErrConflict) {
		return nil, err
	}
	return nil, packageError(err)
}

// add puts releases into the store and the lock, all or none. It reports whether any was new.
func (s *Service) add(ctx context.Context, who iam.Principal, staged ...*catalog.Staged) (added bool, err error) {
	l, _ := s.lock() // the directory is owned
	var c state.PluginsCommand
	for _, one := range staged {
		_, known := l.Find(one.Name, one.Version)
		c.Add, added = append(c.Add, one.Release), added || !known
	}
	if err := s.changePlugins(c, staged...); err != nil {
		return false, err
	}
	for _, r := range c.Add {
		detail := fmt.Sprintf("%s, %s, signed by %s, from %s", r.Version, r.Digest(), cmp.Or(r.SignedBy, "nobody"), cmp.Or(r.Source, "a file"))
		_ = s.audit(ctx, who, pluginEvent("Install", r.Name, detail), nil)
	}
	return added, nil
}
