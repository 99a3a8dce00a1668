package client

import (
	"context"
	"net/http"
	"net/url"
)

// PluginKey is a minisign public key whose packages may be installed.
type PluginKey struct {
	ID   string `json:"id,omitempty" readOnly:"true"`
	Key  string `json:"key" doc:"The key's file, or its second line."`
	Name string `json:"name,omitempty" doc:"Whose it is."`
}

// DistrustedKey is a key that is trusted no more.
type DistrustedKey struct {
	Signed []string `json:"signed,omitempty" doc:"What it has signed, and stays installed."`
}

// PluginIndex is a place that lists packages.
type PluginIndex struct {
	Location string `json:"location" doc:"A URL, or a folder that every node has at this path."`
	Packages int    `json:"packages,omitempty" readOnly:"true" doc:"How many it listed when it was added."`
}

// PluginOffer is a package in an index.
type PluginOffer struct {
	PluginRelease
	Index     string `json:"index"`
	Installed bool   `json:"installed"`
	Problem   string `json:"problem,omitempty" doc:"Why it cannot be installed as things are."`
}

// PluginOffers is what a search has found.
type PluginOffers struct {
	Packages []PluginOffer `json:"packages"`
	Notes    []string      `json:"notes,omitempty" doc:"The indexes that could not be read."`
}

const (
	pluginKeysPath = "/v1/api/plugin-keys"
	indexesPath    = "/v1/api/plugin-indexes"
)

// SearchPlugins lists the packages whose name or summary has all of some words, in one index or in the hub's.
func (c *Client) SearchPlugins(ctx context.Context, words, index string) (PluginOffers, error) {
	return ask[PluginOffers](ctx, c, http.MethodGet, "/v1/api/plugin-packages?"+url.Values{"q": {words}, "index": {index}}.Encode(), nil)
}

// PluginKeys lists the trusted keys.
func (c *Client) PluginKeys(ctx context.Context) ([]PluginKey, error) {
	return ask[[]PluginKey](ctx, c, http.MethodGet, pluginKeysPath, nil)
}

// TrustPluginKey is for admins.
func (c *Client) TrustPluginKey(ctx context.Context, key PluginKey) (PluginKey, error) {
	return ask[PluginKey](ctx, c, http.MethodPost, pluginKeysPath, key)
}

// DistrustPluginKey is for admins.
func (c *Client) DistrustPluginKey(ctx context.Context, id string) (DistrustedKey, error) {
	return ask[DistrustedKey](ctx, c, http.MethodDelete, pluginKeysPath+"/"+url.PathEscape(id), nil)
}

// PluginIndexes lists the indexes that the hub looks in.
func (c *Client) PluginIndexes(ctx context.Context) ([]PluginIndex, error) {
	return ask[[]PluginIndex](ctx, c, http.MethodGet, indexesPath, nil)
}

// AddPluginIndex is for admins.
func (c *Client) AddPluginIndex(ctx context.Context, location string) (PluginIndex, error) {
	return ask[PluginIndex](ctx, c, http.MethodPost, indexesPath, PluginIndex{Location: location})
}

// RemovePluginIndex is for admins.
func (c *Client) RemovePluginIndex(ctx context.Context, location string) error {
	return c.call(ctx, http.MethodDelete, indexesPath+"?location="+url.QueryEscape(location), nil, &struct{}{})
}
