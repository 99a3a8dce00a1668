package operator_test

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/runnelhq/runnel/core/operator"
)

func into(t testing.TB, c *operator.Chain, target ...arrow.Field) *operator.Chain {
	t.Helper()
	fitted, err := c.Into(schemaOf(target...))
	if err != nil {
		t.Fatal(err)
	}
	return fitted
}

func column(t *testing.T, typ arrow.DataType, values string) arrow.RecordBatch {
	t.Helper()
	rows := `{"v":` + strings.Join(strings.Fields(values), `},{"v":`) + `}`
	return record(t, schemaOf(optional("v", typ)), rows)
}

func TestOnlyExactValuesConvert(t *testing.T) {
	integer, float := arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Float32
	money, wide := &arrow.Decimal128Type{Precision: 5, Scale: 2}, &arrow.Decimal128Type{Precision: 38, Scale: 2}
	date, instant := arrow.FixedWidthTypes.Date32, arrow.FixedWidthTypes.Timestamp_us
	const id = `"6ba7b810-9dad-11d1-80b4-00c04fd430c8"`
	for _, c := range []struct {
		from, to        arrow.DataType
		good, want, bad string
	}{
		{long, integer, `-2147483648 null`, `-2147483648 null`, `2147483648`},
		{integer, long, `7`, `7`, ``},
		{long, double, `9007199254740992 -9223372036854775808`, `9007199254740992 -9223372036854775808`, `9007199254740993 9223372036854775807`},
		{double, long, `3.0 -1e18`, `3 -1000000000000000000`, `3.5 9223372036854775808 "NaN"`},
		{double, float, `0.5`, `0.5`, `0.1 1e300`},
		{long, money, `999`, `"999"`, `1000`},
		{double, money, `19.99 0.1`, `"19.99" "0.1"`, `0.125 1000 "NaN" "+Inf"`},
		{double, wide, `9223372036854775808`, `"9223372036854775808"`, `1e37`},
		{wide, money, `"-999.99"`, `"-999.99"`, `"1000"`},
		{money, long, `"-2.00"`, `-2`, `"2.01"`},
		{wide, double, `"0.10" "0"`, `0.1 0`, `"9007199254740993"`},
		{text, long, `"12" "-1.0"`, `12 -1`, `"007" "1.5" "" "x" "9223372036854775808"`},
		{text, double, `"0.1" "1e3"`, `0.1 1000`, `"1e-999" "1e999" "inf" "0x10" "1_0" "0.10000000000000000001"`},
		{text, arrow.FixedWidthTypes.Boolean, `"true"`, `true`, `"yes"`},
		{text, date, `"2024-02-29"`, `"2024-02-29"`, `"2023-02-29" "2024-02-29T10:00:00"`},
		{text, instant, `"2024-02-29T10:00:00.5+01:00"`, `"2024-02-29T09:00:00.5Z"`, `"2024-02-29T10:00:00.0000001Z" "now"`},
		{text, arrow.FixedWidthTypes.Time64us, `"10:30:00"`, `"10:30:00"`, `"25:00:00"`},
		{text, extensions.NewUUIDType(), id + ` null`, id + ` null`, `"6ba7b810"`},
		{text, arrow.BinaryTypes.LargeString, `"a" null`, `"a" null`, ``},
		{instant, date, `"1969-12-31T00:00:00Z"`, `"1969-12-31"`, `"1969-12-31T00:00:01Z"`},
		{instant, text, `"2024-02-29T10:00:00.5Z"`, `"2024-02-29T10:00:00.5Z"`, ``},
		{double, text, `1234567.5 2 1e21`, `"1234567.5" "2" "1e+21"`, ``},
		{money, text, `"1.5"`, `"1.50"`, ``},
		{arrow.BinaryTypes.Binary, text, `"aGk="`, `"hi"`, `"/w=="`},
		{arrow.ListOf(long), arrow.ListOf(integer), `[] [1,null] null`, `[] [1,null] null`, `[4294967296,1,4294967296]`},
		{arrow.ListOf(arrow.Null), arrow.ListOf(text), `[] [null]`, `[] [null]`, ``},
		{arrow.MapOf(text, long), arrow.MapOf(text, integer), `[{"key":"a","value":1}]`, `[{"key":"a","value":1}]`, `[{"key":"a","value":4294967296}]`},
	} {
		rec, bad := column(t, c.from, c.bad+" "+c.good), len(strings.Fields(c.bad))
		chain := into(t, compile(t, rec.Schema()), optional("v", c.to))
		result, err := chain.Apply(rec)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := result.Record.Column(0), column(t, c.to, c.want).Column(0); !array.Equal(got, want) {
			t.Errorf("%s to %s: got %v, want %v", c.from, c.to, got, want)
		}
		if len(result.Failed) != bad || chain.Fallible() != (bad > 0) {
			t.Errorf("%s to %s: failed %v, fallible %v; want %d failures", c.from, c.to, result.Failed, chain.Fallible(), bad)
		}
		for i, f := range result.Failed {
			if f.Row != i || f.Reason != operator.ReasonSchemaMismatch {
				t.Errorf("%s to %s: failure %d is %v", c.from, c.to, i, f)
			}
		}
	}
}

