// Package plan turns the SQL of a flow's nodes into one graph of operators, whose types,
// time attributes and changelog modes are checked. It does no I/O and reads no clock.
//
// Within a plan, expressions name columns by their IDs. So a column can be dropped
// or moved without touching what reads the others.
package plan

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql"
)

// Role is what a column's values say about the progress of its stream.
type Role uint8

// The roles. The watermark follows an EventTime, and closes the window between a WindowStart and a WindowEnd.
const (
	Plain Role = iota
	EventTime
	ProcessingTime
	WindowStart
	WindowEnd
)

// Column is one of a node's results.
type Column struct {
	ID, Name string
	Type     arrow.DataType
	Digits   int // of a timestamp's fraction
	Role     Role
	// NotNull is set only at a source or a sink, which rejects the rows that lack a value.
	NotNull bool
}

// Columns are in the order of their batch.
type Columns []Column

// Index returns -1 if no column has the ID.
func (all Columns) Index(id string) int {
	return slices.IndexFunc(all, func(c Column) bool { return c.ID == id })
}

// Get returns a column that must be there.
func (all Columns) Get(id string) Column { return all[all.Index(id)] }

// Pick returns the columns that have these IDs, in that order.
func (all Columns) Pick(ids ...string) Columns {
	picked := make(Columns, len(ids))
	for i, id := range ids {
		picked[i] = all.Get(id)
	}
	return picked
}

// IDs is never nil.
func (all Columns) IDs() []string { return all.list(func(c Column) string { return c.ID }) }

// Names are what users call the columns.
func (all Columns) Names() []string { return all.list(func(c Column) string { return c.Name }) }

func (all Columns) list(of func(Column) string) []string {
	out := make([]string, len(all))
	for i, c := range all {
		out[i] = of(c)
	}
	return out
}

// Schema is what expressions are compiled against.
func (all Columns) Schema() *arrow.Schema {
	fields := make([]arrow.Field, len(all))
	for i, c := range all {
		fields[i] = sql.WithDigits(arrow.Field{Name: c.ID, Type: c.Type, Nullable: true}, c.Digits)
	}
	return arrow.NewSchema(fields, nil)
}

// Named is the schema that users see.
func (all Columns) Named() *arrow.Schema {
	fields := make([]arrow.Field, len(all))
	for i, c := range all {
		fields[i] = arrow.Field{Name: c.Name, Type: c.Type, Nullable: true}
	}
	return arrow.NewSchema(fields, nil)
}

// keeping returns the columns with only these roles left.
func (all Columns) keeping(roles ...Role) Columns {
	out := slices.Clone(all)
	for i, c := range out {
		if !slices.Contains(roles, c.Role) {
			out[i].Role = Plain
		}
	}
	return out
}

// Node is an operator with its place in the graph.
type Node struct {
	// Op is a pointer to one of the types of ops.go.
	Op      any
	Inputs  []*Node
	Columns Columns
	// Carried has, for each input, the columns that a keyed operator takes from it.
	Carried []Columns
	// Owner is the flow's node that it was made for.
	Owner string
	// Slot is a keyed node's number in the state.
	Slot int
	// Updates says that rows may be taken back.
	Updates bool
	// Unique lists columns that no two rows share at any time. It is nil if none are known.
	Unique []string

	at sql.Position
	// own says that its changes are those of a source, and no operator has made any.
	own bool
	// open lists the sources of unknown schema all of whose columns reach it.
	open []string
	// unsteady lists a scan's columns in which an old row has another value than it came with.
	unsteady []string
}

// Plan is all that a flow does between its sources and its sinks.
type Plan struct {
	// Nodes has each after its inputs.
	Nodes []*Node
	// Views has the results of each of the flow's nodes that has any, with all their columns.
	Views map[string]View
	// Bounded says that [Batch] has made it. Constants then has the rows of the sources that its SQL writes out.
	Bounded   bool
	Constants map[string]arrow.RecordBatch
}

// View describes what one of a flow's nodes gives.
type View struct {
	Columns Columns
	Updates bool
}

// Scan returns the node that reads a source, or nil if no sink gets anything of it.
func (p *Plan) Scan(source string) *Node {
	return p.find(func(n *Node) bool { op, ok := n.Op.(*Scan); return ok && op.Source == source })
}

// Sink returns the node that ends in a sink.
func (p *Plan) Sink(id string) *Node {
	return p.find(func(n *Node) bool { op, ok := n.Op.(*Sink); return ok && op.ID == id })
}

func (p *Plan) find(match func(*Node) bool) *Node {
	if i := slices.IndexFunc(p.Nodes, match); i >= 0 {
		return p.Nodes[i]
	}
	return nil
}

// Times names the column of each input that a keyed node takes a row's time from, if it needs one.
func (n *Node) Times() (columns [2]string) {
	switch op := n.Op.(type) {
	case *Aggregate:
		if columns[0] = op.Closes; op.Window != nil {
			columns[0] = op.Window.Time
		}
	case *Rank:
		switch op.By {
		case EventTime:
			columns[0] = op.Order[0].Column
		case Plain:
			columns[0] = op.Closes
		}
	case *Over:
		columns[0] = op.Time
	case *Join:
		return op.Times
	}
	return columns
}

// MeetInState reports whether one keyed node gets rows of all these.
func (p *Plan) MeetInState(from ...*Node) bool {
	return slices.ContainsFunc(p.Keyed(), func(keyed *Node) bool {
		before := Upstream(keyed)
		return !slices.ContainsFunc(from, func(n *Node) bool { return !slices.Contains(before, n) })
	})
}

// FeedsState reports whether a later keyed node gets a node's rows.
func (p *Plan) FeedsState(from *Node) bool {
	return slices.ContainsFunc(p.Keyed(), func(n *Node) bool { return slices.Contains(Upstream(n.Inputs...), from) })
}

// GivesVersions reports whether a node's rows lead to the versioned side of a temporal join.
func (p *Plan) GivesVersions(from *Node) bool {
	return slices.ContainsFunc(p.Nodes, func(n *Node) bool {
		join, ok := n.Op.(*Join)
		return ok && join.Kind == TemporalJoin && slices.Contains(Upstream(n.Inputs[1]), from)
	})
}

// Upstream returns n and all that leads to it, each after its inputs.
func Upstream(from ...*Node) (all []*Node) {
	seen := map[*Node]bool{}
	var visit func(n *Node)
	visit = func(n *Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, in := range n.Inputs {
			visit(in)
		}
		all = append(all, n)
	}
	for _, n := range from {
		visit(n)
	}
	return all
}
