package server

import (
	"context"
	"maps"
	"slices"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/sdk/client"
)

func (a api) pluginSourceRoutes() {
	handle(a, route{"GET /v1/api/plugin-packages", "searchPlugins", "Search the indexes for packages", manager},
		func(ctx context.Context, who iam.Principal, in *struct {
			Words string `query:"q" doc:"Words that the name or the summary must have."`
			Index string `query:"index" doc:"An index to look in, in place of the hub's own."`
		}) (client.PluginOffers, error) {
			offers, notes, err := a.hub.SearchPlugins(ctx, who, in.Words, in.Index)
			return client.PluginOffers{Notes: notes, Packages: showEach(offers, func(o service.Offer) client.PluginOffer {
				return client.PluginOffer{PluginRelease: client.PluginRelease(o.Release), Index: o.Index, Installed: o.Installed, Problem: o.Problem}
			})}, err
		})
	handle(a, route{"GET /v1/api/plugin-keys", "listPluginKeys", "List the keys whose packages may be installed", manager},
		func(ctx context.Context, who iam.Principal, _ *none) ([]client.PluginKey, error) {
			sources, err := a.hub.PluginSources(ctx, who)
			return showEach(slices.Sorted(maps.Keys(sources.Keys)), func(id string) client.PluginKey {
				return client.PluginKey{ID: id, Key: sources.Keys[id].Key, Name: sources.Keys[id].Name}
			}), err
		})
	handle(a, route{"POST /v1/api/plugin-keys", "trustPluginKey", "Trust a minisign public key", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[client.PluginKey]) (_ client.PluginKey, err error) {
			in.Body.ID, err = a.hub.TrustKey(ctx, who, in.Body.Key, in.Body.Name)
			return in.Body, err
		})
	handle(a, route{"DELETE /v1/api/plugin-keys/{keyId}", "distrustPluginKey", "Trust a key no more; what it has signed stays installed", admin},
		func(ctx context.Context, who iam.Principal, in *OfKey) (client.DistrustedKey, error) {
			signed, err := a.hub.DistrustKey(ctx, who, in.ID)
			return client.DistrustedKey{Signed: signed}, err
		})
	handle(a, route{"GET /v1/api/plugin-indexes", "listPluginIndexes", "List the indexes that the hub looks in", manager},
		func(ctx context.Context, who iam.Principal, _ *none) ([]client.PluginIndex, error) {
			sources, err := a.hub.PluginSources(ctx, who)
			return showEach(sources.Indexes, func(location string) client.PluginIndex { return client.PluginIndex{Location: location} }), err
		})
	handle(a, route{"POST /v1/api/plugin-indexes", "addPluginIndex", "Look in an index from now on", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[client.PluginIndex]) (_ client.PluginIndex, err error) {
			in.Body.Packages, err = a.hub.AddIndex(ctx, who, in.Body.Location)
			return in.Body, err
		})
	handle(a, route{"DELETE /v1/api/plugin-indexes", "removePluginIndex", "Look in an index no more", admin},
		func(ctx context.Context, who iam.Principal, in *struct {
			Location string `query:"location"`
		}) (none, error) {
			return none{}, a.hub.RemoveIndex(ctx, who, in.Location)
		})
}
