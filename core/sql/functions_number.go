package sql

import (
	"fmt"
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/runnelhq/runnel/core/sql/vector"
)

func same[T vector.Value](x T) T { return x }

func negate[T int64 | float64](x T) T { return -x }

func absInt(x int64) int64 { return max(x, -x) }

// sameType binds a function of one number whose result has the number's type.
func sameType(onInt func(int64) int64, onFloat func(float64) float64, onDecimal func(vector.Num) vector.Num) binder {
	return func(e *callExpr, args []*node) (*node, error) {
		if n, err := numbersOnly(e, args); n != nil || err != nil {
			return n, err
		}
		x, k := args[0], pure1(onDecimal)
		switch x.kind() {
		case vector.Int:
			width := vector.Width(x.typ)
			k = pure1(func(x int64) int64 { return wrap(onInt(x), width) })
		case vector.Float:
			k = pure1(onFloat)
		}
		return apply(e, x.typ, total, k, x), nil
	}
}

// toWhole binds FLOOR, whose direction is -1, and CEIL, whose direction is 1.
func toWhole(onFloat func(float64) float64, direction int) binder {
	return func(e *callExpr, args []*node) (*node, error) {
		if args[0].kind() != vector.Decimal {
			return sameType(same[int64], onFloat, nil)(e, args)
		}
		precision, scale := vector.Digits(args[0].typ)
		return apply(e, decimalType(precision, 0), total, pure1(func(n vector.Num) vector.Num {
			whole, rest := splitDecimal(n, scale)
			if rest == direction {
				return whole.Add(decimal128.FromI64(int64(direction)))
			}
			return whole
		}), args...), nil
	}
}

func bindRound(e *callExpr, args []*node) (*node, error) {
	if n, err := numbersOnly(e, args); n != nil || err != nil {
		return n, err
	}
	x := args[0]
	places, err := operand(e, args[1], bigintType)
	if err != nil {
		return nil, err
	}
	width := vector.Width(x.typ)
	switch x.kind() {
	case vector.Int:
		return apply(e, x.typ, total, pure2(func(x, places int64) int64 {
			return wrap(int64(roundDecimal(decimal128.FromI64(x), 0, places).LowBits()), width)
		}), x, places), nil
	case vector.Float:
		return apply(e, x.typ, mayFail, map2(func(f float64, places int64) (float64, error) {
			rounded, err := roundFloat(f, places)
			return narrow(rounded, width), err
		}), x, places), nil
	}
	kept, ok := constantOf[int64](places)
	precision, scale := vector.Digits(x.typ)
	switch {
	case !ok:
		return nil, e.errorf("ROUND of a DECIMAL needs a constant number of places, since it decides the result's type")
	case kept >= int64(scale):
		return apply(e, x.typ, total, relabel[vector.Num], x), nil
	}
	toScale, may := int(max(kept, 0)), total
	if precision += 1 - scale + toScale; precision > vector.MaxPrecision {
		precision, may = vector.MaxPrecision, mayBeNull
	}
	return apply(e, decimalType(precision, toScale), may, map1(func(n vector.Num) (vector.Num, error) {
		return nullOnOverflow(vector.Rescale(roundDecimal(n, scale, kept), 0, precision, 0))
	}), x), nil
}

// roundDecimal rounds half away from zero. The result's scale is places, or 0
// if places is negative; it is n's own if places is more than that.
func roundDecimal(n vector.Num, scale int, places int64) vector.Num {
	switch {
	case places >= int64(scale):
		return n
	case places < -vector.MaxPrecision:
		return vector.Num{}
	}
	n, _ = vector.Rescale(n, scale, vector.MaxPrecision, int(places)) // dropping digits cannot overflow
	return n.Mul(vector.Pow10(int(max(-places, 0))))
}

// roundFloat rounds the number as it is printed, so 2.675 gives 2.68 although
// the nearest double is a little less.
func roundFloat(f float64, places int64) (float64, error) {
	const beyondAnyDouble = 400
	scale := int(min(max(places, -beyondAnyDouble), beyondAnyDouble))
	n, fit := vector.FloatToDecimal(f, vector.MaxPrecision, scale)
	switch {
	case fit == vector.Malformed:
		return 0, fmt.Errorf("cannot round %s", formatFloat(f, 64))
	case fit != vector.Rounded:
		return f, nil
	case 0 <= scale && scale <= vector.MaxPrecision:
		return vector.DecimalToFloat(n, scale), nil
	}
	// Out of range, ParseFloat gives the infinity that is wanted.
	rounded, _ := strconv.ParseFloat(vector.FormatDecimal(n, 0)+"e"+strconv.Itoa(-scale), 64)
	return rounded, nil
}

// bindEpoch binds TO_TIMESTAMP_LTZ, which gives NULL outside the years 0 to 9999.
func bindEpoch(e *callExpr, args []*node) (*node, error) {
	const firstMilli, lastMilli = -62_167_219_200_000, 253_402_300_799_999
	if args[0].kind() == vector.Text {
		return nil, e.errorf("TO_TIMESTAMP_LTZ of text is not supported yet: write CAST(value AS TIMESTAMP_LTZ)")
	}
	// A double holds every millisecond of those years exactly.
	epoch, err := operand(e, args[0], doubleType)
	if err != nil {
		return nil, err
	}
	precision, err := operand(e, args[1], bigintType)
	if err != nil {
		return nil, err
	}
	digits, ok := constantOf[int64](precision)
	if !ok || digits != 0 && digits != 3 {
		return nil, e.errorf("the precision of TO_TIMESTAMP_LTZ must be 0 for seconds or 3 for milliseconds")
	}
	toMillis := math.Pow10(int(3 - digits))
	n := apply(e, instantType, mayBeNull, map1(func(f float64) (int64, error) {
		if millis := math.Trunc(f * toMillis); firstMilli <= millis && millis <= lastMilli {
			return int64(millis) * 1000, nil
		}
		return 0, vector.ErrNull
	}), epoch)
	n.digits = 3
	return n, nil
}
