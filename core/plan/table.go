package plan

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/core/sql/vector"
)

var (
	timestampType = &arrow.TimestampType{Unit: arrow.Microsecond}
	instantType   = &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}
	bigintType    = arrow.PrimitiveTypes.Int64
)

// eventSource plans a source whose columns are those of its records.
func (p *planner) eventSource() *Node {
	id, source := p.step.Node, p.Sources[p.step.Node]
	n := &Node{Op: &Scan{Source: id}, Updates: source.Upserts, own: true}
	if source.Schema == nil {
		n.open = []string{id}
		for _, name := range p.guessed[id] {
			n.Columns = append(n.Columns, p.column(name, arrow.Null))
		}
	} else {
		for _, f := range source.Schema.Fields() {
			n.Columns = append(n.Columns, p.column(f.Name, f.Type))
		}
	}
	if n = p.add(n); source.Upserts {
		n = p.normalize(n, source.Keys)
	}
	if p.step.EventTime == "" {
		return n
	}
	given := scopeOf("", n).find(n.at, "", p.step.EventTime)
	pr := p.projection(n)
	for _, c := range n.Columns {
		if c.ID != given.ID {
			pr.put(c, c.expr(n.at))
			continue
		}
		pr.compute(c.Name, p.claimTime(n, c.expr(n.at)))
		pr.columns[len(pr.columns)-1].Role = EventTime
	}
	return pr.node()
}

func (p *planner) normalize(scan *Node, keys []string) *Node {
	if len(keys) == 0 && len(scan.open) == 0 {
		panic(scan.at.Errorf("its changes have no key, which SQL needs to follow them: give the table a primary key, or declare one in a CREATE TABLE"))
	}
	op := &Normalize{}
	for _, name := range keys {
		op.Keys = append(op.Keys, scopeOf("", scan).find(scan.at, "", name).ID)
	}
	n := p.over(scan, op, scan.Columns)
	n.Unique = op.Keys
	return n
}

// table plans a source that a CREATE TABLE declares.
func (p *planner) table(t *sql.CreateTable) *Node {
	source := p.Sources[p.step.Tables[t]]
	op := &Scan{Source: p.step.Tables[t], Debezium: source.Debezium, WithSchema: source.WithSchema}
	n := &Node{Op: op, Updates: source.Upserts || source.Debezium, at: t.Position, own: true}
	for _, d := range t.Columns {
		if d.Metadata != "" {
			op.Metadata = append(op.Metadata, d.Name)
		}
		if d.Expr == nil {
			c := p.column(d.Name, d.Type)
			c.Digits, c.NotNull = d.Digits, d.NotNull && !n.Updates
			n.Columns = append(n.Columns, c)
			if source.Debezium && len(t.Key) == 0 && !slices.Contains([]string{"", "topic", "partition"}, d.Metadata) {
				n.unsteady = append(n.unsteady, c.ID)
			}
		}
	}
	scan, stored := p.add(n), scopeOf("", n)
	if source.Upserts {
		n = p.normalize(n, t.Key)
	} else if source.Debezium && len(t.Key) > 0 {
		n = p.normalize(n, t.Key)
		n.Op.(*Normalize).Envelopes, op.Keys = true, scan.Columns.Pick(n.Unique...).Names()
	}
	var time clock
	exprs := make([]sql.Expr, len(t.Columns))
	for i, d := range t.Columns {
		if exprs[i] = d.Expr; d.Expr == nil {
			exprs[i] = sql.Name(d.Name, d.Position)
		}
		exprs[i] = time.replace(p, stored.resolve(exprs[i]))
	}
	pr := p.projection(time.added(p, n))
	for i, d := range t.Columns {
		pr.compute(d.Name, exprs[i])
	}
	n = p.project(pr.in, &Project{pr.exprs}, pr.columns)
	if w := t.Watermark; w != nil {
		all := scopeOf("", n)
		column, mark := all.find(w.Position, "", w.Column), all.resolve(w.Expr)
		if vector.KindOf(column.Type) != vector.Timestamp || vector.KindOf(n.Columns.compile(mark).Field("").Type) != vector.Timestamp {
			panic(w.Errorf("a WATERMARK and its column must be timestamps: compute one, such as at AS TO_TIMESTAMP_LTZ(millis, 3)"))
		} else if mark = inline(mark, pr.exprs); column.Role == ProcessingTime || !scan.Columns.has(mark) {
			panic(w.Errorf("a WATERMARK cannot follow the clock"))
		}
		op.Watermark, n.Columns[n.Columns.Index(column.ID)].Role = &Watermark{Expr: mark}, EventTime
	}
	return n
}

