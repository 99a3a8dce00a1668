package operator_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

// events is a batch of rows that are about 200 bytes each as JSON.
func events(b *testing.B) arrow.RecordBatch {
	schema := schemaOf(optional("id", long), optional("amount", double), optional("country", text),
		optional("price", &arrow.Decimal128Type{Precision: 10, Scale: 2}), optional("url", text),
		optional("user", arrow.StructOf(optional("id", long), optional("name", text))), optional("tags", arrow.ListOf(text)))
	r := rand.New(rand.NewPCG(1, 2))
	rows := make([]string, 8192)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"id": %d, "amount": %.2f, "country": %q, "price": "%.2f",
			"url": "https://shop.example/catalog/item/%d", "user": {"id": %d, "name": "user-%[6]d"}, "tags": ["new", "sale"]}`,
			i, r.Float64()*100, []string{"de", "fr", "kr", "us"}[r.IntN(4)], r.Float64()*100, r.Int(), r.IntN(1e6))
	}
	return record(b, schema, strings.Join(rows, ","))
}

func benchmark(b *testing.B, cases [][2]string) {
	rec := events(b)
	for _, c := range cases {
		b.Run(c[0], func(b *testing.B) {
			chain := compile(b, rec.Schema(), strings.Split(c[1], "; ")...)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := chain.Apply(rec); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(rec.NumRows()), "ns/row")
		})
	}
}

func BenchmarkFilter(b *testing.B) {
	benchmark(b, [][2]string{
		{"keeps_all", "FILTER amount >= 0"},
		{"keeps_half", "FILTER amount > 50"},
		{"then_select", "FILTER amount > 50; SELECT id, user.id AS user_id, amount"},
		{"text", "FILTER country = 'kr' AND url LIKE '%7'; SELECT id"},
	})
}

func BenchmarkSelect(b *testing.B) {
	benchmark(b, [][2]string{
		{"copies", "SELECT id, user.name, amount"},
		{"arithmetic", "SELECT id + 1 AS next, amount * 1.19 AS gross"},
		{"decimal", "SELECT price * 1.19 AS gross"},
		{"case", "SELECT CASE WHEN amount > 50 THEN 'high' ELSE 'low' END AS band"},
		{"text", "SELECT UPPER(country) || '/' || user.name AS label"},
	})
}
