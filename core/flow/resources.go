package flow

import (
	"maps"
	"slices"
	"strings"
)

// resources are the connections and catalogs that nodes refer to by name.
type resources struct {
	connections map[string]connection
	catalogs    map[string]*value
}

type connection struct {
	kind       string
	properties *value
}

func (c *checker) resources(top *value, dataDir string) *resources {
	r := &resources{connections: map[string]connection{}, catalogs: map[string]*value{}}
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
		if _, taken := r.connections[id]; taken {
			c.addf(v.Place, "another connection has the id %q", id)
		}
		r.connections[id] = connection{strings.ToLower(c.required(v, "type")), properties}
	}
	for _, v := range c.list(top.get("catalogs")) {
		if !c.object(v, "name", "config", "description") {
			continue
		}
		name, config := c.required(v, "name"), v.get("config")
		if config == nil {
			c.addf(v.child("config", v.Line), "is missing; add it")
		}
		if r.catalogs[name] != nil {
			c.addf(v.Place, "another catalog has the name %q", name)
		}
		if c.object(config) {
			r.catalogs[name] = c.withStorage(config, config.get("s3.connectionId"), r).without("s3.connectionId")
		}
	}
	if r.catalogs[EmbeddedCatalog] == nil {
		r.catalogs[EmbeddedCatalog] = embeddedCatalog(dataDir)
	}
	return r
}

// withStorage adds the properties of an S3 connection to a catalog's config.
func (c *checker) withStorage(config, id *value, r *resources) *value {
	properties := c.connection(id, "s3", r)
	if properties == nil {
		return config
	}
	storage := newObject(config.Place)
	for _, key := range properties.keys {
		storage.set("s3."+strings.TrimPrefix(key, "s3."), properties.fields[key])
	}
	return config.over(storage)
}

// connection returns the properties of the connection that id names, or nil.
func (c *checker) connection(id *value, kind string, r *resources) *value {
	if id == nil {
		return nil
	}
	name := c.text(id)
	found, ok := r.connections[name]
	switch {
	case !ok && len(r.connections) == 0:
		c.addf(id.Place, "no connection %q; add connections: [{id: %s, type: %s, properties: {...}}] to this file", name, name, kind)
	case !ok:
		c.addf(id.Place, "no connection %q %s", name, choices(name, slices.Sorted(maps.Keys(r.connections))))
	case found.kind != kind:
		c.addf(id.Place, "connection %q has the type %s, and this needs one of type %s", name, found.kind, kind)
	default:
		return found.properties
	}
	return nil
}

// catalog returns the config of the catalog that a table's name starts with, or nil.
func (c *checker) catalog(table *value, r *resources) *value {
	name, _, dotted := strings.Cut(table.text, ".")
	name = strings.Trim(name, "`\"")
	config := r.catalogs[name]
	if !dotted || config == nil && strings.Count(table.text, ".") < 2 {
		c.addf(table.Place, "must be CATALOG.NAMESPACE.TABLE, such as %s.db.events", EmbeddedCatalog)
		return nil
	}
	if config == nil {
		c.addf(table.Place, "no catalog %q %s; define it under catalogs", name, choices(name, slices.Sorted(maps.Keys(r.catalogs))))
		return nil
	}
	if config.Line == 0 {
		config = config.without()
		config.Place = table.Place
	}
	return config
}
