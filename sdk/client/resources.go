package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
)

// ConnectionEdit registers a connection, replaces its settings, or names one to test.
type ConnectionEdit struct {
	ID             string          `json:"id,omitempty"`
	ConnectionID   string          `json:"connectionId,omitempty" doc:"The same as id."`
	Type           string          `json:"type,omitempty"`
	Properties     json.RawMessage `json:"properties,omitempty" doc:"*** keeps a stored secret."`
	Description    string          `json:"description,omitempty" maxLength:"2000"`
	UseMachineRole bool            `json:"useMachineRole,omitempty" doc:"Let it use the server's own cloud identity."`
	Positions      string          `json:"positions,omitempty" enum:"keep" doc:"Says that a new address leads to the same system."`
	DryRun         bool            `json:"dryRun,omitempty"`
	UpdatedAt      int64           `json:"updatedAt,omitempty" doc:"Ignored, so that an answer can be sent back."`
}

// Connection is a registered connection.
type Connection struct {
	ID           string `json:"id"`
	ConnectionID string `json:"connectionId"`
	Type         string `json:"type"`
	// Properties has *** in place of secrets.
	Properties     json.RawMessage `json:"properties"`
	Description    string          `json:"description,omitempty"`
	UseMachineRole bool            `json:"useMachineRole,omitempty"`
	UpdatedAt      int64           `json:"updatedAt,omitempty"`
	// Edit is set in the answer to one.
	Edit *Edited `json:"edit,omitempty"`
}

// CatalogEdit registers a catalog, replaces its settings, or names one to test.
type CatalogEdit struct {
	Name           string          `json:"name,omitempty"`
	Config         json.RawMessage `json:"config,omitempty" doc:"*** keeps a stored secret."`
	Description    string          `json:"description,omitempty" maxLength:"2000"`
	UseMachineRole bool            `json:"useMachineRole,omitempty" doc:"Let it use the server's own cloud identity."`
	DryRun         bool            `json:"dryRun,omitempty"`
	UpdatedAt      int64           `json:"updatedAt,omitempty" doc:"Ignored, so that an answer can be sent back."`
}

// Catalog is a registered catalog, or the embedded one.
type Catalog struct {
	Name string `json:"name"`
	// Config has *** in place of secrets. Only admins get it.
	Config         json.RawMessage `json:"config,omitempty"`
	Description    string          `json:"description,omitempty"`
	UseMachineRole bool            `json:"useMachineRole,omitempty"`
	Embedded       bool            `json:"embedded,omitempty"`
	UpdatedAt      int64           `json:"updatedAt,omitempty"`
	// Edit is set in the answer to one.
	Edit *Edited `json:"edit,omitempty"`
}

// TestResult says whether a connection or a catalog could be reached and signed in to.
type TestResult struct {
	Success bool   `json:"success"`
	Error   string `json:"error,omitempty"`
}

// Dataset is a topic, a table or a bucket.
type Dataset struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Registry is a hub's connections, or its catalogs.
type Registry[Edit, Item any] struct {
	c    *Client
	path string
}

// Connections returns the calls on connections.
func (c *Client) Connections() Registry[ConnectionEdit, Connection] {
	return Registry[ConnectionEdit, Connection]{c, "/admin/connections"}
}

// Catalogs returns the calls on catalogs.
func (c *Client) Catalogs() Registry[CatalogEdit, Catalog] {
	return Registry[CatalogEdit, Catalog]{c, "/admin/catalogs"}
}

func (r Registry[Edit, Item]) one(id string) string { return r.path + "/" + url.PathEscape(id) }

// List lists those that the caller may use.
func (r Registry[Edit, Item]) List(ctx context.Context) ([]Item, error) {
	return ask[[]Item](ctx, r.c, http.MethodGet, r.path, nil)
}

// Get returns one.
func (r Registry[Edit, Item]) Get(ctx context.Context, id string) (Item, error) {
	return ask[Item](ctx, r.c, http.MethodGet, r.one(id), nil)
}

// Create registers one.
func (r Registry[Edit, Item]) Create(ctx context.Context, edit Edit) (Item, error) {
	return ask[Item](ctx, r.c, http.MethodPost, r.path, edit)
}

// Update replaces one's settings.
func (r Registry[Edit, Item]) Update(ctx context.Context, id string, edit Edit) (Item, error) {
	return ask[Item](ctx, r.c, http.MethodPut, r.one(id), edit)
}

// Delete forgets one that nothing uses.
func (r Registry[Edit, Item]) Delete(ctx context.Context, id string) error {
	return r.c.call(ctx, http.MethodDelete, r.one(id), nil, &struct{}{})
}

// Test reaches the one that edit names. An admin may give settings that are not saved.
func (r Registry[Edit, Item]) Test(ctx context.Context, edit Edit) (TestResult, error) {
	return ask[TestResult](ctx, r.c, http.MethodPost, r.path+"/test", edit)
}

// Datasets lists what is behind one.
func (r Registry[Edit, Item]) Datasets(ctx context.Context, id string) ([]Dataset, error) {
	return ask[[]Dataset](ctx, r.c, http.MethodGet, r.one(id)+"/datasets", nil)
}
