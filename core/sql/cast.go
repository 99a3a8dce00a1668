package sql

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/runnelhq/runnel/core/sql/vector"
)

// widen casts n to a type that commonType chose, which is always possible.
func widen(n *node, t arrow.DataType) *node {
	switch {
	case arrow.TypeEqual(n.typ, t):
		return n
	case n.kind() == vector.Null:
		return null(n.expr, t)
	}
	k, may := castKernel(n, sqlType{DataType: t, digits: microDigits})
	return apply(n.expr, t, may, k, n)
}

func cast(e Expr, n *node, to sqlType, try bool) (*node, error) {
	if n.kind() == vector.Null {
		return null(e, to.DataType), nil
	}
	k, may := castKernel(n, to)
	if k == nil {
		hint := ""
		if n.kind().Numeric() && vector.KindOf(to.DataType) == vector.Timestamp {
			hint = ": use TO_TIMESTAMP_LTZ(value, 3) for epoch milliseconds, or 0 for seconds"
		}
		return nil, e.syntax().errorf("CAST from %s to %s is not supported%s", n.typeName(), vector.TypeName(to.DataType), hint)
	}
	if try && may&mayFail != 0 {
		k, may = forgiving(k), mayBeNull
	}
	out := apply(e, to.DataType, may, k, n)
	out.digits = to.digits
	if to.length > 0 {
		out = apply(e, stringType, total, pure1(func(s string) string { return s[:runeOffset(s, int64(to.length))] }), out)
	}
	return out, nil
}

// forgiving leaves the rows that k fails NULL.
func forgiving(k kernel) kernel {
	return func(s vector.Scope, t arrow.DataType, args []*vector.Vector) *vector.Vector {
		s.Fail = func(int, error) {}
		return k(s, t, args)
	}
}

func relabel[T vector.Value](_ vector.Scope, t arrow.DataType, args []*vector.Vector) *vector.Vector {
	return vector.As[T](args[0], t)
}

// castKernel returns nil if there is no such cast.
func castKernel(from *node, to sqlType) (kernel, traits) {
	t, kind := to.DataType, vector.KindOf(to.DataType)
	switch {
	case kind == vector.Text:
		return castToText(from), total
	case kind == vector.Binary && (from.kind() == vector.Text || from.kind() == kind):
		return relabel[string], total
	case from.kind() == vector.Text:
		return castFromText(to), mayFail
	case kind == vector.Bool && from.kind() == kind:
		return pure1(func(b bool) bool { return b }), total
	case kind == vector.Bool && from.kind() == vector.Int:
		return pure1(func(x int64) bool { return x != 0 }), total
	case kind == vector.Int:
		return castToInt(from.typ, vector.Width(t)), total
	case kind == vector.Float:
		return castToFloat(from.typ, vector.Width(t)), total
	case kind == vector.Decimal:
		return castToDecimal(from.typ, t)
	case kind == vector.Date && from.kind() == kind:
		return relabel[int64], total
	case kind == vector.Date && from.kind() == vector.Timestamp:
		return pure1(func(micros int64) int64 { return vector.FloorDiv(micros, vector.MicrosPerDay) }), total
	case kind == vector.Timestamp && from.kind() == vector.Date:
		return pure1(func(days int64) int64 { return days * vector.MicrosPerDay }), total
	case kind == vector.Timestamp && from.kind() == kind:
		return pure1(func(micros int64) int64 { return keepDigits(micros, to.digits) }), total
	}
	return nil, total
}

func keepDigits(micros int64, digits int) int64 {
	unit := int64(vector.Pow10(microDigits - digits).LowBits())
	return vector.FloorDiv(micros, unit) * unit
}

func castToInt(from arrow.DataType, width int) kernel {
	switch vector.KindOf(from) {
	case vector.Bool:
		return pure1(func(b bool) int64 { return int64(bit(b)) })
	case vector.Int:
		if vector.Width(from) <= width {
			return relabel[int64]
		}
		return pure1(func(x int64) int64 { return wrap(x, width) })
	case vector.Float:
		return pure1(func(f float64) int64 { return wrap(saturate(f, max(width, 32)), width) })
	case vector.Decimal:
		_, scale := vector.Digits(from)
		return pure1(func(n vector.Num) int64 {
			whole, _ := splitDecimal(n, scale)
			return wrap(int64(whole.LowBits()), width)
		})
	}
	return nil
}

