package flow

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/runnelhq/runnel/core/state"
)

// storageKey names a catalog's S3 connection.
const storageKey = "s3.connectionId"

// resources are the connections and catalogs that nodes refer to by name.
type resources struct {
	connections, catalogs map[string]*resource
	confined, accepted    bool
	// binding is held while a node marks secrets in values that others may share.
	binding sync.Mutex
}

type resource struct {
	// kind is a connection's type.
	kind       string
	properties *value
	// registered is nil if the spec itself defines it, or if it is embedded.
	registered  *Registered
	embedded    bool
	machineRole bool
}

func (c *checker) resources(top *value, opts Options) *resources {
	r := &resources{connections: map[string]*resource{}, catalogs: map[string]*resource{}, confined: opts.Confined, accepted: opts.accepted}
	r.catalogs[EmbeddedCatalog] = &resource{properties: embeddedCatalog(opts.DataDir), embedded: true}
	for _, kind := range []string{state.Connection, state.Catalog} {
		for _, registered := range opts.Registry {
			found := &resource{kind: registered.Type, properties: registered.Properties.top, registered: &registered, machineRole: registered.MachineRole}
			if registered.Kind == kind && kind == state.Connection {
				r.connections[registered.Name] = found
			} else if registered.Kind == kind {
				r.catalogs[registered.Name] = new(checker).resolved(found, r) // it was checked when it was saved
			}
		}
	}
	for _, v := range c.list(top.get("connections")) {
		if !c.object(v, "id", "connectionId", "type", "properties", "description") {
			continue
		}
		key := "id"
		if v.get("connectionId") != nil {
			key = "connectionId"
		}
		id, properties := c.required(v, key), v.get("properties")
		if !c.object(properties) {
			properties = newObject(v.Place)
		}
		c.checkFree(v, r.connections[id], r, "connection", "id", id)
		r.connections[id] = &resource{kind: strings.ToLower(c.required(v, "type")), properties: properties}
	}
	for _, v := range c.list(top.get("catalogs")) {
		if !c.object(v, "name", "config", "description") {
			continue
		}
		name, config := c.required(v, "name"), v.get("config")
		if config == nil {
			c.addf(v.child("config", v.Line), "is missing; add it")
		}
		c.checkFree(v, r.catalogs[name], r, "catalog", "name", name)
		if c.object(config) {
			r.catalogs[name] = c.resolved(&resource{properties: config}, r)
		}
	}
	return r
}

// checkFree refuses a name that is taken. Rights go by name, so on a server no new spec may shadow one.
func (c *checker) checkFree(v *value, taken *resource, r *resources, what, by, name string) {
	switch {
	case taken == nil:
	case taken.registered == nil && !taken.embedded:
		c.addf(v.Place, "another %s has the %s %q", what, by, name)
	case r.confined && (taken.embedded || !r.accepted):
		c.addf(v.Place, "the server has a %s %q; remove this entry to use that, or give this one another %s", what, name, by)
	}
}

// resolved returns a catalog with the properties of its S3 connection.
func (c *checker) resolved(catalog *resource, r *resources) *resource {
	out := c.stored(catalog, catalog.properties.get(storageKey), r)
	out.properties = out.properties.without(storageKey)
	return out
}

// stored returns a catalog whose files are reached through the S3 connection that id names, if any.
func (c *checker) stored(catalog *resource, id *value, r *resources) *resource {
	out := *catalog
	storage := c.connection(id, "s3", r)
	if storage == nil {
		return &out
	}
	// A catalog can name the store's address, and so decides where the store's keys go.
	if r.confined && (storage.registered == nil) != (catalog.registered == nil) {
		c.addf(id.Place, "a catalog and its storage must both be registered on the server, or both be defined in the spec")
	}
	out.properties = c.withStorage(catalog.properties, storage, r)
	out.machineRole = out.machineRole || storage.machineRole
	return &out
}

func (c *checker) withStorage(config *value, storage *resource, r *resources) *value {
	prefixed := newObject(config.Place)
	for _, key := range storage.properties.keys {
		prefixed.set("s3."+strings.TrimPrefix(key, "s3."), storage.properties.fields[key])
	}
	if endpoint := config.get("s3.endpoint"); endpoint != nil && r.confined && storage.registered != nil {
		c.addf(endpoint.Place, "the keys of connection %q go only to its own endpoint; remove this, or the connection", storage.registered.Name)
	}
	return config.over(prefixed)
}

// connection returns the connection that id names, or nil.
func (c *checker) connection(id *value, kind string, r *resources) *resource {
	if id == nil {
		return nil
	}
	name := c.text(id)
	found, ok := r.connections[name]
	switch {
	case !ok && len(r.connections) == 0 && r.confined:
		c.addf(id.Place, "no connection %q; an admin can register it with `runnel connections create`", name)
	case !ok && len(r.connections) == 0:
		c.addf(id.Place, "no connection %q; add connections: [{id: %s, type: %s, properties: {...}}] to this file", name, name, kind)
	case !ok:
		c.addf(id.Place, "no connection %q %s", name, Choices(name, slices.Sorted(maps.Keys(r.connections))))
	case found.kind != kind:
		c.addf(id.Place, "connection %q has the type %s, and this needs one of type %s", name, found.kind, kind)
	default:
		return found
	}
	return nil
}

// catalog returns the catalog that a table's name starts with, or nil.
func (c *checker) catalog(table *value, r *resources) *resource {
	name, _, dotted := strings.Cut(table.text, ".")
	name = strings.Trim(strings.TrimSpace(name), "`\"")
	found := r.catalogs[name]
	if !dotted || found == nil && strings.Count(table.text, ".") < 2 {
		c.addf(table.Place, "must be CATALOG.NAMESPACE.TABLE, such as %s.db.events", EmbeddedCatalog)
		return nil
	}
	if found == nil {
		fix := "define it under catalogs"
		if r.confined {
			fix = "an admin can register it with `runnel catalogs create`"
		}
		c.addf(table.Place, "no catalog %q %s; %s", name, Choices(name, slices.Sorted(maps.Keys(r.catalogs))), fix)
		return nil
	}
	out := *found
	if out.embedded {
		out.properties = out.properties.without()
		out.properties.Place = table.Place
	}
	return &out
}
