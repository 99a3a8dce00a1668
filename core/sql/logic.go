package sql

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql/vector"
)

func condition(n *node) (*node, error) {
	switch n.kind() {
	case vector.Bool:
		return n, nil
	case vector.Null:
		return null(n.expr, boolType), nil
	}
	return nil, n.expr.syntax().errorf("%s is %s, but a condition is needed here: compare it with something",
		abridge(n.expr.String()), n.typeName())
}

// connective is AND when decisive is false and OR when it is true. An operand
// sees only the rows that those before it left open.
func connective(e Expr, decisive bool, args ...*node) (*node, error) {
	for i, arg := range args {
		var err error
		if args[i], err = condition(arg); err != nil {
			return nil, err
		}
	}
	n := derive(e, boolType, args...)
	n.eval = func(f *frame, rows vector.Bits) *vector.Vector {
		open, known := rows, rows
		for _, arg := range args {
			v := arg.eval(f, open)
			if decisive {
				open = open.AndNot(v.True())
			} else {
				open = open.AndNot(v.False())
			}
			known = known.And(v.Valid)
		}
		decided := rows.AndNot(open)
		if decisive {
			return vector.Bools(f.Len, decided, known.Or(decided))
		}
		return vector.Bools(f.Len, open, known.Or(decided))
	}
	return n, nil
}

func bindNot(e *callExpr, args []*node) (*node, error) {
	x, err := condition(args[0])
	if err != nil {
		return nil, err
	}
	return apply(e, boolType, total, func(_ vector.Scope, _ arrow.DataType, args []*vector.Vector) *vector.Vector {
		return vector.Bools(args[0].Len, args[0].False(), args[0].Valid)
	}, x), nil
}

// test makes a predicate that is never NULL.
func test(e Expr, truth func(args []*vector.Vector) vector.Bits, args ...*node) *node {
	n := apply(e, boolType, total, func(_ vector.Scope, _ arrow.DataType, args []*vector.Vector) *vector.Vector {
		return vector.Bools(args[0].Len, truth(args), vector.AllRows(args[0].Len))
	}, args...)
	n.nullable = false
	return n
}

func nullRows(v *vector.Vector) vector.Bits { return vector.AllRows(v.Len).AndNot(v.Valid) }

func bindIsNull(e *callExpr, args []*node) (*node, error) {
	return test(e, func(v []*vector.Vector) vector.Bits { return nullRows(v[0]) }, args...), nil
}

// truthTest binds IS TRUE and its kin.
func truthTest(truth func(*vector.Vector) vector.Bits) binder {
	return func(e *callExpr, args []*node) (*node, error) {
		x, err := condition(args[0])
		if err != nil {
			return nil, err
		}
		return test(e, func(v []*vector.Vector) vector.Bits { return truth(v[0]) }, x), nil
	}
}

// unify casts the possible results of one expression to their common type.
func unify(e Expr, results []*node) ([]*node, error) {
	t := results[0].typ
	for _, r := range results {
		common := commonType(t, r.typ)
		if common == nil {
			return nil, e.syntax().errorf("the result could be %s or %s: CAST one to the other",
				vector.TypeName(t), r.typeName())
		}
		t = common
	}
	out := make([]*node, len(results))
	for i, r := range results {
		out[i] = widen(r, t)
	}
	return out, nil
}

func (f *frame) merge(parts []*vector.Vector) *vector.Vector {
	v, err := vector.Merge(parts)
	if err != nil {
		f.err = err
		return parts[0]
	}
	return v
}

// choose gives the result of the first true condition, else the last result.
func choose(e Expr, conditions, results []*node) (*node, error) {
	results, err := unify(e, results)
	if err != nil {
		return nil, err
	}
	n := derive(e, results[0].typ, results...)
	for i, c := range conditions {
		if conditions[i], err = condition(c); err != nil {
			return nil, err
		}
		n.fallible = n.fallible || c.fallible
	}
	n.eval = func(f *frame, open vector.Bits) *vector.Vector {
		parts := make([]*vector.Vector, len(results))
		for i, result := range results {
			chosen := open
			if i < len(conditions) {
				chosen = open.And(conditions[i].eval(f, open).True())
			}
			parts[i] = result.eval(f, chosen).Only(chosen)
			open = open.AndNot(chosen)
		}
		return f.merge(parts)
	}
	return n, nil
}

func bindCase(e *caseExpr, args []*node) (*node, error) {
	build := func(subject *node, arms []*node) (*node, error) {
		var conditions, results []*node
		for ; len(arms) > 1; arms = arms[2:] {
			when := arms[0]
			if subject != nil {
				var err error
				if when, err = compare(when.expr, equal, subject, when); err != nil {
					return nil, err
				}
			}
			conditions, results = append(conditions, when), append(results, arms[1])
		}
		return choose(e, conditions, append(results, arms[0]))
	}
	if !e.simple {
		return build(nil, args)
	}
	return share(args[0], func(subject *node) (*node, error) { return build(subject, args[1:]) })
}

func bindIf(e *callExpr, args []*node) (*node, error) { return choose(e, args[:1], args[1:]) }

func bindCoalesce(e *callExpr, args []*node) (*node, error) {
	args, err := unify(e, args)
	if err != nil {
		return nil, err
	}
	n := derive(e, args[0].typ, args...)
	for _, arg := range args {
		n.nullable = n.nullable && arg.nullable
	}
	n.eval = func(f *frame, open vector.Bits) *vector.Vector {
		parts := make([]*vector.Vector, len(args))
		for i, arg := range args {
			parts[i] = arg.eval(f, open).Only(open)
			open = open.AndNot(parts[i].Valid)
		}
		return f.merge(parts)
	}
	return n, nil
}

func bindNullIf(e *callExpr, args []*node) (*node, error) {
	return share(args[0], func(x *node) (*node, error) {
		same, err := compare(e, equal, x, args[1])
		if err != nil {
			return nil, err
		}
		return choose(e, []*node{same}, []*node{null(e, arrow.Null), x})
	})
}
