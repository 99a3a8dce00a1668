package flow

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// Node is a source or sink of a flow.
type Node struct {
	ID string
	// Plugin is the name of the plugin that runs it.
	Plugin string
	// Place is where its type was written.
	Place Place
	// Table is set if a CREATE TABLE has declared it, in step.
	Table *Table

	step   *Step
	source bool
	// marked says that its plugin's schema has marked its secrets.
	marked bool
	// written is all of it as the spec has it.
	written    *value
	own        *value
	connection *resource
	storage    *value // the connectionId of a table node
	reach      reach
	datasets   map[string]*value
	resources  *resources
}

// IsSink reports whether the node writes.
func (n *Node) IsSink() bool { return !n.source }

func (c *checker) node(id string, source bool, v *value, impliedType string, r *resources) *Node {
	if !c.object(v) {
		return nil
	}
	n := &Node{ID: id, source: source, written: v, Plugin: impliedType, Place: v.Place, own: v.without("type", "connectionId"), datasets: map[string]*value{}, resources: r}
	switch {
	case v.get("type") != nil:
		n.Plugin, n.Place = strings.ToLower(c.required(v, "type")), v.get("type").Place
	case n.Plugin != "":
	case v.get("table") != nil && n.IsSink():
		n.Plugin = TablePlugin
	default:
		c.required(v, "type")
		return nil
	}
	n.Plugin = cmp.Or(pluginOfType[n.Plugin], n.Plugin)
	connection := ConnectionTypeOf(n.Plugin)
	if n.Plugin == changeSource {
		name := strings.ToLower(c.required(v, "connector"))
		if name == "" {
			return nil
		}
		n.Plugin, n.Place, n.own = cmp.Or(pluginOfType[name], name), v.get("connector").Place, n.own.without("connector")
	}
	if n.Plugin == TablePlugin {
		n.storage = v.get("connectionId")
	} else {
		n.connection = c.connection(v.get("connectionId"), connection, r)
	}
	if n.connection != nil {
		n.reach.add(n.connection.registered, n.connection.machineRole)
	}
	return n
}

// SourceNode returns the source that a document describes, apart from any flow. Its error is [Problems].
func SourceNode(source Document, opts Options) (*Node, error) {
	c := &checker{}
	n := c.node(SourceID, true, source.top, "", c.resources(newObject(source.top.Place), opts))
	return n, c.problems.Err()
}

// TableNode returns a sink for the table with these name parts, as found among
// the catalogs of s. If s is nil, there are only those of opts.
func TableNode(s *Spec, opts Options, table []string) *Node {
	return tableNode(s, opts, strings.Join(table, "."), QuoteTable(table))
}

// NamedTableNode is TableNode for a name as a spec writes it.
func NamedTableNode(s *Spec, opts Options, name string) *Node { return tableNode(s, opts, name, name) }

// QuoteTable makes such a name of its parts.
func QuoteTable(table []string) string {
	quoted := make([]string, len(table))
	for i, part := range table {
		quoted[i] = "`" + strings.ReplaceAll(part, "`", "``") + "`"
	}
	return strings.Join(quoted, ".")
}

func tableNode(s *Spec, opts Options, shown, name string) *Node {
	at := Place{File: "table " + shown}
	r := new(checker).resources(newObject(at), opts)
	if s != nil {
		r = s.resources
	}
	own := newObject(at)
	own.set("table", newText(at, name))
	return &Node{ID: SinkID, Plugin: TablePlugin, Place: at, own: own, resources: r}
}

// StepID returns that of the step which has the node.
func (n *Node) StepID(g *Graph) string {
	if n.step != nil {
		return n.step.ID
	}
	return g.Steps[slices.IndexFunc(g.Steps, func(s *Step) bool { return s.Connector == n })].ID
}

// DeclaredSchema returns the columns of a source's `schema`, or nil if it has none.
func (n *Node) DeclaredSchema() *arrow.Schema {
	declared := n.own.get("schema")
	if declared == nil {
		return nil
	}
	var fields []arrow.Field
	for _, name := range declared.keys {
		if t, err := format.ParseType(declared.fields[name].text); err == nil { // the plugin has checked it
			fields = append(fields, arrow.Field{Name: name, Type: t, Nullable: true})
		}
	}
	return arrow.NewSchema(fields, nil)
}

// Unknown is the problem of a node whose plugin is not among those installed.
func (n *Node) Unknown(installed []string) error {
	if n.Plugin == "lance" {
		return n.Place.Errorf("the Lance sink is not built yet; write to Iceberg with `type: table`, or pass --plugin with a plugin of your own")
	}
	known := slices.Clone(installed)
	for spelling, plugin := range pluginOfType {
		if slices.Contains(installed, plugin) {
			known = append(known, spelling)
		}
	}
	slices.Sort(known)
	return n.Place.Errorf("no plugin %q is installed %s; add it with `runnel plugins install %s`, or pass --plugin",
		n.Plugin, Choices(n.Plugin, known), n.Plugin)
}

// Config is settings in the form that a plugin takes.
type Config struct {
	// JSON is an object under the names and types of the plugin's schema.
	JSON []byte
	tree *value
}

// Locate turns a plugin's [sdk.FieldError] into a problem at the setting's
// line. Other errors are returned as they are.
func (c Config) Locate(err error) error {
	field, ok := errors.AsType[*sdk.FieldError](err)
	if !ok {
		return err
	}
	v, at := c.tree, c.tree.Place
	for _, key := range field.Path {
		if i, err := strconv.Atoi(key); err == nil && v != nil && v.kind != object {
			// One value may stand for a list of it.
			if i >= 0 && i < len(v.items) {
				v, at = v.items[i], v.items[i].Place
			}
		} else if v = v.get(key); v == nil {
			at = at.child(key, at.Line)
		} else if v.File != "" {
			at = v.Place
		}
	}
	return at.Errorf("%v", field.Err)
}

// PlaceOf returns where one of a keyed sink's settings is, or else what implies it.
func (c Config) PlaceOf(setting string) Place {
	for _, path := range pathsOfSetting(setting) {
		v := c.tree
		for _, key := range path {
			v = v.get(key)
		}
		if v != nil && path[len(path)-1] == "mode" {
			v = &value{Place: v.Place}
			v.Field = strings.TrimSuffix(v.Field, "mode") + setting
		}
		if v != nil {
			return v.Place
		}
	}
	return c.tree.child(setting, c.tree.Line)
}
