package plan

import (
	"slices"
)

// maxLanes bounds the ways by which rows can reach one operator through unions. Each has a watermark of its own.
const maxLanes = 256

// finish drops the nodes and the columns that no sink needs.
func (p *planner) finish(sinks []*Node) []*Node {
	all := Upstream(sinks...)
	needed, lanes := map[*Node]map[string]bool{}, map[*Node]int{}
	slots := 0
	for _, n := range all {
		p.step.ID, needed[n] = n.Owner, map[string]bool{}
		if n.Keyed() {
			n.Slot, slots = slots, slots+1
		}
		if op, ok := n.Op.(*Rank); ok && op.Limit == 0 && !p.guessing() && !p.bounded {
			numberAll(n, op)
		}
		for _, in := range n.Inputs {
			lanes[n] += lanes[in]
		}
		if lanes[n] > maxLanes {
			panic(n.at.Errorf("the unions have more than %d parts in all", maxLanes))
		} else if len(n.Inputs) == 0 || n.Keyed() {
			lanes[n] = 1
		}
	}
	for _, n := range slices.Backward(all) {
		p.step.ID = n.Owner
		need := needed[n]
		for _, id := range n.unsteady {
			if need[id] && (&Plan{Nodes: all}).FeedsState(n) {
				panic(n.at.Errorf("an update or a delete has its own %q, not that of the row that it takes back, so that row would stay: "+
					"declare the table's PRIMARY KEY, or leave that METADATA column out", n.nameOf(id)))
			}
		}
		for _, id := range n.keeps() {
			need[id] = true
		}
		n.Columns = slices.DeleteFunc(slices.Clone(n.Columns), func(c Column) bool { return !need[c.ID] })
		if op, ok := n.Op.(*Clock); ok && need[op.Column] && n.Updates {
			panic(n.at.Unsupported("the present time in rows that are updated"))
		}
		for i, in := range n.Inputs {
			carried, others := n.uses(i)
			for _, id := range slices.Concat(carried, others) {
				needed[in][id] = true
			}
			n.Carried = append(n.Carried, slices.DeleteFunc(slices.Clone(in.Columns), func(c Column) bool { return !slices.Contains(carried, c.ID) }))
		}
	}
	return all
}

// keeps lists the columns that a node has even if nothing reads them.
func (n *Node) keeps() (ids []string) {
	switch op := n.Op.(type) {
	case *Sink, *Envelope:
		return n.Columns.IDs()
	case *Scan:
		if op.Watermark != nil {
			ids = reads(op.Watermark.Expr)
		}
		for _, c := range n.Columns {
			if c.NotNull {
				ids = append(ids, c.ID)
			}
		}
	}
	return ids
}

// uses lists what a node needs of an input: the columns that go with each row, and those that it only looks at.
// Both may have columns of other inputs, or of the node's own making.
func (n *Node) uses(input int) (carried, others []string) {
	carried = n.Columns.IDs()
	others, _ = n.Keys(input)
	others = slices.Clone(others)
	switch op := n.Op.(type) {
	case *Filter:
		others = reads(op.Condition)
	case *Project:
		carried = nil
		for _, c := range n.Columns {
			others = append(others, reads(op.Exprs[c.ID])...)
		}
	case *Unnest:
		others = []string{op.Array}
	case *Windows:
		others = append(slices.Clip(op.Origin), op.Time)
	case *Envelope:
		carried = n.Inputs[0].Columns.IDs()
	case *Aggregate:
		if carried = argumentsOf(op.Calls); op.Window != nil {
			carried, others = append(carried, op.Window.Origin...), append(others, op.Window.Time)
		}
	case *Rank:
		for _, key := range op.Order {
			if op.By != ProcessingTime {
				others = append(others, key.Column)
			}
		}
	case *Over:
		carried, others = append(carried, argumentsOf(op.Calls)...), append(others, op.Time)
	case *Join:
		carried, others = append(carried, reads(op.Condition)...), append(others, op.Times[input])
	}
	return carried, others
}

func argumentsOf(calls []Call) (ids []string) {
	for _, c := range calls {
		ids = append(append(ids, c.Args...), c.Filter)
	}
	return ids
}
