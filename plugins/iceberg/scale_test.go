package iceberg

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed"
)

// These benchmarks report the process's peak memory, so run one at a time.

// sinkBudget is the sink's half of the default memoryMb.
const sinkBudget = 256 << 20

// asThePlugin collects garbage as the plugin's binary does.
func asThePlugin(b *testing.B) {
	before := debug.SetGCPercent(35)
	b.Cleanup(func() { debug.SetGCPercent(before) })
}

func reportPeak(b *testing.B) {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	b.ReportMetric(float64(usage.Maxrss)/1024, "peak-MB")
}

func timed(b *testing.B, unit string, work func()) {
	start := time.Now()
	work()
	b.ReportMetric(time.Since(start).Seconds(), unit)
}

// sendKeys sends rows whose text has width random bytes.
func (f *feed) sendKeys(rows, width int, key func(row int64) int64) {
	value, random := make([]byte, width), rand.NewChaCha8([32]byte{})
	for first, n := 0, min(rows, 2<<20/(width+64)); first < rows; first += n {
		b := array.NewRecordBuilder(memory.DefaultAllocator, f.schema)
		b.Field(1).(*array.BinaryBuilder).ReserveData(n * width)
		for row := first; row < min(first+n, rows); row++ {
			_, _ = random.Read(value)
			b.Field(0).(*array.Int64Builder).Append(key(int64(row)))
			b.Field(1).(*array.BinaryBuilder).Append(value)
		}
		f.pass(sdk.Batch{Dataset: f.dataset, Record: b.NewRecordBatch()})
	}
}

var blobs = schemaOf(field("id", long), field("v", arrow.BinaryTypes.Binary))

func BenchmarkTwentyMillionKeys(b *testing.B) {
	const keys = 20_000_000
	asThePlugin(b)
	anyKey := func(int64) int64 { return rand.Int64N(keys) }
	for b.Loop() {
		l := newLake(b)
		f := l.start(cdc(nil), budget(sinkBudget)).feed(events, 1, blobs, "id")
		timed(b, "s/load", func() { f.sendKeys(keys, 8, newKey); f.apply() })
		timed(b, "s/1M-updates", func() { f.sendKeys(1_000_000, 8, anyKey); f.apply() })
		must(b, f.Close())
		f = l.start(cdc(nil), budget(sinkBudget), epoch(2)).feed(events, f.n, blobs, "id")
		timed(b, "s/rebuild", func() { f.sendKeys(1, 8, anyKey); f.apply() })
		_, count := f.scan(sdk.ScanRequest{Dataset: events, Columns: []string{"id"}, Limit: 1})
		wantEqual(b, "scanned", count, 1)
		_, count = f.scan(sdk.ScanRequest{Dataset: events})
		wantEqual(b, "rows", count, keys)
	}
	reportPeak(b)
}

func BenchmarkTwoGigabyteCheckpoint(b *testing.B) {
	const rows = 2 << 20
	asThePlugin(b)
	for b.Loop() {
		f := newLake(b).start(cdc(nil), budget(sinkBudget)).feed(events, 1, blobs, "id")
		f.sendKeys(rows, 1024, func(row int64) int64 { return row % (rows * 3 / 4) })
		f.apply()
	}
	reportPeak(b)
}

// BenchmarkFortyTables has them on MinIO, behind a catalog that takes 100 ms a call.
func BenchmarkFortyTables(b *testing.B) {
	const tables, keys = 40, 100_000
	asThePlugin(b)
	store := testbed.MinIO(b)
	for b.Loop() {
		m := mockRESTOver(b, lakeOf(b, testbed.SQLCatalog("ice", "sqlite:///"+b.TempDir()+"/catalog.db", "s3://"+store.Bucket+"/lake").WithS3(store)), 100*time.Millisecond)
		a := m.front.with(testbed.Catalog{Config: object{}, PyIceberg: map[string]string{}}.WithS3(store).Config).start(cdc(nil), budget(sinkBudget))
		var feeds []*feed
		timed(b, "s/start", func() {
			for i := range tables {
				d := sdk.Dataset{Name: fmt.Sprint("t", i)}
				_, err := a.Target(b.Context(), d)
				must(b, err)
				feeds = append(feeds, a.feed(d, 1, blobs, "id"))
			}
		})
		var took []float64
		for n := range uint64(12) {
			for _, f := range feeds {
				if f.n = n + 1; n == 0 {
					f.sendKeys(keys, 64, newKey)
				} else {
					f.sendKeys(100, 64, func(int64) int64 { return rand.Int64N(keys) })
				}
			}
			start := time.Now()
			a.commit(n + 1)
			took = append(took, time.Since(start).Seconds())
		}
		b.ReportMetric(slices.Sorted(slices.Values(took))[len(took)/2], "s/checkpoint")
	}
	reportPeak(b)
}
