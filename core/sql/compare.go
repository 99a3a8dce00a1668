package sql

import (
	"cmp"
	"math"
	"math/big"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/runnelhq/runnel/core/sql/vector"
)

// relation is the set of outcomes for which a comparison is true.
type relation int

const (
	less relation = 1 << iota
	equal
	greater
	unordered // one side is NaN

	notEqual = less | greater | unordered
)

func outcome(sign int) relation { return 1 << (sign + 1) }

// mirrored is r with its operands swapped.
func (r relation) mirrored() relation { return r&^(less|greater) | r&less<<2 | r&greater>>2 }

func comparison(r relation) binder {
	return func(e *callExpr, args []*node) (*node, error) { return compare(e, r, args[0], args[1]) }
}

func compare(e Expr, r relation, a, b *node) (*node, error) {
	if a.kind() == vector.Null || b.kind() == vector.Null {
		return null(e, boolType), nil
	}
	a, b, err := align(e, a, b)
	if err != nil {
		return nil, err
	}
	k := compareKernel(r, a.typ, b.typ)
	if k == nil {
		mirror := compareKernel(r.mirrored(), b.typ, a.typ)
		k = func(s vector.Scope, t arrow.DataType, v []*vector.Vector) *vector.Vector {
			return mirror(s, t, []*vector.Vector{v[1], v[0]})
		}
	}
	return apply(e, boolType, total, k, a, b), nil
}

// align brings two operands to one kind, unless they are numbers that would
// lose digits by it.
func align(e Expr, a, b *node) (x, y *node, err error) {
	if a, err = textAsTime(a, b); err != nil {
		return nil, nil, err
	}
	if b, err = textAsTime(b, a); err != nil {
		return nil, nil, err
	}
	t := commonType(a.typ, b.typ)
	switch {
	case t == nil:
		return nil, nil, e.syntax().errorf("cannot compare %s with %s: CAST one to the other", a.typeName(), b.typeName())
	case vector.KindOf(t) == vector.Other:
		return nil, nil, e.syntax().unsupported("comparing values of type " + a.typeName())
	case vector.KindOf(t) == vector.Float:
		return exactDouble(a), exactDouble(b), nil
	case vector.KindOf(t) == vector.Decimal:
		_, sa := vector.Digits(a.typ)
		_, sb := vector.Digits(b.typ)
		if _, scale := vector.Digits(t); scale < max(sa, sb) {
			return asDecimal(a), asDecimal(b), nil
		}
	}
	return widen(a, t), widen(b, t), nil
}

// textAsTime casts n if it is text and other is a date, time or timestamp.
func textAsTime(n, other *node) (*node, error) {
	if n.kind() != vector.Text || !other.kind().Temporal() {
		return n, nil
	}
	if text, ok := constantOf[string](n); ok {
		if _, err := parseTemporal(text, other.typ); err != nil {
			return nil, n.expr.syntax().errorf("%v", err)
		}
	}
	return cast(n.expr, n, sqlType{DataType: other.typ, digits: microDigits}, false)
}

// wholeLimit is where doubles begin to skip whole numbers.
const wholeLimit = 1 << 53

// exactDouble makes n a double if it is known to stay below wholeLimit, and
// otherwise leaves it for a slower, exact comparison.
func exactDouble(n *node) *node {
	double := widen(n, doubleType)
	if n.kind() == vector.Float {
		return double
	}
	precision, scale := vector.Digits(n.typ)
	if f, ok := constantOf[float64](double); ok && math.Abs(f) < wholeLimit || precision-scale <= 15 {
		return double
	}
	return n
}

func asDecimal(n *node) *node { return widen(n, decimalType(vector.Digits(n.typ))) }

// compareKernel returns nil if it needs the operands the other way round.
func compareKernel(r relation, a, b arrow.DataType) kernel {
	ka, kb := vector.KindOf(a), vector.KindOf(b)
	_, sa := vector.Digits(a)
	_, sb := vector.Digits(b)
	switch {
	case ka == vector.Int && kb == vector.Float:
		return pure2(func(x int64, y float64) bool { return r&orderExactly(decimal128.FromI64(x), 0, y) != 0 })
	case ka == vector.Decimal && kb == vector.Float:
		return pure2(func(x vector.Num, y float64) bool { return r&orderExactly(x, sa, y) != 0 })
	case ka != kb:
		return nil
	case ka == vector.Decimal && sa == sb:
		return pure2(func(x, y vector.Num) bool { return r&outcome(x.Cmp(y)) != 0 })
	case ka == vector.Decimal:
		return pure2(func(x, y vector.Num) bool {
			return r&outcome(vector.Shift(x.BigInt(), sb).Cmp(vector.Shift(y.BigInt(), sa))) != 0
		})
	case ka == vector.Bool:
		return pure2(func(x, y bool) bool { return r&outcome(cmp.Compare(bit(x), bit(y))) != 0 })
	case ka == vector.Float:
		return compareOrdered[float64](r)
	case ka == vector.Text || ka == vector.Binary:
		return compareOrdered[string](r)
	}
	return compareOrdered[int64](r)
}

