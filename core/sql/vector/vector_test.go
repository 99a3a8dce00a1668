package vector_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/core/sql/vector"
)

func TestTakeMovesEveryLayout(t *testing.T) {
	long, text := arrow.PrimitiveTypes.Int64, arrow.BinaryTypes.String
	id := `"6ba7b810-9dad-11d1-80b4-00c04fd430c`
	for _, c := range []struct {
		t    arrow.DataType
		a, b string
	}{
		{arrow.Null, `null`, `null`},
		{arrow.FixedWidthTypes.Boolean, `true`, `false`},
		{arrow.PrimitiveTypes.Uint8, `1`, `2`},
		{arrow.PrimitiveTypes.Float32, `1`, `2`},
		{long, `1`, `2`},
		{&arrow.Decimal128Type{Precision: 5, Scale: 1}, `"1.5"`, `"-2"`},
		{&arrow.FixedSizeBinaryType{ByteWidth: 2}, `"aGk="`, `"aG8="`},
		{text, `"one"`, `""`},
		{arrow.BinaryTypes.LargeString, `"one"`, `"three"`},
		{arrow.BinaryTypes.StringView, `"one"`, `"too long to be held inline"`},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int16, ValueType: text}, `"a"`, `"b"`},
		{extensions.NewUUIDType(), id + `8"`, id + `9"`},
		{arrow.ListOf(arrow.ListOf(text)), `[["a", null], null]`, `[[], ["b"]]`},
		{arrow.LargeListOf(long), `[1, 2]`, `[]`},
		{arrow.FixedSizeListOf(2, long), `[1, 2]`, `[3, null]`},
		{arrow.MapOf(text, long), `[{"key": "k", "value": 1}]`, `[{"key": "l", "value": null}]`},
		{arrow.StructOf(arrow.Field{Name: "a", Type: text, Nullable: true}), `{"a": "x"}`, `{"a": null}`},
	} {
		parse := func(values ...string) arrow.Array {
			a, _, err := array.FromJSON(memory.NewGoAllocator(), c.t, strings.NewReader("["+strings.Join(values, ",")+"]"))
			if err != nil {
				t.Fatal(err)
			}
			return a
		}
		source := array.NewSlice(parse(c.b, c.a, "null", c.a, c.b), 1, 5)
		got := vector.Take(source, []int32{3, -1, 1, 0})
		if want := parse(c.b, "null", "null", c.a); !array.Equal(got, want) || !vector.Movable(c.t) {
			t.Errorf("%s: got %s, want %s", c.t, got, want)
		}
		if none := vector.Take(parse(), nil); none.Len() != 0 {
			t.Errorf("%s: took %s from nothing", c.t, none)
		}
	}
}

// The oracle is big.Rat, which also rounds half away from zero.
func TestDecimalsAgreeWithRationals(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		digits := []byte{"+-"[r.IntN(2)]}
		for range 1 + r.IntN(38) {
			digits = append(digits, "00459"[r.IntN(5)])
		}
		from, precision := r.IntN(len(digits)), 1+r.IntN(38)
		scale := r.IntN(precision + 1)
		text := fmt.Sprintf("%se-%d", digits, from)
		unscaled, _ := new(big.Int).SetString(string(digits), 10)
		exact, _ := new(big.Rat).SetString(text)

		rounded, _ := new(big.Rat).SetString(exact.FloatString(scale))
		want, wantFit := rounded.FloatString(scale), vector.Exact
		if len(strings.TrimLeft(strings.Replace(want, ".", "", 1), "-0")) > precision {
			wantFit = vector.Overflow
		} else if rounded.Cmp(exact) != 0 {
			wantFit = vector.Rounded
		}
		check := func(n vector.Num, fit vector.Fit) {
			t.Helper()
			if got := vector.FormatDecimal(n, scale); fit != wantFit || fit != vector.Overflow && got != want {
				t.Fatalf("%s as (%d, %d): got %s, fit %d; want %s, fit %d", text, precision, scale, got, fit, want, wantFit)
			}
		}
		n := decimal128.FromBigInt(unscaled)
		check(vector.ParseDecimal(text, precision, scale))
		check(vector.Rescale(n, from, precision, scale))
		if nearest, _ := exact.Float64(); vector.DecimalToFloat(n, from) != nearest {
			t.Fatalf("%s: got %v, want %v", text, vector.DecimalToFloat(n, from), nearest)
		}
	}
}

func TestParseTimestamp(t *testing.T) {
	for text, want := range map[string]string{
		"2024-02-29":                     "2024-02-29T00:00:00Z",
		"2024-2-9 1:2:3.5":               "2024-02-09T01:02:03.5Z",
		"2024-02-29T10:30Z":              "2024-02-29T10:30:00Z",
		"2024-01-01T00:00:00+05:30":      "2023-12-31T18:30:00Z",
		"2024-01-01T00:00:00-0800":       "2024-01-01T08:00:00Z",
		"0001-01-01 00:00:00.000001000":  "0001-01-01T00:00:00.000001Z",
		"2024-01-01T00:00:00.123456789Z": "2024-01-01T00:00:00.123456Z, cut",
	} {
		micros, fit := vector.ParseTimestamp(text)
		got := time.UnixMicro(micros).UTC().Format(time.RFC3339Nano)
		if fit == vector.Rounded {
			got += ", cut"
		}
		if got != want || fit == vector.Malformed {
			t.Errorf("%s: got %s, fit %d; want %s", text, got, fit, want)
		}
	}
	for _, text := range []string{
		"", "2024", "2023-02-29", "2024-00-10", "2024-01-00", "24-01-01", "2024-01-01T", "2024-01-01 24:00:00",
		"2024-01-01 00:00:00.", "2024-01-01 00:00:00+5", "2024-01-01 00:00:00+05:", "2024-01-01x",
	} {
		if _, fit := vector.ParseTimestamp(text); fit != vector.Malformed {
			t.Errorf("%q was read", text)
		}
	}
}
