package sql_test

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/core/sql/vector"
)

func field(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

// sample has a column of every kind. Its last row is all nulls, and it is a
// slice, so that offsets are always in play.
func sample(t testing.TB) arrow.RecordBatch {
	t.Helper()
	long, text := arrow.PrimitiveTypes.Int64, arrow.BinaryTypes.String
	schema := arrow.NewSchema([]arrow.Field{
		field("n", long),
		field("tiny", arrow.PrimitiveTypes.Int8),
		field("x", arrow.PrimitiveTypes.Float64),
		field("f", arrow.PrimitiveTypes.Float32),
		field("amount", &arrow.Decimal128Type{Precision: 10, Scale: 2}),
		field("s", text),
		field("raw", arrow.BinaryTypes.Binary),
		field("ok", arrow.FixedWidthTypes.Boolean),
		field("date", arrow.FixedWidthTypes.Date32),
		field("time", arrow.FixedWidthTypes.Time64us),
		field("timestamp", &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}),
		field("user", arrow.StructOf(field("name", text), field("later", arrow.Null),
			field("home", arrow.StructOf(field("zip", long))))),
		field("items", arrow.ListOf(arrow.StructOf(field("qty", long)))),
		field("tags", arrow.ListOf(text)),
		field("empty", arrow.ListOf(arrow.Null)),
		field("attrs", arrow.MapOf(text, long)),
		field("unseen", arrow.Null),
		field("odd `name`", long),
	}, nil)
	rec, _, err := array.RecordFromJSON(memory.NewGoAllocator(), schema, strings.NewReader(`[
		{"n": 99, "s": "cut off", "tags": ["cut"], "user": {"name": "cut"}, "items": [{"qty": 99}]},
		{"n": 7, "tiny": 127, "x": 0.1, "f": 1.5, "amount": "19.99", "s": "Zoë", "raw": "aGk=", "ok": true,
		 "date": "2024-02-29", "time": "10:30:00", "timestamp": "2024-02-29T10:30:00.123456Z",
		 "user": {"name": "ann", "home": {"zip": 12}}, "items": [{"qty": 1}, {"qty": 2}], "tags": ["a", "b"],
		 "empty": [], "attrs": [{"key": "k", "value": 1}], "odd `+"`name`"+`": 1},
		{"n": 0, "tiny": -128, "x": -2.5, "f": 0.1, "amount": "-0.05", "s": "12", "raw": "/w==", "ok": false,
		 "date": "1969-12-31", "time": "00:00:00", "timestamp": "1969-12-31T23:59:59.5Z",
		 "user": {}, "items": [null], "tags": [], "empty": [null], "attrs": []},
		{}]`))
	if err != nil {
		t.Fatal(err)
	}
	return rec.NewSlice(1, 4)
}

func compile(text string, schema *arrow.Schema) (*sql.Program, error) {
	e, err := sql.ParseExpr(text)
	if err != nil {
		return nil, err
	}
	return sql.Compile(e, schema)
}

// run returns each row's value as text, NULL or FAIL, and the failures. It
// holds the program to what it promised about types, nulls and failures.
func run(t interface{ Fatalf(string, ...any) }, p *sql.Program, rec arrow.RecordBatch) ([]string, map[int]error) {
	n, failed := int(rec.NumRows()), map[int]error{}
	b := &sql.Batch{Columns: rec.Columns(), Len: n, Live: vector.AllRows(n), Fail: func(row int, err error) {
		if failed[row] != nil || !p.Fallible() {
			t.Fatalf("row %d failed twice, or though it could not: %v", row, err)
		}
		failed[row] = err
	}}
	out, err := p.Eval(b)
	if err != nil {
		t.Fatalf("%v", err)
	}
	promised := p.Field("")
	if !arrow.TypeEqual(out.DataType(), promised.Type) || out.Len() != n {
		t.Fatalf("got %d rows of %s, want %d of %s", out.Len(), out.DataType(), n, promised.Type)
	}
	values, valid := make([]string, n), vector.Validity(out)
	for i := range values {
		switch {
		case failed[i] != nil:
			values[i] = "FAIL"
		case valid.Has(i):
			values[i] = show(out, i)
		case promised.Nullable:
			values[i] = "NULL"
		default:
			t.Fatalf("row %d is null, but the field is not nullable", i)
		}
	}
	return values, failed
}

func show(a arrow.Array, i int) string {
	if d, ok := a.(*array.Decimal128); ok {
		_, scale := vector.Digits(a.DataType())
		return vector.FormatDecimal(d.Value(i), scale)
	}
	return a.ValueStr(i)
}
