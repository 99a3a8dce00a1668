package iceberg

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// clicks returns a batch of a web shop's events, whose columns range from a few values to all different.
func clicks(random *rand.Rand, first, n int) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, schemaOf(
		field("id", long), field("at", arrow.FixedWidthTypes.Timestamp_us), field("user", long), field("session", text),
		field("action", text), field("page", text), field("country", text), field("device", text),
		field("amount", arrow.PrimitiveTypes.Float64), field("signed_in", arrow.FixedWidthTypes.Boolean),
	))
	for id := int64(first); id < int64(first+n); id++ {
		b.Field(0).(*array.Int64Builder).Append(id)
		b.Field(1).(*array.TimestampBuilder).Append(arrow.Timestamp(1_767_225_600_000_000 + 1000*(10*id+random.Int64N(10))))
		b.Field(2).(*array.Int64Builder).Append(random.Int64N(500_000))
		for i, value := range []string{
			fmt.Sprintf("%016x", random.Uint64()), fmt.Sprint("action", random.IntN(5)), fmt.Sprint("/products/garden/", random.IntN(40_000)),
			fmt.Sprint(10 + random.IntN(12)), fmt.Sprint("device", random.IntN(4)),
		} {
			b.Field(3 + i).(*array.StringBuilder).Append(value)
		}
		b.Field(8).(*array.Float64Builder).Append(float64(random.IntN(50_000)) / 100)
		b.Field(9).(*array.BooleanBuilder).Append(random.IntN(3) > 0)
	}
	return b.NewRecordBatch()
}

func BenchmarkAppend(b *testing.B) {
	const batches, batchRows = 40, 25_000
	random := rand.New(rand.NewPCG(1, 0))
	var records []arrow.RecordBatch
	for i := range batches {
		records = append(records, clicks(random, i*batchRows, batchRows))
	}
	for name, partitionBy := range map[string][]string{"plain": nil, "hourly": {"hour(at)"}, "buckets2000": {"bucket(2000, user)"}} {
		b.Run(name, func(b *testing.B) {
			l := newLake(b)
			a := l.start(object{"partitionBy": partitionBy})
			target := a.evolve(events, records[0].Schema())
			b.ReportAllocs()
			var n uint64
			for b.Loop() {
				n++
				for _, record := range records {
					a.writeRecord(events, n, target, record)
				}
				a.commit(n)
			}
			var size int64
			for _, path := range l.files(".parquet") {
				info, err := os.Stat(path)
				must(b, err)
				size += info.Size()
			}
			rows := float64(n * batches * batchRows)
			b.ReportMetric(rows/b.Elapsed().Seconds(), "rows/s")
			b.ReportMetric(float64(size)/rows, "bytes/row")
		})
	}
}

func BenchmarkCreateAndCommit(b *testing.B) {
	record := numbered(0, 1)
	for b.Loop() {
		a := newLake(b).start(nil)
		a.writeRecord(events, 1, a.evolve(events, record.Schema()), record)
		a.commit(1)
	}
}
