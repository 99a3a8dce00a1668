package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/sdk"
)

// restCatalog adds a late connection, timeouts and error classes to iceberg-go's client.
type restCatalog struct {
	name  string
	props iceberg.Properties
	// namespaces holds those in which the last Create succeeded.
	namespaces sync.Map

	mu     sync.Mutex
	client icebergcatalog.Catalog
}

func isHTTP(uri string) bool {
	return strings.HasPrefix(uri, "http://") || strings.HasPrefix(uri, "https://")
}

func newREST(name string, props iceberg.Properties) (Catalog, error) {
	if u, err := url.Parse(props["uri"]); err != nil || u.Host == "" || !isHTTP(props["uri"]) {
		return nil, sdk.FieldErrorf("catalog/uri", "a REST catalog needs a URL such as https://catalog.example.com/api")
	}
	props["type"] = "rest"
	return &restCatalog{name: name, props: props}, nil
}

func (c *restCatalog) connect(ctx context.Context) (icebergcatalog.Catalog, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil {
		client, err := icebergcatalog.Load(ctx, c.name, c.props)
		if err != nil {
			return nil, fmt.Errorf("read its config: %w", err)
		}
		c.client = client
	}
	return c.client, nil
}

// oauthRefusal matches the error codes by which a token endpoint refuses a client.
var oauthRefusal = regexp.MustCompile(`invalid_(client|grant|request|scope)|unauthorized_client|unsupported_grant_type|access_denied`)

func (c *restCatalog) call(ctx context.Context, op func(context.Context, icebergcatalog.Catalog) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	client, err := c.connect(ctx)
	if err == nil {
		err = op(ctx, client)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, rest.ErrUnauthorized), errors.Is(err, rest.ErrForbidden),
		errors.Is(err, rest.ErrOAuthError) && oauthRefusal.MatchString(err.Error()):
		return sdk.Fatalf("catalog %s refused access: %w; check its credential or token, its scope and their rights", c.name, err)
	case errors.Is(err, rest.ErrBadRequest):
		return sdk.Fatalf("catalog %s refused the request: %w; check its warehouse and prefix", c.name, err)
	}
	return fmt.Errorf("catalog %s: %w", c.name, err)
}

func (c *restCatalog) Check(ctx context.Context) error {
	return c.call(ctx, func(context.Context, icebergcatalog.Catalog) error { return nil })
}

func (c *restCatalog) LoadTable(ctx context.Context, id table.Identifier) (t *table.Table, err error) {
	err = c.call(ctx, func(ctx context.Context, client icebergcatalog.Catalog) error {
		t, err = client.LoadTable(ctx, id)
		return err
	})
	return t, err
}

func (c *restCatalog) CommitTable(ctx context.Context, id table.Identifier, reqs []table.Requirement, updates []table.Update) (meta table.Metadata, location string, err error) {
	err = c.call(ctx, func(ctx context.Context, client icebergcatalog.Catalog) error {
		meta, location, err = client.CommitTable(ctx, id, reqs, updates)
		return err
	})
	return meta, location, err
}

func (c *restCatalog) Create(ctx context.Context, id table.Identifier, d Definition) (t *table.Table, err error) {
	err = c.call(ctx, func(ctx context.Context, client icebergcatalog.Catalog) error {
		// The namespace may exist, and a user may have the right to create only tables in it.
		var noNamespace error
		namespace := strings.Join(id[:len(id)-1], "\x00")
		_, known := c.namespaces.LoadAndDelete(namespace)
		for depth := 1; depth < len(id) && !known; depth++ {
			noNamespace = client.CreateNamespace(ctx, id[:depth], iceberg.Properties{})
		}
		t, err = client.CreateTable(ctx, id, d.Schema, icebergcatalog.WithPartitionSpec(&d.Spec), icebergcatalog.WithProperties(d.Properties))
		if errors.Is(err, icebergcatalog.ErrNoSuchNamespace) && noNamespace != nil {
			return fmt.Errorf("create namespace: %w", noNamespace)
		} else if err == nil {
			c.namespaces.Store(namespace, nil)
		}
		return err
	})
	return t, err
}

func (c *restCatalog) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if closer, ok := c.client.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
