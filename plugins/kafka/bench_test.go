package kafka

import (
	"context"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

// rowCounter is an output that only counts.
type rowCounter struct{ rows int64 }

func (*rowCounter) Propose(_ context.Context, _ sdk.Dataset, s *arrow.Schema) (sdk.Layout, error) {
	return sdk.Layout{Schema: s}, nil
}

func (c *rowCounter) Emit(_ context.Context, b sdk.SourceBatch) error {
	if b.Record != nil {
		c.rows += b.Record.NumRows()
	}
	return nil
}

// BenchmarkRead reads events of about 200 bytes. The broker runs in the same
// process, so its time and allocations count too.
func BenchmarkRead(b *testing.B) {
	const events, partitions = 500_000, 4
	records := make([]kafkabed.Record, events)
	for i := range records {
		records[i] = kafkabed.Record{Partition: int32(i % partitions), Value: fmt.Appendf(nil,
			`{"id":%d,"user":"user-%06d","kind":"purchase","amount":%d.%02d,"quantity":%d,"paid":true,`+
				`"country":"DE","at":"2024-05-01T12:%02d:%02dZ","page":"/shop/item/%d","session":"%016x"}`,
			i, i*7919%100_000, i%977, i%100, i%9, i/60%60, i%60, i*31%50_000, uint64(i)*0x9e3779b97f4a7c15)}
	}
	for _, c := range []struct {
		name, format string
		codec        kgo.CompressionCodec
	}{
		{"json", formatJSON, kgo.NoCompression()},
		{"json-zstd", formatJSON, kgo.ZstdCompression()},
		{"raw", formatRaw, kgo.NoCompression()},
	} {
		b.Run(c.name, func(b *testing.B) {
			broker := ordersBroker(b, partitions)
			broker.ClientOptions = []kgo.Opt{kgo.ProducerBatchCompression(c.codec)}
			must(b, broker.Produce("orders", records...))
			f := newFlow(b, broker, settings{"format": c.format})
			f.env.Bounded = true
			s, err := sourceFrom(&f.env, f.settings)
			must(b, err)
			defer s.Close()
			found, err := s.Splits(b.Context(), sdk.SplitsRequest{Restored: &sdk.Restored{Initial: true}})
			must(b, err)
			b.ReportAllocs()
			for b.Loop() {
				splits := make(chan sdk.Split, partitions)
				for _, split := range found.Add {
					splits <- split
				}
				close(splits)
				var out rowCounter
				must(b, s.Read(b.Context(), splits, &out))
				equal(b, "rows", out.rows, events)
			}
			b.ReportMetric(float64(b.N)*events/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
