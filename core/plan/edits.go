package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/runnelhq/runnel/core/checkpoint"
)

// edit compares the nodes of a plan with the state that they have adopted. Both lists are by slot.
type edit struct{ saved, now []checkpoint.Layout }

// check says why the rows that a node has kept would be taken back with other values, and so would stay for ever.
func (e edit) check(n *Node) error {
	if _, byKey := n.Op.(*Normalize); byKey {
		return nil
	}
	what := fmt.Sprintf("the %s of node %s", e.saved[n.Slot].Operator, n.Owner)
	// A change on the way of inserts does no harm, nor does one before an earlier node, which takes back what it has given.
	earlier := Upstream(n.Inputs...)
	if e.changed(n) && !n.getsInserts() && !slices.ContainsFunc(earlier, e.changed) && !slices.ContainsFunc(earlier, e.retyped) {
		return fmt.Errorf("a condition or an expression before %s has changed, so updates and deletes would take back other rows than it has", what)
	}
	for input, in := range n.Inputs {
		if join, ok := n.Op.(*Join); ok && join.Kind == TemporalJoin && input == 1 {
			continue
		}
		for _, c := range e.added(n, input) {
			if e.takesBack(in, c.ID) {
				return fmt.Errorf("%s has rows without %q, which updates and deletes would take back with it", what, c.Name)
			}
		}
	}
	return nil
}

func (e edit) changed(n *Node) bool { return n.Keyed() && e.now[n.Slot].Rows != e.saved[n.Slot].Rows }

// retyped reports whether a column that a node has kept is wider now, or has got its type. Casts then come and go, and no value changes.
func (e edit) retyped(n *Node) bool {
	if !n.Keyed() {
		return false
	}
	kept := map[string]checkpoint.Leaf{}
	for input, labels := range e.saved[n.Slot].Columns {
		n.addTypes(kept, input, labels)
	}
	return !maps.Equal(kept, e.saved[n.Slot].Types)
}

// added returns the columns that a keyed node's saved rows lack.
func (e edit) added(n *Node, input int) Columns {
	return n.Carried[input][len(e.saved[n.Slot].Columns[input]):]
}

// takesBack reports whether a node may take back a row from before the edit with a value in a column.
func (e edit) takesBack(n *Node, id string) bool {
	if !n.Updates {
		return false
	} else if op, ok := n.Op.(*Project); ok {
		id = idOf(op.Exprs[id])
	}
	copied := false
	for input, in := range n.Inputs {
		if in.Columns.Index(id) < 0 {
			continue
		} else if n.Keyed() {
			return e.added(n, input).Index(id) < 0
		} else if copied = true; e.takesBack(in, id) {
			return true
		}
	}
	return !copied
}

// getsInserts reports whether some rows reach a node by a way on which none is taken back.
func (n *Node) getsInserts() bool {
	return slices.ContainsFunc(n.Inputs, func(in *Node) bool { return !in.Updates || !in.Keyed() && in.getsInserts() })
}
