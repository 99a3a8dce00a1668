package state

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/runnelhq/runnel/catalog"
)

// Plugins is the cluster's lock, and where packages may come from.
type Plugins struct {
	Installed map[string]*Plugin `json:"installed,omitempty"`
	// Bundled has, by node and then by plugin, the version that came with the node's Runnel.
	Bundled map[string]map[string]string `json:"bundled,omitempty"`
	// Keys has the trusted public keys by id.
	Keys    map[string]TrustedKey `json:"keys,omitempty"`
	Indexes []string              `json:"indexes,omitempty"`
}

// TrustedKey is a minisign public key whose packages may be installed.
type TrustedKey struct {
	Key  string `json:"key"`
	Name string `json:"name,omitempty"`
}

// Plugin is the versions of one plugin that sit side by side.
type Plugin struct {
	// Releases is in the order of installing.
	Releases []catalog.Release `json:"releases"`
	// Default is the version of flows that pin none, and Former has the earlier ones, oldest first.
	Default string   `json:"default"`
	Former  []string `json:"former,omitempty"`
	// Rollout is the last one.
	Rollout Rollout `json:"rollout,omitzero"`
}

// Release finds a version. The plugin may be nil.
func (p *Plugin) Release(version string) (catalog.Release, bool) {
	if p != nil {
		if i := slices.IndexFunc(p.Releases, func(r catalog.Release) bool { return r.Version == version }); i >= 0 {
			return p.Releases[i], true
		}
	}
	return catalog.Release{}, false
}

// Lock returns the pins, which later commands do not change.
func (p *Plugins) Lock() catalog.Lock {
	l := catalog.Lock{Defaults: map[string]string{}}
	for _, name := range sortedKeys(p.Installed) {
		l.Defaults[name], l.Releases = p.Installed[name].Default, append(l.Releases, p.Installed[name].Releases...)
	}
	return l
}

// PluginsCommand is one change to the plugins.
type PluginsCommand struct {
	// Add installs releases beside those there are. The first of a plugin becomes its default.
	Add []catalog.Release `json:"add,omitempty"`
	// Bundle says which built-in plugins the sender's Runnel has.
	Bundle *Bundle `json:"bundle,omitempty"`
	// Remove has a name and, unless all are meant, a version.
	Remove *catalog.Release `json:"remove,omitempty"`
	Roll   *Roll            `json:"roll,omitempty"`
	Tried  *Tried           `json:"tried,omitempty"`

	// Trust is keyed by id, and Distrust is one.
	Trust       map[string]TrustedKey `json:"trust,omitempty"`
	Distrust    string                `json:"distrust,omitempty"`
	AddIndex    string                `json:"addIndex,omitempty"`
	RemoveIndex string                `json:"removeIndex,omitempty"`
}

// Bundle is the built-in plugins of one Runnel.
type Bundle struct {
	Releases []catalog.Release `json:"releases"`
}

func (s *State) applyPlugins(c Command) error {
	all, change := &s.Plugins, c.Plugins
	switch {
	case len(change.Add) > 0:
		return all.add(change.Add)
	case change.Bundle != nil:
		return s.bundle(c.From, change.Bundle.Releases)
	case change.Remove != nil:
		return s.removePlugin(change.Remove.Name, change.Remove.Version)
	case change.Roll != nil:
		return s.roll(change.Roll)
	case change.Tried != nil:
		defer s.advance()
		return s.tried(c.Flow, change.Tried)
	case len(change.Trust) > 0:
		return all.trust(change.Trust)
	case change.Distrust != "":
		delete(all.Keys, change.Distrust)
	case change.AddIndex != "" && !slices.Contains(all.Indexes, change.AddIndex):
		all.Indexes = append(slices.Clip(all.Indexes), change.AddIndex)
	case change.RemoveIndex != "":
		all.Indexes = without(all.Indexes, change.RemoveIndex)
	case change.AddIndex == "":
		return errors.New("an empty command")
	}
	return nil
}

func without(list []string, item string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(other string) bool { return other == item })
}

func (p *Plugins) trust(keys map[string]TrustedKey) error {
	for _, id := range sortedKeys(keys) {
		if old, known := p.Keys[id]; known && old.Key != keys[id].Key {
			return conflictf("another key with the id %s is trusted; if that is the wrong one, remove it first", id)
		}
	}
	if p.Keys == nil {
		p.Keys = map[string]TrustedKey{}
	}
	maps.Copy(p.Keys, keys)
	return nil
}

// Admits refuses other binaries under a version that is installed.
func (p *Plugins) Admits(r catalog.Release) error {
	if old, taken := p.Installed[r.Name].Release(r.Version); taken && !old.SameBinaries(r) {
		return conflictf("%s is installed already, with other binaries: give the new ones a new version, or remove that one first", r)
	}
	return nil
}