// fitTable gives rows the columns of a destination's table, by their names.
func (p *planner) fitTable(in *Node, t *sql.CreateTable) *Node {
	pr, given := p.projection(in), scopeOf("", in)
	for _, d := range t.Columns {
		if d.Expr != nil || d.Virtual {
			continue
		} else if d.Metadata != "" {
			panic(d.Unsupported("writing a METADATA column that is not VIRTUAL"))
		}
		from := given.find(d.Position, "", d.Name)
		if !assignable(from.Type, d.Type) {
			panic(d.Errorf("column %q is %s, and the input's is %s: declare that type, or CAST it in a view", d.Name, vector.TypeName(d.Type), vector.TypeName(from.Type)))
		}
		e := castTo(from.expr(d.Position), from.Type, d.Type)
		if name := vector.TypeName(d.Type); vector.KindOf(d.Type) == vector.Decimal && from.Type.ID() != arrow.NULL && !arrow.TypeEqual(from.Type, d.Type) {
			// A number that is too large would become NULL. Its text fails the row.
			e = sql.Template("COALESCE(CAST(x AS "+name+"), CAST(CAST(x AS STRING) AS "+name+"))", from.expr(d.Position))
		} else if vector.KindOf(d.Type) == vector.Timestamp && d.Digits < from.Digits {
			e = sql.Template("CAST(x AS "+vector.TypeName(d.Type)+"("+string(rune('0'+d.Digits))+"))", e)
		}
		pr.compute(d.Name, e)
		pr.columns[len(pr.columns)-1].NotNull = d.NotNull
	}
	n := p.project(in, &Project{pr.exprs}, pr.columns)
	n.at, n.open = t.Position, nil
	return n
}

// assignable says which casts a destination makes unasked.
func assignable(from, to arrow.DataType) bool {
	switch source, target := vector.KindOf(from), vector.KindOf(to); {
	case source == vector.Null || arrow.TypeEqual(from, to):
		return true
	case source == vector.Int && target == source, source == vector.Float && target == source:
		return vector.Width(from) <= vector.Width(to)
	default:
		return source.Numeric() && target.Numeric() && target != vector.Int || source == target && source != vector.Other
	}
}

// sink ends a branch, with what its target needs to take the rows.
func (p *planner) sink(in *Node) *Node {
	target, op := p.Sinks[p.step.Node], &Sink{ID: p.step.Node}
	if target.PlainTimes {
		in = p.withPlainTimes(in)
	}
	switch {
	case target.Debezium:
		if keys := idsOf(in, target.Keys); in.Updates && keys != nil && (in.Unique == nil || !subset(in.Unique, keys)) {
			// The changes of one key may come from several tasks, and overtake each other.
			in = p.normalize(p.over(in, &Materialize{keys}, in.Columns), target.Keys)
		}
		row := arrow.StructOf(in.Columns.Named().Fields()...)
		in = p.add(&Node{Op: &Envelope{}, Inputs: []*Node{in}, Columns: Columns{p.column("before", row), p.column("after", row), p.column("op", arrow.BinaryTypes.String)}})
	case !in.Updates, target.Any:
	case !target.Keyed && !in.own:
		panic(nowhere.Errorf("the query updates rows that it has given, and this sink only appends: %s; or aggregate by a window, whose rows are final", target.Fix))
	case target.Keyed && len(target.Keys) > 0:
		keys := idsOf(in, target.Keys)
		if op.Keys = target.Keys; in.Unique == nil || !subset(in.Unique, keys) {
			in = p.over(in, &Materialize{keys}, in.Columns)
		}
	case len(in.Unique) > 0:
		op.Keys = in.Columns.Pick(in.Unique...).Names()
	case target.Keyed && !p.guessing():
		panic(nowhere.Errorf("the query's rows have no key that the sink could update them by: name the columns that identify a row in its keys"))
	}
	return p.over(in, op, in.Columns)
}

func idsOf(in *Node, names []string) (ids []string) {
	for _, name := range names {
		ids = append(ids, scopeOf("", in).find(nowhere, "", name).ID)
	}
	return ids
}

// nowhere is the position of a fault that is in no SQL.
var nowhere sql.Position

// guessing reports whether some source's columns are unknown.
func (p *planner) guessing() bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Source && s.Script == nil && p.Sources[s.Node].Schema == nil })
}

// withPlainTimes writes timestamps as Flink's JSON format does by default.
func (p *planner) withPlainTimes(in *Node) *Node {
	pr := p.projection(in)
	for _, c := range in.Columns {
		e := c.expr(in.at)
		if vector.KindOf(c.Type) == vector.Timestamp {
			e = sql.Template("RTRIM(RTRIM(CAST(CAST(x AS TIMESTAMP(6)) AS STRING), '0'), '.')"+map[bool]string{true: " || 'Z'"}[vector.Zoned(c.Type)], e)
		}
		pr.compute(c.Name, e)
		pr.columns[len(pr.columns)-1].NotNull = c.NotNull
	}
	n := pr.node()
	if in.Unique != nil { // the text is as unique as the time
		n.Unique = []string{}
		for _, id := range in.Unique {
			n.Unique = append(n.Unique, n.Columns[in.Columns.Index(id)].ID)
		}
	}
	return n
}
