package vector

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Num is the digits of a decimal. Its scale is in the column's type.
type Num = decimal128.Num

// MaxPrecision is the most digits that a decimal holds.
const MaxPrecision = 38

// Fit says what became of a number that was given a precision and scale.
type Fit int

// The outcomes. After Overflow and Malformed the value means nothing.
const (
	Exact   Fit = iota
	Rounded     // half away from zero
	Overflow
	Malformed
)

// Small returns n as an int64, if it is one.
func Small(n Num) (int64, bool) {
	low := int64(n.LowBits())
	return low, n.HighBits() == low>>63
}

// Pow10 returns 10 to the power n, for n from 0 to MaxPrecision.
func Pow10(n int) Num { return decimal128.GetScaleMultiplier(n) }

// Shift returns n times 10 to the power places, which must not be negative.
func Shift(n *big.Int, places int) *big.Int {
	if places <= MaxPrecision {
		return new(big.Int).Mul(n, Pow10(places).BigInt())
	}
	p := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(places)), nil)
	return p.Mul(p, n)
}

// Quotient returns a/b as a whole number of at most precision digits.
func Quotient(a, b *big.Int, precision int) (Num, Fit) {
	q, r := new(big.Int).QuoRem(a, b, new(big.Int))
	fit := Exact
	if r.Sign() != 0 {
		fit = Rounded
		if r.Lsh(r, 1).CmpAbs(b) >= 0 {
			q.Add(q, big.NewInt(int64(a.Sign()*b.Sign())))
		}
	}
	if q.CmpAbs(Pow10(precision).BigInt()) >= 0 {
		return Num{}, Overflow
	}
	return decimal128.FromBigInt(q), fit
}

// RescaleBig moves n from the scale from to a precision and scale.
func RescaleBig(n *big.Int, from, precision, scale int) (Num, Fit) {
	return Quotient(Shift(n, max(scale-from, 0)), Shift(big.NewInt(1), max(from-scale, 0)), precision)
}

// Rescale is RescaleBig for a Num. It allocates nothing in the common cases.
func Rescale(n Num, from, precision, scale int) (Num, Fit) {
	up := scale - from
	if 0 <= up && up <= precision {
		if !n.Abs().Less(Pow10(precision - up)) {
			return Num{}, Overflow
		}
		return n.Mul(Pow10(up)), Exact
	}
	x, ok := Small(n)
	if !ok || up > 0 || up < -18 {
		return RescaleBig(n.BigInt(), from, precision, scale)
	}
	unit := int64(Pow10(-up).LowBits())
	q, r, fit := x/unit, x%unit, Exact
	if r != 0 {
		q, fit = q+2*r/unit, Rounded
	}
	if n = decimal128.FromI64(q); !n.Abs().Less(Pow10(precision)) {
		return Num{}, Overflow
	}
	return n, fit
}

// ParseDecimal reads a number such as -1.5 or 15e-1. Its time is linear in the
// text, whatever the exponent.
func ParseDecimal(s string, precision, scale int) (Num, Fit) {
	negative := strings.HasPrefix(s, "-")
	if negative || strings.HasPrefix(s, "+") {
		s = s[1:]
	}
	exponent := 0
	if e := strings.IndexAny(s, "eE"); e >= 0 {
		x, err := strconv.ParseInt(s[e+1:], 10, 32)
		if err != nil {
			return Num{}, Malformed
		}
		s, exponent = s[:e], int(x)
	}
	whole, fraction, _ := strings.Cut(s, ".")
	digits := whole + fraction
	if digits == "" || !AllDigits(digits) {
		return Num{}, Malformed
	}
	if digits = strings.TrimLeft(digits, "0"); digits == "" {
		return Num{}, Exact
	}
	kept := len(digits) - len(fraction) + exponent + scale
	if kept > precision {
		return Num{}, Overflow
	}
	var n Num
	for i := range kept {
		if n = n.Mul(Pow10(1)); i < len(digits) {
			n = n.Add(decimal128.FromU64(uint64(digits[i] - '0')))
		}
	}
	fit := Exact
	if len(strings.TrimRight(digits, "0")) > kept {
		fit = Rounded
		if kept >= 0 && digits[kept] >= '5' {
			n = n.Add(Pow10(0))
		}
	}
	if !n.Less(Pow10(precision)) {
		return Num{}, Overflow
	}
	if negative {
		n = n.Negate()
	}
	return n, fit
}

// AllDigits reports whether s holds nothing but 0 to 9.
func AllDigits(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return true
}

// FloatToDecimal converts the shortest number that reads back as f, so that
// 0.1 is one tenth.
func FloatToDecimal(f float64, precision, scale int) (Num, Fit) {
	return ParseDecimal(strconv.FormatFloat(f, 'e', -1, 64), precision, scale)
}

// DecimalToFloat returns the double nearest to n.
func DecimalToFloat(n Num, scale int) float64 {
	// Both operands are exact here, so the division rounds only once.
	if x, ok := Small(n); ok && -1<<53 <= x && x <= 1<<53 && scale <= 22 {
		return float64(x) / math.Pow10(scale)
	}
	f, _ := strconv.ParseFloat(FormatDecimal(n, scale), 64) // 38 digits are always in range
	return f
}

// FormatDecimal writes n with scale digits after the point.
func FormatDecimal(n Num, scale int) string {
	var digits, sign string
	if x, ok := Small(n); ok {
		digits = strconv.FormatInt(x, 10)
	} else {
		digits = n.BigInt().String()
	}
	if scale == 0 {
		return digits
	}
	if digits[0] == '-' {
		sign, digits = "-", digits[1:]
	}
	digits = strings.Repeat("0", max(scale+1-len(digits), 0)) + digits
	return sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
}