func TestFitsAtAnyDepth(t *testing.T) {
	line := arrow.StructOf(optional("qty", double), optional("note", text), optional("later", arrow.Null))
	rec := record(t, schemaOf(optional("extra", text), optional("unseen", arrow.Null), optional("id", long),
		optional("order", arrow.StructOf(optional("lines", arrow.ListOf(line))))), `
		{"id": 1, "order": {"lines": [{"qty": 1, "note": "n"}, null]}},
		{"id": 2, "order": {"lines": []}},
		{"id": 3, "order": {"lines": [{"qty": 1}, {"qty": 1.5}]}},
		{"id": 4, "order": {"lines": [{}]}},
		{"id": 5},
		{"id": 6, "order": {"lines": [{"qty": 0.5}]}},
		{"order": {}}`)
	wanted := arrow.StructOf(required("qty", long), optional("later", text), optional("sku", text))
	c := into(t, compile(t, rec.Schema(), "FILTER id IS DISTINCT FROM 6"),
		optional("order", arrow.StructOf(optional("lines", arrow.ListOf(wanted)))),
		required("id", long), optional("unseen", text), optional("absent", text))
	wantLines(t, apply(t, c, rec),
		`{"id":1,"order":{"lines":[{"qty":1},null]}}`,
		`{"id":2,"order":{"lines":[]}}`,
		`{"id":5,"order":null}`,
		"rows [0 1 4]",
		`2 schema_mismatch: column "order.lines[].qty": the DOUBLE "1.5" does not fit BIGINT exactly: widen the target's column, or select it under another name`,
		`3 schema_mismatch: column "order.lines[].qty" has no value, but the target requires one`,
		`6 schema_mismatch: column "id" has no value, but the target requires one`)
}

func TestRequiredFieldThatTheOutputLacks(t *testing.T) {
	rec := record(t, schemaOf(optional("s", arrow.StructOf(optional("a", long))), optional("id", arrow.Null)), `{"s": {}}, {}`)
	c := compile(t, rec.Schema())
	wantLines(t, apply(t, into(t, c, required("id", long)), rec), "rows []",
		`0 schema_mismatch: column "id" has no value, but the target requires one`,
		`1 schema_mismatch: column "id" has no value, but the target requires one`)
	wantLines(t, apply(t, into(t, c, optional("s", arrow.StructOf(required("b", long)))), rec), `{"s":null}`, "rows [1]",
		`0 schema_mismatch: column "s.b" has no value, but the target requires one`)
	if !c.Identity() {
		t.Error("Into changed the chain it was called on")
	}
}

func TestTypesThatNeverConvert(t *testing.T) {
	c := compile(t, orders(t).Schema())
	for want, target := range map[string]arrow.Field{
		`column "id" is BIGINT, but the target's is DATE`:                 optional("id", arrow.FixedWidthTypes.Date32),
		`column "buyer" is ROW<name STRING, age BIGINT>, but the target`:  optional("buyer", text),
		`column "buyer.age" is BIGINT, but the target's is ARRAY<BIGINT>`: optional("buyer", arrow.StructOf(optional("age", arrow.ListOf(long)))),
	} {
		if _, err := c.Into(schemaOf(target)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestIdentity(t *testing.T) {
	id, tags := required("id", long), optional("tags", arrow.ListOf(text))
	element := optional("element", text)
	element.Metadata = arrow.NewMetadata([]string{"field_id"}, []string{"3"})
	for _, c := range []struct {
		name   string
		steps  []string
		target []arrow.Field
		want   bool
	}{
		{"same", nil, []arrow.Field{id, tags}, true},
		{"select all", []string{"SELECT *"}, []arrow.Field{id, tags}, true},
		{"reordered, wider and looser", nil, []arrow.Field{tags, optional("more", text), optional("id", long)}, true},
		{"element name and metadata", nil, []arrow.Field{id, optional("tags", arrow.ListOfField(element))}, true},
		{"filter", []string{"FILTER id > 0"}, []arrow.Field{id, tags}, false},
		{"select swaps", []string{"SELECT tags, id"}, []arrow.Field{id, tags}, false},
		{"dropped", nil, []arrow.Field{id}, false},
		{"converted", nil, []arrow.Field{required("id", text), tags}, false},
		{"required element", nil, []arrow.Field{id, optional("tags", arrow.ListOfNonNullable(text))}, false},
		{"required and absent", nil, []arrow.Field{id, tags, required("more", text)}, false},
	} {
		if got := into(t, compile(t, schemaOf(id, tags), c.steps...), c.target...).Identity(); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
