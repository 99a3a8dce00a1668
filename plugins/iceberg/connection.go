package iceberg

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/catalog"
	"github.com/runnelhq/runnel/sdk"
)

// connection is a registered catalog. Its config is the sink's setting "catalog".
type connection struct {
	catalog.Catalog
	name string
}

func newConnection(env *sdk.Env, config map[string]string) (*connection, error) {
	c, err := catalog.New(env.Task.Node, config, env.Trust)
	return &connection{c, env.Task.Node}, atTop(err)
}

// atTop points an error at a key of the config itself, not of the sink's "catalog".
func atTop(err error) error {
	if field, ok := errors.AsType[*sdk.FieldError](err); ok {
		return &sdk.FieldError{Path: field.Path[1:], Err: field.Err}
	}
	return err
}

func (c *connection) Check(ctx context.Context) error { return atTop(c.Catalog.Check(ctx)) }

// Discover lists the tables. The levels of a namespace are joined by dots.
func (c *connection) Discover(ctx context.Context) ([]sdk.Dataset, error) {
	if c.name == "" {
		return nil, sdk.Fatalf("a catalog's tables cannot be listed without its name, which belongs in the task's node")
	}
	ids, err := c.Tables(ctx)
	datasets := make([]sdk.Dataset, len(ids))
	for i, id := range ids {
		datasets[i] = sdk.Dataset{Namespace: strings.Join(id[:len(id)-1], "."), Name: id[len(id)-1]}
	}
	slices.SortFunc(datasets, func(a, b sdk.Dataset) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	return datasets, atTop(err)
}
