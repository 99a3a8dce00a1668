package flow

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/core/state"
)

// Registered is a connection or a catalog that a hub holds for all its flows.
type Registered struct {
	// Kind is state.Connection or state.Catalog. Type is a connection's.
	Kind, Name, Type string
	Properties       Document
	MachineRole      bool
}

func (r *Registered) key() string { return state.ResourceKey(r.Kind, r.Name) }

// Reach says what of the hub's own a node uses.
type Reach struct {
	// Uses holds the keys of the registered connections and catalogs that it names.
	Uses []string
	// Embedded says that it has a table in the embedded catalog.
	Embedded bool
	// MachineRole says that an admin has let all that it connects to use the machine's cloud role.
	MachineRole bool
}

// reach gathers a [Reach] from the connections and catalogs that a node meets.
type reach struct {
	Reach
	unmarked bool
	// inline is where the node first used a catalog of the spec's own.
	inline *Place
}

func (r *reach) add(registered *Registered, machineRole bool) {
	if registered != nil && !slices.Contains(r.Uses, registered.key()) {
		r.Uses = append(r.Uses, registered.key())
	}
	r.unmarked = r.unmarked || !machineRole
	r.MachineRole = !r.unmarked
}

// ResourceNode returns the node that validates and tests a connection or a catalog.
// Its Plugin need not be installed.
func ResourceNode(r Registered, opts Options) (*Node, error) {
	c, top := &checker{}, r.Properties.top
	n := &Node{ID: ConnectionID, Plugin: TablePlugin, Place: top.Place, own: top, resources: c.resources(newObject(top.Place), opts)}
	n.reach.add(nil, r.MachineRole)
	if r.Kind == state.Connection {
		n.Plugin = pluginOfConnection(r.Type, c.text(cmp.Or(top.get("url"), top.get("jdbcUrl"))))
	} else if storage := c.connection(top.get(storageKey), "s3", n.resources); storage != nil {
		n.own = c.withStorage(top.without(storageKey), storage, n.resources)
		n.reach = reach{}
		n.reach.add(storage.registered, r.MachineRole || storage.registered.MachineRole)
	}
	return n, c.problems.Err()
}

// EmbeddedResource describes the embedded catalog as if it were registered.
func EmbeddedResource(dataDir string) Registered {
	return Registered{Kind: state.Catalog, Name: EmbeddedCatalog, Properties: Document{embeddedCatalog(dataDir)}}
}

// addresses calls visit for each setting in v that says where secrets go. A schema
// that marks none leaves it at those that the connection sets.
func (s *schema) addresses(v, connection *value, visit func(key string, v *value)) {
	marks := false
	for _, property := range s.Properties {
		marks = marks || property != nil && (property.Address || property.AddressKeys != "")
	}
	for _, key := range v.keys {
		field, property := v.fields[key], cmp.Or(s.Properties[key], &schema{})
		switch {
		case field.kind == null:
		case property.Address || !marks && connection.get(key) != nil:
			visit(key, field)
		case property.AddressKeys != "":
			// A pattern that does not compile guards every key.
			pattern, err := regexp.Compile("(?i)" + property.AddressKeys)
			for _, name := range field.keys {
				if err != nil || pattern.MatchString(strings.TrimSpace(name)) {
					visit(key+"."+name, field.fields[name])
				}
			}
		}
	}
}

// keepAddress refuses the settings by which a flow could send a registered connection's secrets elsewhere.
func (b *binder) keepAddress(n *Node, own *value, s *schema) {
	if n.connection == nil || n.connection.registered == nil || !n.resources.confined {
		return
	}
	s.addresses(own, b.rename(n.connection.properties, s), func(_ string, v *value) {
		b.addf(v.Place, "the secrets of connection %q go only to its own address, so a flow cannot set this; "+
			"remove it, or leave out connectionId and give all settings here", n.connection.registered.Name)
	})
}