func (p *Plugins) add(releases []catalog.Release) error {
	for _, r := range releases {
		if err := p.Admits(r); err != nil {
			return err
		}
	}
	if p.Installed == nil {
		p.Installed = map[string]*Plugin{}
	}
	for _, r := range releases {
		if plugin := p.Installed[r.Name]; plugin == nil {
			p.Installed[r.Name] = &Plugin{Default: r.Version, Releases: []catalog.Release{r}}
		} else if _, has := plugin.Release(r.Version); !has {
			plugin.Releases = append(plugin.Releases, r)
		}
	}
	return nil
}

// bundle changes no default. It drops the builds that no flow needs and no rollback would go to, or
// each upgrade of Runnel would leave its plugins behind for good.
func (s *State) bundle(node string, releases []catalog.Release) error {
	all := &s.Plugins
	if err := all.add(releases); err != nil {
		return err
	} else if all.Bundled == nil {
		all.Bundled = map[string]map[string]string{}
	}
	all.Bundled[node] = map[string]string{}
	for _, r := range releases {
		all.Bundled[node][r.Name] = r.Version
	}
	for _, name := range sortedKeys(all.Installed) {
		p := all.Installed[name]
		for _, r := range slices.Clone(p.Releases) {
			if r.Builtin && r.Version != p.Default && !slices.Contains(p.Former[max(len(p.Former)-1, 0):], r.Version) {
				_ = s.removePlugin(name, r.Version) // it refuses one that is in use
			}
		}
	}
	return nil
}

// Removable says why a version, or with "" the whole plugin, cannot be removed.
func (s *State) Removable(name, version string) error {
	p, what := s.Plugins.Installed[name], strings.TrimSpace(name+" "+version)
	if p == nil {
		return nil
	}
	var users []string
	for _, flow := range sortedKeys(s.Flows) {
		if used, uses := s.VersionsOf(s.Flows[flow])[name]; uses && (version == "" || version == used || version == s.Flows[flow].LastRun.Trial.returnsTo(name)) {
			users = append(users, flow)
		}
	}
	switch {
	case len(users) > 0:
		return conflictf("%s is in use by these flows: %s. Delete them, or move them to another version, first", what, Listed(users))
	case p.Rollout.Status == Running && (version == "" || version == p.Rollout.To):
		return conflictf("%s is in use by a rollout: wait for that, or end it with `runnel plugins rollback %s`", what, name)
	case version == p.Default && len(p.Releases) > 1:
		return conflictf("%s is the default: upgrade or roll back first, or remove all of %s", what, name)
	}
	for _, node := range sortedKeys(s.Plugins.Bundled) {
		if bundled := s.Plugins.Bundled[node][name]; bundled != "" && (version == "" || version == bundled) {
			return conflictf("%s comes with the Runnel of node %s; to be rid of it, delete runnel-plugin-%s there, and restart the node first", what, s.Cluster.NameOf(node), name)
		}
	}
	return nil
}

// Listed joins some names, and only counts those that would swamp a message.
func Listed(names []string) string {
	const most = 10
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:most], ", ") + " and " + strconv.Itoa(len(names)-most) + " more"
}

func (s *State) removePlugin(name, version string) error {
	if err := s.Removable(name, version); err != nil {
		return err
	}
	s.Plugins.drop(name, func(r catalog.Release) bool { return version == "" || r.Version == version })
	return nil
}

func (p *Plugins) drop(name string, gone func(catalog.Release) bool) {
	plugin := p.Installed[name]
	if plugin == nil {
		return
	}
	for _, r := range plugin.Releases {
		if gone(r) {
			plugin.Former = without(plugin.Former, r.Version)
		}
	}
	if plugin.Releases = slices.DeleteFunc(plugin.Releases, gone); len(plugin.Releases) == 0 {
		delete(p.Installed, name)
	}
}

// Inherit fits a backup's lock to the cluster that it is restored into. A backup holds no built-in
// plugin, so those of the cluster stand in for any that it lacks. It names the defaults that change.
func (p *Plugins) Inherit(now *Plugins) (changed []string) {
	was := p.Lock()
	for _, name := range sortedKeys(p.Installed) {
		p.drop(name, func(r catalog.Release) bool {
			_, here := now.Installed[name].Release(r.Version)
			return r.Builtin && !here
		})
	}
	for _, r := range now.Lock().Releases {
		if r.Builtin {
			_ = p.add([]catalog.Release{r}) // else the backup's is kept
		}
	}
	for _, name := range sortedKeys(p.Installed) {
		plugin := p.Installed[name]
		if _, kept := plugin.Release(was.Defaults[name]); kept {
			continue
		}
		plugin.Default, plugin.Rollout = plugin.Releases[len(plugin.Releases)-1].Version, Rollout{}
		if here := now.Installed[name]; here != nil {
			if _, has := plugin.Release(here.Default); has {
				plugin.Default = here.Default
			}
		}
		if plugin.Former = without(plugin.Former, plugin.Default); was.Defaults[name] != "" {
			changed = append(changed, name)
		}
	}
	p.Bundled = now.Bundled
	return changed
}
