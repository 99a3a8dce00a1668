package file

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
)

// counter takes any schema, and only counts rows.
type counter struct{ rows int64 }

func (*counter) Propose(_ context.Context, _ sdk.Dataset, s *arrow.Schema) (sdk.Layout, error) {
	return sdk.Layout{Schema: s}, nil
}

func (c *counter) Emit(_ context.Context, b sdk.SourceBatch) error {
	if b.Record != nil {
		c.rows += b.Record.NumRows()
	}
	return nil
}

func BenchmarkReadLocalFile(b *testing.B) {
	const rows = 500_000
	var content bytes.Buffer
	for i := range rows {
		fmt.Fprintf(&content, `{"id":%d,"user_id":%d,"event_type":"purchase","event_time":%d,"amount":%d.%02d,"quantity":%d,`+
			`"country":"NL","page":"/products/%d/details","session":"%016x","mobile":%t}`+"\n",
			i, i*7919%1e6, 1_767_225_600_000+i*7, i%500, i%100, i%20, i*31%1e5, i*2654435761, i%3 == 0)
	}
	path := filepath.Join(b.TempDir(), "events.jsonl")
	if err := os.WriteFile(path, content.Bytes(), 0o600); err != nil {
		b.Fatal(err)
	}
	s, err := build(map[string]any{"path": path}, &sdk.Env{Bounded: true})
	if err != nil {
		b.Fatal(err)
	}
	b.SetBytes(int64(content.Len()))
	for b.Loop() {
		splits, out := make(chan sdk.Split, 1), &counter{}
		splits <- sdk.Split{ID: path, Position: position{Name: []byte(path)}.encode()}
		close(splits)
		if err := s.Read(b.Context(), splits, out); err != nil || out.rows != rows {
			b.Fatalf("%d rows, %v", out.rows, err)
		}
	}
	b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
}