// orderExactly compares a decimal with a double. Below wholeLimit the decimal
// stands for the double nearest to it, so that 0.1 equals the 0.1 read from
// JSON; above it, no two whole numbers are confused.
func orderExactly(x vector.Num, scale int, y float64) relation {
	if math.IsNaN(y) {
		return unordered
	}
	if near := vector.DecimalToFloat(x, scale); near != y || math.Abs(y) < wholeLimit {
		return outcome(cmp.Compare(near, y))
	}
	whole, _ := big.NewFloat(y).Int(nil)
	return outcome(x.BigInt().Cmp(vector.Shift(whole, scale)))
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

type ordered interface{ int64 | float64 | string }

// compareOrdered compares every row, needed or not: a loop without branches
// is faster than skipping.
func compareOrdered[T ordered](r relation) kernel {
	return func(_ vector.Scope, _ arrow.DataType, args []*vector.Vector) *vector.Vector {
		a, b, r := args[0], args[1], r
		if r == greater || r == greater|equal {
			a, b, r = b, a, r.mirrored()
		}
		xs, xm := vector.Values[T](a)
		ys, ym := vector.Values[T](b)
		truth := vector.NoRows(a.Len)
		for w := range truth {
			var word uint64
			start, end := w<<6, min(w<<6+64, a.Len)
			switch r {
			case less:
				for i := start; i < end; i++ {
					word |= bit(xs[i&xm] < ys[i&ym]) << (i & 63)
				}
			case less | equal:
				for i := start; i < end; i++ {
					word |= bit(xs[i&xm] <= ys[i&ym]) << (i & 63)
				}
			default:
				for i := start; i < end; i++ {
					word |= bit((xs[i&xm] == ys[i&ym]) == (r == equal)) << (i & 63)
				}
			}
			truth[w] = word
		}
		return vector.Bools(a.Len, truth, a.Valid.And(b.Valid))
	}
}

func bindDistinct(e *callExpr, args []*node) (*node, error) {
	return share(args[0], func(a *node) (*node, error) {
		return share(args[1], func(b *node) (*node, error) {
			same, err := compare(e, equal, a, b)
			if err != nil {
				return nil, err
			}
			return test(e, func(v []*vector.Vector) vector.Bits {
				return v[0].Valid.Or(v[1].Valid).AndNot(v[2].True())
			}, a, b, same), nil
		})
	})
}

func bindBetween(e *callExpr, args []*node) (*node, error) {
	return share(args[0], func(x *node) (*node, error) {
		above, err := compare(e, greater|equal, x, args[1])
		if err != nil {
			return nil, err
		}
		below, err := compare(e, less|equal, x, args[2])
		if err != nil {
			return nil, err
		}
		return connective(e, false, above, below)
	})
}

func bindIn(e *callExpr, args []*node) (*node, error) {
	return share(args[0], func(x *node) (*node, error) {
		if n := searchList[int64](e, vector.Int, x, args[1:]); n != nil {
			return n, nil
		}
		if n := searchList[string](e, vector.Text, x, args[1:]); n != nil {
			return n, nil
		}
		tests := make([]*node, len(args)-1)
		for i, item := range args[1:] {
			var err error
			if tests[i], err = compare(item.expr, equal, x, item); err != nil {
				return nil, err
			}
		}
		return connective(e, true, tests...)
	})
}

// searchList binds IN as a binary search, if the list is long and holds only
// constants of x's own kind. Otherwise it returns nil.
func searchList[T ordered](e Expr, kind vector.Kind, x *node, items []*node) *node {
	const shortList = 8
	if x.kind() != kind || len(items) <= shortList {
		return nil
	}
	sorted := make([]T, len(items))
	for i, item := range items {
		if item.kind() != kind || item.constant == nil || item.nullable {
			return nil
		}
		sorted[i], _ = constantOf[T](item)
	}
	slices.Sort(sorted)
	return apply(e, boolType, total, pure1(func(value T) bool {
		_, found := slices.BinarySearch(sorted, value)
		return found
	}), x)
}
