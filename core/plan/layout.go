package plan

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/core/sql/vector"
)

// Keyed returns the nodes that keep state, each after its inputs.
func (p *Plan) Keyed() []*Node {
	return slices.DeleteFunc(slices.Clone(p.Nodes), func(n *Node) bool { return !n.Keyed() })
}

func (p *Plan) bySlot() []*Node {
	return slices.SortedFunc(slices.Values(p.Keyed()), func(a, b *Node) int { return a.Slot - b.Slot })
}

// Layouts says what the state in each slot means.
func (p *Plan) Layouts() (all []checkpoint.Layout) {
	for _, n := range p.bySlot() {
		l := checkpoint.Layout{Operator: n.describe(), Node: n.Owner, Rows: n.rows(), Types: map[string]checkpoint.Leaf{}}
		for i := range n.Inputs {
			l.Columns = append(l.Columns, labels(n.Carried[i]))
			n.addTypes(l.Types, i, l.Columns[i])
		}
		all = append(all, l)
	}
	return all
}

// addTypes notes those of an input's keys, and of its first carried columns, which have these labels.
func (n *Node) addTypes(leaves map[string]checkpoint.Leaf, input int, labels []string) {
	keys, _ := n.Keys(input)
	for at, c := range n.Inputs[input].Columns.Pick(keys...) {
		addLeaves(leaves, fmt.Sprint("key ", input, ".", at), c.Type)
	}
	for at, label := range labels {
		addLeaves(leaves, fmt.Sprint(input, ":", label), n.Carried[input][at].Type)
	}
}

// Adopt gives each node the slot of its saved state, and orders its columns as that has them, with new ones last.
// Its error says why the state does not fit.
func (p *Plan) Adopt(saved []checkpoint.Layout) error {
	now, nodes := p.Layouts(), p.bySlot()
	list := func(all []checkpoint.Layout) (names []string) {
		for _, l := range all {
			names = append(names, l.Operator)
		}
		return names
	}
	if !slices.Equal(slices.Sorted(slices.Values(list(saved))), slices.Sorted(slices.Values(list(now)))) {
		return fmt.Errorf("it has the state of [%s], and the flow now needs [%s]", strings.Join(list(saved), "; "), strings.Join(list(now), "; "))
	}
	slots := match(saved, now)
	if i := slices.Index(slots, -1); i >= 0 {
		return fmt.Errorf("it has the state of several of [%s], and nothing tells which is that of node %s: change one of them at a time", now[i].Operator, now[i].Node)
	}
	for i, n := range nodes {
		n.Slot = slots[i]
	}
	now, nodes = p.Layouts(), p.bySlot()
	for i, n := range nodes {
		for path, old := range saved[i].Types {
			if leaf, ok := now[i].Types[path]; !ok && old.Kind != "" || old.Kind != "" && (leaf.Kind != old.Kind || leaf.Size < old.Size) {
				_, name, _ := strings.Cut(path, ":")
				return fmt.Errorf("the %s of node %s keeps values of %q, which is gone or has another type now", saved[i].Operator, n.Owner, name)
			}
		}
		for input, old := range saved[i].Columns {
			var ordered Columns
			for _, label := range old {
				at := slices.Index(now[i].Columns[input], label)
				if at < 0 {
					return fmt.Errorf("the %s of node %s keeps the column %q, which is gone now", saved[i].Operator, n.Owner, label)
				}
				ordered = append(ordered, n.Carried[input][at])
			}
			n.Carried[input] = append(ordered, slices.DeleteFunc(n.Carried[input], func(c Column) bool { return ordered.Index(c.ID) >= 0 })...)
		}
	}
	for _, n := range nodes {
		if err := (edit{saved, now}).check(n); err != nil {
			return err
		}
	}
	return nil
}

// match returns the saved slot of each layout, or -1. Unless two are the same in all, neither may have another candidate.
func match(saved, now []checkpoint.Layout) []int {
	slots := slices.Repeat([]int{-1}, len(now))
	for pass, by := range []struct{ rows, node bool }{{true, true}, {true, false}, {false, true}, {}} {
		alike := func(a, b checkpoint.Layout) bool {
			return a.Operator == b.Operator && (!by.rows || a.Rows == b.Rows) && (!by.node || a.Node == b.Node)
		}
		for i, l := range now {
			var free []int
			rivals := 0
			for j := range now {
				if !slices.Contains(slots, j) && alike(saved[j], l) {
					free = append(free, j)
				}
				if j != i && slots[j] < 0 && alike(now[j], l) {
					rivals++
				}
			}
			if slots[i] < 0 && (len(free) == 1 && rivals == 0 || len(free) > 0 && pass == 0) {
				slots[i] = free[0]
			}
		}
	}
	return slots
}

