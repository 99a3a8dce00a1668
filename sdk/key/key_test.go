package key_test

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/sdk/key"
)

func column(t *testing.T, typ arrow.DataType, values string) arrow.Array {
	t.Helper()
	a, _, err := array.FromJSON(memory.DefaultAllocator, typ, strings.NewReader(values))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func keys(t *testing.T, columns ...arrow.Array) (all [][]byte) {
	t.Helper()
	e, err := key.Of(columns...)
	if err != nil {
		t.Fatal(err)
	}
	for row := range columns[0].Len() {
		all = append(all, e.Append(nil, row))
	}
	return all
}

func TestKeysSortAsTheirValues(t *testing.T) {
	text := arrow.BinaryTypes.String
	for name, columns := range map[string][]arrow.Array{
		"long":    {column(t, arrow.PrimitiveTypes.Int64, `[-9223372036854775808, -1, 0, 1, 9223372036854775807]`)},
		"double":  {column(t, arrow.PrimitiveTypes.Float64, `["-Inf", -1.5, 0, 1e-300, 2, "Inf", "NaN"]`)},
		"decimal": {column(t, &arrow.Decimal128Type{Precision: 30, Scale: 1}, `["-100000000000000000000000", "-0.1", "0", "100000000000000000000000"]`)},
		"texts":   {column(t, text, `["", "", "a", "a", "a\u0000", "ab"]`), column(t, text, `["", "a", "\u0000b", "b", "b", ""]`)},
	} {
		all := keys(t, columns...)
		for i := 1; i < len(all); i++ {
			if bytes.Compare(all[i-1], all[i]) >= 0 {
				t.Errorf("%s: key %d = %x is not below the next, %x", name, i-1, all[i-1], all[i])
			}
		}
	}
}

func TestWideningMovesNoKey(t *testing.T) {
	types := arrow.PrimitiveTypes
	for _, c := range []struct {
		narrow, wide arrow.DataType
		values, want string
	}{
		{types.Int16, types.Int64, `[-2]`, "7ffffffffffffffe"},
		{types.Float32, types.Float64, `[1.5]`, "bff8000000000000"},
		{types.Float32, types.Float64, `[-0.0]`, "8000000000000000"},
		{types.Uint64, &arrow.Decimal128Type{Precision: 20}, `[7]`, "80000000000000000000000000000007"},
	} {
		for _, typ := range []arrow.DataType{c.narrow, c.wide} {
			if got := hex.EncodeToString(keys(t, column(t, typ, c.values))[0]); got != c.want {
				t.Errorf("%s %s = %s, want %s", typ, c.values, got, c.want)
			}
		}
	}
}

func TestNestedTypesMakeNoKey(t *testing.T) {
	if key.Allows(arrow.ListOf(arrow.BinaryTypes.String)) || key.Allows(arrow.Null) || !key.Allows(arrow.FixedWidthTypes.Date32) {
		t.Error("want dates allowed, and lists and nulls refused")
	}
}
