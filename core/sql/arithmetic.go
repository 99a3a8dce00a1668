package sql

import (
	"errors"
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql/vector"
)

var errDivision = errors.New("division by zero")

// arithmetic binds one of + - * / %.
func arithmetic(op byte) binder {
	return func(e *callExpr, args []*node) (*node, error) {
		if n, err := numbersOnly(e, args); n != nil || err != nil {
			return n, err
		}
		a, b := args[0], args[1]
		t, may := commonNumber(a.typ, b.typ), total
		if vector.KindOf(t) == vector.Float {
			return apply(e, t, total, everyRow[float64](op), widen(a, t), widen(b, t)), nil
		}
		if divisor, _ := constantOf[vector.Num](asDecimal(b)); (op == '/' || op == '%') && divisor.Sign() == 0 {
			may = mayFail
		}
		switch {
		case vector.KindOf(t) == vector.Decimal:
			return decimalArithmetic(e, op, may, a, b), nil
		case op == '/':
			return apply(e, t, may, divideInts(vector.Width(t)), a, b), nil
		case op == '%':
			return apply(e, b.typ, may, map2(remainder), a, b), nil
		}
		return apply(e, t, total, everyRow[int64](op), a, b), nil
	}
}

// numbersOnly refuses operands that are not numbers. If one has no type yet,
// neither has the result, which it then returns.
func numbersOnly(e *callExpr, args []*node) (*node, error) {
	var untyped *node
	for _, arg := range args {
		switch {
		case arg.kind() == vector.Null:
			untyped = null(e, arrow.Null)
		case !arg.kind().Numeric():
			hint := ""
			if arg.kind() == vector.Text {
				hint = ": CAST it, or use || to join text"
			}
			return nil, e.errorf("%s takes numbers, but %s is %s%s", e.name, abridge(arg.expr.String()), arg.typeName(), hint)
		}
	}
	return untyped, nil
}

// wrap cuts x to an integer of the given width, as Java's arithmetic does.
func wrap(x int64, width int) int64 { return x << (64 - width) >> (64 - width) }

// narrow rounds x to a float of the given width.
func narrow(x float64, width int) float64 {
	if width == 32 {
		return float64(float32(x))
	}
	return x
}

// everyRow serves the operations that cannot fail, which need not skip rows.
func everyRow[T int64 | float64](op byte) kernel {
	return func(_ vector.Scope, t arrow.DataType, args []*vector.Vector) *vector.Vector {
		xs, xm := vector.Values[T](args[0])
		ys, ym := vector.Values[T](args[1])
		out := make([]T, args[0].Len)
		switch op {
		case '+':
			for i := range out {
				out[i] = xs[i&xm] + ys[i&ym]
			}
		case '-':
			for i := range out {
				out[i] = xs[i&xm] - ys[i&ym]
			}
		case '*':
			for i := range out {
				out[i] = xs[i&xm] * ys[i&ym]
			}
		case '/':
			for i := range out {
				out[i] = xs[i&xm] / ys[i&ym]
			}
		case '%':
			for i := range out {
				out[i] = T(math.Mod(float64(xs[i&xm]), float64(ys[i&ym])))
			}
		}
		if width := vector.Width(t); width < 64 {
			narrowAll(out, width)
		}
		return vector.New(t, out, args[0].Valid.And(args[1].Valid))
	}
}

func narrowAll(values any, width int) {
	switch values := values.(type) {
	case []int64:
		for i, x := range values {
			values[i] = wrap(x, width)
		}
	case []float64:
		for i, x := range values {
			values[i] = narrow(x, width)
		}
	}
}

func divideInts(width int) kernel {
	return map2(func(x, y int64) (int64, error) {
		if y == 0 {
			return 0, errDivision
		}
		return wrap(x/y, width), nil
	})
}

func remainder(x, y int64) (int64, error) {
	if y == 0 {
		return 0, errDivision
	}
	return x % y, nil
}

// decimalResult gives the digits that Flink gives to the result of op, before
// they are cut to the most that a decimal holds.
func decimalResult(op byte, a, b arrow.DataType) (precision, scale int) {
	pa, sa := vector.Digits(a)
	pb, sb := vector.Digits(b)
	switch op {
	case '*':
		return pa + pb + 1, sa + sb
	case '/':
		scale = max(6, sa+pb+1)
		return pa - sa + sb + scale, scale
	case '%':
		if scale = max(sa, sb); scale == 0 {
			return pb, 0
		}
		return min(pa-sa, pb-sb) + scale, scale
	}
	scale = max(sa, sb)
	return max(pa-sa, pb-sb) + scale + 1, scale
}

func decimalArithmetic(e Expr, op byte, may traits, a, b *node) *node {
	precision, scale := decimalResult(op, a.typ, b.typ)
	_, sa := vector.Digits(a.typ)
	_, sb := vector.Digits(b.typ)
	if excess := precision - vector.MaxPrecision; excess > 0 {
		// Whole digits come first, but six of the fraction are always kept.
		precision, scale = vector.MaxPrecision, max(scale-excess, min(scale, 6))
		may |= mayBeNull
	}
	t := decimalType(precision, scale)
	roomy := may&mayBeNull == 0
	switch {
	case roomy && op == '+':
		return apply(e, t, may, pure2(vector.Num.Add), widen(a, t), widen(b, t))
	case roomy && op == '-':
		return apply(e, t, may, pure2(vector.Num.Sub), widen(a, t), widen(b, t))
	case roomy && op == '*':
		return apply(e, t, may, pure2(vector.Num.Mul), asDecimal(a), asDecimal(b))
	}
	n := apply(e, t, may, map2(func(x, y vector.Num) (vector.Num, error) {
		if (op == '/' || op == '%') && y.Sign() == 0 {
			return x, errDivision
		}
		return nullOnOverflow(bigArithmetic(op, x.BigInt(), y.BigInt(), sa, sb, precision, scale))
	}), asDecimal(a), asDecimal(b))
	if op == '%' && scale == 0 {
		return widen(n, b.typ)
	}
	return n
}

func bigArithmetic(op byte, x, y *big.Int, sx, sy, precision, scale int) (vector.Num, vector.Fit) {
	switch op {
	case '*':
		return vector.RescaleBig(x.Mul(x, y), sx+sy, precision, scale)
	case '/':
		return vector.Quotient(vector.Shift(x, sy+scale), vector.Shift(y, sx), precision)
	}
	common := max(sx, sy)
	x, y = vector.Shift(x, common-sx), vector.Shift(y, common-sy)
	switch op {
	case '+':
		x.Add(x, y)
	case '-':
		x.Sub(x, y)
	default:
		x.Rem(x, y)
	}
	return vector.RescaleBig(x, common, precision, scale)
}

// nullOnOverflow is Flink's rule for a decimal that outgrows its type.
func nullOnOverflow(n vector.Num, fit vector.Fit) (vector.Num, error) {
	if fit == vector.Overflow {
		return n, vector.ErrNull
	}
	return n, nil
}