// rows hashes what decides which rows and values a node gets.
func (n *Node) rows() string {
	hash := fnv.New64a()
	for _, up := range Upstream(n) {
		write := func(e sql.Expr) {
			_, _ = hash.Write([]byte(sql.Fingerprint(e, func(id string) string { return up.Inputs[0].nameOf(id) })))
		}
		switch op := up.Op.(type) {
		case *Scan:
			_, _ = hash.Write([]byte(op.Source))
		case *Filter:
			write(op.Condition)
		case *Project:
			for _, c := range up.Columns {
				if e := op.Exprs[c.ID]; idOf(e) == "" || up.Inputs[0].nameOf(idOf(e)) != c.Name {
					write(e)
				}
			}
		}
	}
	return fmt.Sprintf("%x", hash.Sum64())
}

func (n *Node) nameOf(id string) string { return n.Columns.Get(id).Name }

// labels tells columns of one name apart.
func labels(columns Columns) []string {
	names, seen := columns.Names(), map[string]int{}
	for i, name := range names {
		if seen[name]++; seen[name] > 1 {
			names[i] = fmt.Sprint(name, "#", seen[name])
		}
	}
	return names
}

// addLeaves notes how each plain value within a type is encoded. One that has no type yet fits any.
func addLeaves(leaves map[string]checkpoint.Leaf, path string, t arrow.DataType) {
	if nested, ok := t.(arrow.NestedType); ok {
		for i, f := range nested.Fields() {
			addLeaves(leaves, fmt.Sprint(path, ".", i, f.Name), f.Type)
		}
		return
	}
	switch kind := vector.KindOf(t); kind {
	case vector.Null:
	case vector.Int, vector.Float:
		leaves[path] = checkpoint.Leaf{Kind: map[bool]string{true: "integer", false: "float"}[kind == vector.Int], Size: vector.Width(t)}
	case vector.Decimal:
		precision, scale := vector.Digits(t)
		leaves[path] = checkpoint.Leaf{Kind: fmt.Sprint("decimal ", scale), Size: precision}
	default:
		leaves[path] = checkpoint.Leaf{Kind: vector.TypeName(t)}
	}
}

// describe says what a keyed node does. It is stored, so that state is never read by another operator than made it.
func (n *Node) describe() string {
	var in Columns
	for _, input := range n.Inputs {
		in = append(in, input.Columns...)
	}
	name := func(ids ...string) string {
		return strings.Join(in.Pick(slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == "" })...).Names(), ", ")
	}
	calls := func(all []Call) (text string) {
		for _, c := range all {
			text += fmt.Sprintf(" %s(%s%s)", c.Function, map[bool]string{true: "DISTINCT "}[c.Distinct], name(c.Args...))
			if c.Filter != "" {
				text += " where " + name(c.Filter)
			}
			if c.Function == "LAG" || c.Function == "LISTAGG" {
				text += fmt.Sprintf(" %d %q", c.Offset, c.Separator)
			}
		}
		return text
	}
	var text string
	switch op := n.Op.(type) {
	case *Normalize:
		text = "latest row"
	case *Materialize:
		text = "upsert"
	case *Aggregate:
		if text = "aggregate" + calls(op.Calls); op.Closes != "" {
			text += " until " + name(op.Closes)
		} else if w := op.Window; w != nil {
			text += fmt.Sprintf(" in %s(%d, %d, %d ms)", w.Kind, w.Size/millisecond, w.Step/millisecond, w.Offset/millisecond)
		}
	case *Rank:
		text = fmt.Sprintf("first %d", op.Limit)
		for _, key := range op.Order {
			if op.By != ProcessingTime {
				text += " of " + name(key.Column)
			}
			text += map[bool]string{true: " descending"}[key.Descending] + map[bool]string{true: " nulls first"}[key.NullsFirst]
		}
		text += map[bool]string{true: " in time"}[op.By == EventTime] + map[bool]string{true: " in windows"}[op.Closes != ""]
	case *Over:
		text = fmt.Sprintf("running%s over %s rows=%v preceding=%d", calls(op.Calls), name(op.Time), op.Rows, op.Preceding)
	case *Join:
		text = fmt.Sprintf("%s (outer %v, %d to %d) with %s", op.Kind, op.Keep, op.Least, op.Most, name(op.Keys[1]...))
		if op.Condition != nil {
			text += " on " + sql.Fingerprint(op.Condition, func(id string) string { return name(id) })
		}
	}
	keys, _ := n.Keys(0)
	return text + " by (" + name(keys...) + ")" + map[bool]string{true: " of changes"}[slices.ContainsFunc(n.Inputs, func(in *Node) bool { return in.Updates })]
}
