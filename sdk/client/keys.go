package client

import (
	"context"
	"net/http"
	"net/url"
)

// Key is a named key for stored secrets. Its material never leaves the hub.
type Key struct {
	KeyID    string       `json:"keyId"`
	InUse    bool         `json:"inUse" doc:"Its last version seals new values"`
	Versions []KeyVersion `json:"versions" doc:"Oldest first"`
}

// KeyVersion is one version of a key.
type KeyVersion struct {
	Version   int   `json:"version"`
	CreatedAt int64 `json:"createdAt"`
	Wraps     int   `json:"wraps" doc:"The number of stored values under this version"`
}

// NewKey makes a key.
type NewKey struct {
	KeyID string `json:"keyId"`
}

// Keys lists the keys.
func (c *Client) Keys(ctx context.Context) ([]Key, error) {
	return ask[[]Key](ctx, c, http.MethodGet, "/admin/kms/list", nil)
}

// Key returns one key.
func (c *Client) Key(ctx context.Context, id string) (Key, error) {
	return ask[Key](ctx, c, http.MethodGet, "/admin/kms/status/"+url.PathEscape(id), nil)
}

// CreateKey makes a key, which wraps nothing until UseKey.
func (c *Client) CreateKey(ctx context.Context, id string) (Key, error) {
	return ask[Key](ctx, c, http.MethodPost, "/admin/kms/create", NewKey{id})
}

// RotateKey gives a key a new version. If the key is in use, that wraps all that is stored.
func (c *Client) RotateKey(ctx context.Context, id string) (Key, error) {
	return ask[Key](ctx, c, http.MethodPost, "/admin/kms/rotate/"+url.PathEscape(id), nil)
}

// UseKey makes a key wrap all that is stored, now and later.
func (c *Client) UseKey(ctx context.Context, id string) (Key, error) {
	return ask[Key](ctx, c, http.MethodPost, "/admin/kms/use/"+url.PathEscape(id), nil)
}
