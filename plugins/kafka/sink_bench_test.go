package kafka

import (
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/twmb/franz-go/pkg/kfake"
)

// BenchmarkWrite writes events of about 200 bytes as JSON, to a broker in the same process that drops them.
func BenchmarkWrite(b *testing.B) {
	long, text := arrow.PrimitiveTypes.Int64, arrow.BinaryTypes.String
	rows := make([]string, 20_000)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"event_id":%d,"ts":%d,"user_id":%d,"session":"%016x","action":"view","page":"/products/garden/%d",`+
			`"country":"US","device":"android","amount":%d.%02d,"signed_in":true}`, i, 1767225600000+i, 7*i, 977*i*i*i, i%5000, i%500, i%97)
	}
	batch := batchOf(b, []arrow.Field{
		optional("event_id", long), optional("ts", long), optional("user_id", long), optional("session", text), optional("action", text),
		optional("page", text), optional("country", text), optional("device", text),
		optional("amount", arrow.PrimitiveTypes.Float64), optional("signed_in", arrow.FixedWidthTypes.Boolean),
	}, rows...)
	w := newWriter(b, ordersBroker(b, 4, kfake.BlackholeProduce()))
	for b.Loop() {
		must(b, w.Write(b.Context(), batch))
	}
	must(b, w.Flush(b.Context()))
	b.ReportMetric(float64(b.N*len(rows))/b.Elapsed().Seconds(), "rows/s")
}
