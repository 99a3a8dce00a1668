package plan

import (
	"math"
	"slices"

	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/core/sql/vector"
)

// joining is a join whose conditions are being sorted out.
type joining struct {
	*planner
	at    sql.Position
	op    *Join
	sides [2]*projection
	// rest holds the conditions that are neither keys nor bounds.
	rest []sql.Expr
}

func (p *planner) join(j *sql.Join, visible names) relation {
	left := p.from(j.Left, visible)
	u, alias := unnested(j.Right)
	if u != nil {
		return p.unnest(j, left, u, alias)
	}
	other, asOf := withoutAsOf(j.Right)
	right := p.from(other, visible)
	asOf = left.resolve(asOf)
	s := left.with(right.scope)
	on := sql.Conjuncts(s.resolve(j.On))
	if j.Using != nil {
		s, on = using(j, left.scope, right.scope)
	}
	return relation{scope: s, build: func(where []sql.Expr) *Node {
		keep := [2]bool{j.KeepLeft, j.KeepRight}
		if keep == [2]bool{} {
			on, where = slices.Concat(on, where), nil
		}
		b := &joining{planner: p, at: j.Position, op: &Join{Kind: RegularJoin, Keep: keep}}
		for i, side := range []relation{left, right} {
			var early, more []sql.Expr
			// A version that a filter dropped would leave the one before it in force.
			if versioned := i == 1 && asOf != nil; !keep[i] && !versioned {
				early, on = pushable(on, side.columns())
			}
			if !keep[1-i] {
				more, where = pushable(where, side.columns())
			}
			b.sides[i] = p.extension(side.build(append(early, more...)))
		}
		return p.filter(b.node(on, asOf), where)
	}}
}

func withoutAsOf(r sql.Relation) (sql.Relation, sql.Expr) {
	switch r := r.(type) {
	case *sql.TableName:
		return &sql.TableName{Position: r.Position, Name: r.Name}, r.AsOf
	case *sql.Alias:
		alias := *r
		var asOf sql.Expr
		alias.Of, asOf = withoutAsOf(r.Of)
		return &alias, asOf
	}
	return r, nil
}

// using puts the shared columns first, once each.
func using(j *sql.Join, left, right scope) (s scope, on []sql.Expr) {
	if j.KeepLeft && j.KeepRight {
		panic(j.Unsupported("FULL JOIN with USING"))
	}
	all := left.with(right)
	for _, name := range j.Using {
		a, b := left.find(j.Position, "", name), right.find(j.Position, "", name)
		on = append(on, sql.Apply("=", a.expr(j.Position), b.expr(j.Position)))
		for i, e := range all.entries {
			all.entries[i].merged = e.merged || e.ID == a.ID || e.ID == b.ID
		}
		if j.KeepRight {
			a = b
		}
		s.entries = append(s.entries, entry{Column: a})
	}
	return s.with(all), on
}

func (b *joining) node(conditions []sql.Expr, asOf sql.Expr) *Node {
	op, left, right := b.op, b.sides[0].in, b.sides[1].in
	for _, e := range conditions {
		if slices.Concat(left.Columns, right.Columns).condition(e); !b.addKey(e, asOf != nil) {
			b.rest = append(b.rest, e)
		}
	}
	n := &Node{Op: op, at: b.at, Updates: left.Updates || right.Updates, open: slices.Concat(left.open, right.open)}
	var roles [2][]Role
	switch {
	case b.planner.bounded:
	case asOf != nil:
		b.temporal(asOf)
		roles[0] = []Role{EventTime}
		n.Updates = left.Updates
	case !n.Updates && b.windowed():
		roles[0], roles[1] = []Role{EventTime, WindowStart, WindowEnd}, []Role{EventTime, WindowStart, WindowEnd}
	case !n.Updates && b.bounded():
		roles[0], roles[1] = []Role{EventTime}, []Role{EventTime}
	default:
		n.Updates = n.Updates || op.Keep != [2]bool{}
	}
	for i, side := range b.sides {
		if op.Keep[1-i] { // it may be null
			roles[i] = nil
		}
		n.Inputs, n.Columns = append(n.Inputs, side.node()), append(n.Columns, side.columns.keeping(roles[i]...)...)
	}
	if op.Keep == [2]bool{} {
		return b.filter(b.add(n), b.rest)
	}
	op.Condition = sql.And(b.rest)
	return b.add(n)
}

// addKey takes a condition that equates a value of each side. A table of versions is found by its own key alone.
func (b *joining) addKey(e sql.Expr, versioned bool) bool {
	name, operands := sql.Operator(e)
	if name != "=" || len(reads(operands[0])) == 0 || len(reads(operands[1])) == 0 {
		return false
	}
	left, right := b.sides[0].in, b.sides[1].in
	pair := [2]sql.Expr{operands[0], operands[1]}
	if !left.Columns.has(pair[0]) {
		pair[0], pair[1] = pair[1], pair[0]
	}
	if !left.Columns.has(pair[0]) || !right.Columns.has(pair[1]) || versioned && !slices.Contains(right.Unique, idOf(pair[1])) {
		return false
	}
	x, y := left.Columns.compile(pair[0]).Field("").Type, right.Columns.compile(pair[1]).Field("").Type
	common := sql.CommonType(x, y)
	if common == nil {
		return false
	}
	// Values of one kind are encoded alike, but for decimals.
	if kind := vector.KindOf(common); kind == vector.Decimal || vector.KindOf(x) != vector.KindOf(y) {
		if vector.KindOf(x) != vector.Null && vector.KindOf(y) != vector.Null {
			pair[0], pair[1] = castTo(pair[0], x, common), castTo(pair[1], y, common)
		}
	}
	for i, side := range b.sides {
		b.op.Keys[i] = append(b.op.Keys[i], side.key(pair[i]))
	}
	return true
}

