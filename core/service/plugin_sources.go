package service

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/catalog"
	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
)

// PluginSources says where packages may come from.
type PluginSources struct {
	// Keys has the trusted ones by id.
	Keys    map[string]state.TrustedKey
	Indexes []string
}

// PluginSources returns the trusted keys and the indexes.
func (s *Service) PluginSources(ctx context.Context, who iam.Principal) (sources PluginSources, err error) {
	if err := s.RequirePluginManager(ctx, who, "plugin:ReadSources", iam.AllPlugins); err != nil {
		return sources, err
	}
	err = s.viewIfAny(ctx, func(all *state.State) {
		sources = PluginSources{maps.Clone(all.Plugins.Keys), all.Plugins.Indexes}
	})
	return sources, err
}

// changeSources is for admins: whoever picks the keys picks the code that the hub runs.
func (s *Service) changeSources(ctx context.Context, who iam.Principal, e audit.Event, c state.PluginsCommand) error {
	if err := s.RequireAdmin(ctx, who, e.Action, e.Resource); err != nil {
		return err
	} else if _, err := s.own(ctx, true); err != nil {
		return err
	}
	return s.audit(ctx, who, e, s.changePlugins(c))
}

// TrustKey lets packages that a public key has signed be installed. It returns the key's id.
func (s *Service) TrustKey(ctx context.Context, who iam.Principal, text, name string) (string, error) {
	id, key, err := catalog.ParsePublicKey([]byte(text))
	if err != nil {
		return "", fieldErrorf("key", "%v", err)
	} else if err := flow.CheckName(name); name != "" && err != nil {
		return "", fieldErrorf("name", "%v", err)
	}
	return id, s.changeSources(ctx, who, pluginEvent("Trust", "*", id+" "+key), state.PluginsCommand{Trust: map[string]state.TrustedKey{id: {Key: key, Name: name}}})
}

// DistrustKey leaves installed what the key has signed, and lists that.
func (s *Service) DistrustKey(ctx context.Context, who iam.Principal, id string) (signed []string, err error) {
	sources, err := s.PluginSources(ctx, who)
	if id = strings.ToUpper(id); err != nil {
		return nil, err
	} else if _, trusted := sources.Keys[id]; !trusted {
		return nil, errorf(ErrNotFound, "no trusted key has the id %.100q; `runnel plugins trust list` shows them", id)
	}
	l, _ := s.lock() // the directory is owned
	for _, r := range l.Releases {
		if r.SignedBy == id {
			signed = append(signed, r.String())
		}
	}
	return signed, s.changeSources(ctx, who, pluginEvent("Distrust", "*", id), state.PluginsCommand{Distrust: id})
}

// checkPlace refuses a location that is none, and a path of the node's from all but admins.
func (s *Service) checkPlace(ctx context.Context, who iam.Principal, field, location string) error {
	if u, err := url.Parse(location); catalog.IsURL(location) && err == nil && u.Host != "" {
		return nil
	} else if !filepath.IsAbs(location) {
		return fieldErrorf(field, "must be an http:// or https:// URL, or an absolute path")
	}
	return s.RequireAdmin(ctx, who, "plugin:ReadPath", location)
}

// AddIndex has searches and installs look in a folder or under a URL, which must hold an index now.
func (s *Service) AddIndex(ctx context.Context, who iam.Principal, location string) (packages int, err error) {
	if err := s.RequireAdmin(ctx, who, "plugin:AddIndex", iam.AllPlugins); err != nil {
		return 0, err
	} else if err := s.checkPlace(ctx, who, "location", location); err != nil {
		return 0, err
	} else if catalog.IsURL(location) && strings.ContainsAny(location, "@?#") && catalog.Shown(location) != location {
		return 0, fieldErrorf("location", "is stored in clear, so it takes no user, password or query; give such an index with each command, as --index")
	}
	location = catalog.CleanIndex(location)
	entries, err := catalog.ReadIndex(ctx, location, s.policyFor(flow.Reach{}))
	if err != nil {
		return 0, packageError(err)
	}
	return len(entries), s.changeSources(ctx, who, pluginEvent("AddIndex", "*", location), state.PluginsCommand{AddIndex: location})
}

// RemoveIndex undoes AddIndex.
func (s *Service) RemoveIndex(ctx context.Context, who iam.Principal, location string) error {
	sources, err := s.PluginSources(ctx, who)
	if location = catalog.CleanIndex(location); err != nil {
		return err
	} else if !slices.Contains(sources.Indexes, location) {
		return errorf(ErrNotFound, "%.200q is not among the indexes; `runnel plugins index list` shows them", catalog.Shown(location))
	}
	return s.changeSources(ctx, who, pluginEvent("RemoveIndex", "*", location), state.PluginsCommand{RemoveIndex: location})
}

// packageError classes what is wrong with a package or an index.
func packageError(err error) error {
	if errors.Is(err, catalog.ErrUnreachable) {
		return errorf(ErrUnreachable, "%w", err)
	}
	return errorf(ErrInvalid, "%w", err)
}

var errNoIndex = errors.New("there is no index to look in: add one with `runnel plugins index add`, or pass --index")

// offered reads one index or, without that, all of the hub's. It returns what it could read, beside any error.
func (s *Service) offered(ctx context.Context, who iam.Principal, index string) (entries []catalog.Entry, indexes int, err error) {
	sources, err := s.PluginSources(ctx, who)
	if err == nil && index != "" {
		sources.Indexes, err = []string{catalog.CleanIndex(index)}, s.checkPlace(ctx, who, "index", index)
	}
	if err != nil {
		return nil, 0, err
	}
	for _, location := range sources.Indexes {
		listed, unread := catalog.ReadIndex(ctx, location, s.policyFor(flow.Reach{}))
		if entries = append(entries, listed...); unread != nil {
			err = errors.Join(err, packageError(unread))
		}
	}
	return entries, len(sources.Indexes), err
}

// Offer is a package in an index.
type Offer struct {
	catalog.Release
	Index     string
	Installed bool
	// Problem, if set, is why it cannot be installed as things are.
	Problem string
}

// SearchPlugins lists the packages whose name or summary has all of some words. The notes name the indexes that cannot be read.
func (s *Service) SearchPlugins(ctx context.Context, who iam.Principal, words, index string) (offers []Offer, notes []string, err error) {
	entries, indexes, err := s.offered(ctx, who, index)
	if err != nil && len(entries) == 0 {
		return nil, nil, err
	} else if err != nil {
		notes = strings.Split(err.Error(), "\n")
	} else if indexes == 0 {
		notes = []string{errNoIndex.Error()}
	}
	sources, _ := s.PluginSources(ctx, who) // it has just worked
	l, err := s.lock()
	for _, e := range entries {
		text := strings.ToLower(e.Name + " " + e.Summary)
		if slices.ContainsFunc(strings.Fields(strings.ToLower(words)), func(word string) bool { return !strings.Contains(text, word) }) {
			continue
		}
		o := Offer{Release: e.Release, Index: catalog.Shown(e.Index)}
		_, o.Installed = l.Find(e.Name, e.Version)
		if unfit := e.Fits(); unfit != nil {
			o.Problem = unfit.Error()
		} else if e.SignedBy == "" {
			o.Problem = "unsigned"
		} else if _, trusted := sources.Keys[e.SignedBy]; !trusted {
			o.Problem = "signed by the untrusted key " + e.SignedBy
		}
		offers = append(offers, o)
	}
	slices.SortStableFunc(offers, func(a, b Offer) int { return catalog.Compare(a.Release, b.Release) })
	return offers, notes, err
}