// saturate is Java's cast of a double to an int or a long.
func saturate(f float64, width int) int64 {
	most := int64(math.MaxInt64) >> (64 - width)
	switch {
	case math.IsNaN(f):
		return 0
	case f >= float64(most):
		return most
	case f <= float64(-most-1):
		return -most - 1
	}
	return int64(f)
}

// splitDecimal cuts n toward zero, and gives the sign of what it cut off.
func splitDecimal(n vector.Num, scale int) (whole vector.Num, rest int) {
	if x, ok := vector.Small(n); ok && scale <= 18 {
		unit := int64(vector.Pow10(scale).LowBits())
		return decimal128.FromI64(x / unit), decimal128.FromI64(x % unit).Sign()
	}
	whole, _ = n.Abs().Div(vector.Pow10(scale))
	if n.Sign() < 0 {
		whole = whole.Negate()
	}
	return whole, n.Cmp(whole.Mul(vector.Pow10(scale)))
}

func castToFloat(from arrow.DataType, width int) kernel {
	switch vector.KindOf(from) {
	case vector.Bool:
		return pure1(func(b bool) float64 { return float64(bit(b)) })
	case vector.Int:
		if width == 32 {
			return pure1(func(x int64) float64 { return float64(float32(x)) })
		}
		return pure1(func(x int64) float64 { return float64(x) })
	case vector.Float:
		return pure1(func(f float64) float64 { return narrow(f, width) })
	case vector.Decimal:
		_, scale := vector.Digits(from)
		return pure1(func(n vector.Num) float64 { return narrow(vector.DecimalToFloat(n, scale), width) })
	}
	return nil
}

func castToDecimal(from, to arrow.DataType) (kernel, traits) {
	precision, scale := vector.Digits(to)
	fromPrecision, fromScale := vector.Digits(from)
	may := mayBeNull
	if room := precision - scale - (fromPrecision - fromScale); room > 0 || room == 0 && scale >= fromScale {
		may = total
	}
	rescale := func(n vector.Num) (vector.Num, error) {
		return nullOnOverflow(vector.Rescale(n, fromScale, precision, scale))
	}
	switch vector.KindOf(from) {
	case vector.Bool:
		return map1(func(b bool) (vector.Num, error) { return rescale(decimal128.FromU64(bit(b))) }), may
	case vector.Int:
		return map1(func(x int64) (vector.Num, error) { return rescale(decimal128.FromI64(x)) }), may
	case vector.Decimal:
		return map1(rescale), may
	case vector.Float:
		return map1(func(f float64) (vector.Num, error) {
			n, fit := vector.FloatToDecimal(f, precision, scale)
			if fit == vector.Malformed {
				return n, fmt.Errorf("%s is not a valid %s", formatFloat(f, 64), vector.TypeName(to))
			}
			return nullOnOverflow(n, fit)
		}), mayFail | mayBeNull
	}
	return nil, total
}

func castToText(from *node) kernel {
	switch from.kind() {
	case vector.Text:
		return relabel[string]
	case vector.Binary:
		return pure1(func(s string) string { return strings.ToValidUTF8(s, "\uFFFD") })
	case vector.Bool:
		return pure1(func(b bool) string { return [...]string{"FALSE", "TRUE"}[bit(b)] })
	case vector.Int:
		return pure1(func(x int64) string { return strconv.FormatInt(x, 10) })
	case vector.Float:
		width := vector.Width(from.typ)
		return pure1(func(f float64) string { return formatFloat(f, width) })
	case vector.Decimal:
		_, scale := vector.Digits(from.typ)
		return pure1(func(n vector.Num) string { return vector.FormatDecimal(n, scale) })
	case vector.Date:
		return pure1(vector.FormatDate)
	case vector.Timestamp:
		return pure1(timestampFormatter(from.digits))
	}
	return nil
}