func (b *joining) temporal(asOf sql.Expr) {
	right := b.sides[1]
	i := slices.IndexFunc(right.columns, func(c Column) bool { return c.Role == EventTime })
	var keyed []string
	for _, id := range b.op.Keys[1] {
		keyed = append(keyed, reads(right.exprs[id])...)
	}
	switch {
	case b.op.Keep[1]:
		panic(b.at.Errorf("a join FOR SYSTEM_TIME AS OF is an inner or a left one"))
	case i < 0:
		panic(b.at.Errorf("the right side has no event time to tell its versions by: give its table a WATERMARK, or its source an eventTime"))
	case right.in.Unique == nil && b.guessing():
		panic(ErrUnknown)
	case right.in.Unique == nil:
		panic(b.at.Errorf("the right side has no key to tell its versions by: use a changelog with a PRIMARY KEY, or a view that keeps each key's latest row by ROW_NUMBER()"))
	case !subset(right.in.Unique, keyed):
		panic(b.at.Errorf("the condition must equate all of the right side's key, which is %v", right.in.Columns.Pick(right.in.Unique...).Names()))
	}
	for n := right.in; n.Updates && !n.Keyed(); n = n.Inputs[0] {
		if f, ok := n.Op.(*Filter); ok && !subset(reads(f.Condition), n.Unique) {
			panic(b.at.Errorf("node %s filters the right side, and a version that is dropped cannot end the one before it: move the condition to the join's ON", n.Owner))
		}
	}
	b.op.Kind, b.op.Times = TemporalJoin, [2]string{b.sides[0].eventTime(asOf, "FOR SYSTEM_TIME AS OF").ID, right.columns[i].ID}
}

// windowed looks for keys that equate the bounds of two windows.
func (b *joining) windowed() bool {
	left, right := b.sides[0].columns.Pick(b.op.Keys[0]...), b.sides[1].columns.Pick(b.op.Keys[1]...)
	for i := range left {
		if left[i].Role != right[i].Role {
			left[i].Role = Plain
		}
	}
	end := windowEnd(left)
	if end != "" {
		b.op.Kind, b.op.Times = WindowJoin, [2]string{end, right[left.Index(end)].ID}
	}
	return end != ""
}

// bounded looks for conditions that keep the two sides' event times near each other.
func (b *joining) bounded() bool {
	least, most := int64(math.MinInt64), int64(math.MaxInt64)
	var times [2]string
	var rest []sql.Expr
	for _, e := range b.rest {
		name, pair, difference := b.bound(e)
		if name == "" || times != [2]string{} && times != pair {
			rest = append(rest, e)
			continue
		}
		switch times = pair; name {
		case ">":
			least = max(least, difference+1)
		case ">=":
			least = max(least, difference)
		case "<":
			most = min(most, difference-1)
		case "<=":
			most = min(most, difference)
		default:
			least, most = max(least, difference), min(most, difference)
		}
	}
	for i, id := range b.op.Keys[0] {
		if other := b.op.Keys[1][i]; b.sides[0].columns.Get(id).Role == EventTime && b.sides[1].columns.Get(other).Role == EventTime {
			times, least, most, rest = [2]string{id, other}, 0, 0, b.rest
		}
	}
	if least == math.MinInt64 || most == math.MaxInt64 {
		return false
	}
	b.op.Kind, b.op.Times, b.op.Least, b.op.Most, b.rest = IntervalJoin, times, least, most, rest
	return true
}

var mirrored = map[string]string{"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}

// bound reads a condition as "left time - right time, an operator, a difference". The operator is "" if it is no such thing.
func (b *joining) bound(e sql.Expr) (operator string, times [2]string, difference int64) {
	operator, operands := sql.Operator(e)
	if mirrored[operator] == "" {
		return "", times, 0
	}
	first, early := shifted(operands[0])
	second, late := shifted(operands[1])
	if times, difference = [2]string{first, second}, late-early; b.sides[0].columns.Index(first) < 0 {
		operator, times, difference = mirrored[operator], [2]string{second, first}, -difference
	}
	byClock := func(i int) bool {
		return b.sides[i].columns.Index(times[i]) >= 0 && b.sides[i].columns.Get(times[i]).Role == ProcessingTime
	}
	if byClock(0) && byClock(1) {
		panic(sql.PositionOf(e).Unsupported("an interval join on processing time"))
	}
	for i, side := range b.sides {
		if at := side.columns.Index(times[i]); at < 0 || side.columns[at].Role != EventTime {
			return "", times, 0
		}
	}
	return operator, times, difference
}

// shifted returns the column that an expression moves by intervals, or "", and how far.
func shifted(e sql.Expr) (id string, micros int64) {
	name, operands := sql.Operator(e)
	if name != "+" && name != "-" {
		return idOf(e), 0
	}
	by, ok := sql.Interval(operands[1])
	if id, micros = shifted(operands[0]); !ok || max(by, -by) > 200*365*vector.MicrosPerDay {
		return "", 0
	} else if name == "-" {
		by = -by
	}
	return id, micros + by
}
