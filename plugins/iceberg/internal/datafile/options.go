package datafile

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

const (
	// fastZstd compresses twice as fast as zstd's default, to nearly the same size.
	fastZstd        = 1
	defaultPageSize = 256 << 10
	defaultTruncate = 16
	metricsPrefix   = table.MetricsModeColumnConfPrefix + "."
)

var codecs = map[string]compress.Compression{
	"zstd":         compress.Codecs.Zstd,
	"snappy":       compress.Codecs.Snappy,
	"gzip":         compress.Codecs.Gzip,
	"brotli":       compress.Codecs.Brotli,
	"lz4":          compress.Codecs.Lz4Raw,
	"lz4_raw":      compress.Codecs.Lz4Raw,
	"uncompressed": compress.Codecs.Uncompressed,
	"none":         compress.Codecs.Uncompressed,
}

// Options are the table properties that shape its files.
type Options struct {
	codec                                    compress.Compression
	level                                    int64
	fileSize, groupSize, groupRows, pageSize int64
	defaultMetrics                           metrics
	columnMetrics                            map[string]metrics
}

// metrics says what a manifest records of a column.
type metrics struct {
	counts bool
	// boundLength is in characters or bytes. Zero means no bounds.
	boundLength int
}

// ReadOptions names any property that it cannot follow.
func ReadOptions(props iceberg.Properties) (Options, error) {
	o := Options{
		level:          compress.DefaultCompressionLevel,
		fileSize:       table.WriteTargetFileSizeBytesDefault,
		groupSize:      table.ParquetRowGroupSizeBytesDefault,
		groupRows:      table.ParquetRowGroupLimitDefault,
		pageSize:       defaultPageSize,
		defaultMetrics: metrics{true, defaultTruncate},
		columnMetrics:  map[string]metrics{},
	}
	name := strings.ToLower(cmp.Or(props[table.ParquetCompressionKey], "zstd"))
	var ok bool
	if o.codec, ok = codecs[name]; !ok {
		return o, fmt.Errorf("%s is %q: use zstd, snappy, gzip, brotli, lz4 or uncompressed", table.ParquetCompressionKey, name)
	}
	if name == "zstd" {
		o.level = fastZstd
	}
	numbers := map[string]*int64{
		table.ParquetCompressionLevelKey:  &o.level,
		table.WriteTargetFileSizeBytesKey: &o.fileSize,
		table.ParquetRowGroupSizeBytesKey: &o.groupSize,
		table.ParquetRowGroupLimitKey:     &o.groupRows,
		table.ParquetPageSizeBytesKey:     &o.pageSize,
	}
	for key, text := range props {
		var err error
		if number := numbers[key]; number != nil {
			if *number, err = strconv.ParseInt(text, 10, 64); err != nil || *number < 1 && number != &o.level {
				return o, fmt.Errorf("%s is %q: use a whole number above 0", key, text)
			}
		} else if key == table.DefaultWriteMetricsModeKey {
			o.defaultMetrics, err = parseMetrics(text)
		} else if column, ok := strings.CutPrefix(key, metricsPrefix); ok {
			o.columnMetrics[column], err = parseMetrics(text)
		}
		if err != nil {
			return o, fmt.Errorf("%s %w", key, err)
		}
	}
	if name == "gzip" {
		o.level = min(max(o.level, compress.DefaultCompressionLevel), 9)
	}
	return o, nil
}

func parseMetrics(text string) (metrics, error) {
	mode := strings.ToLower(strings.TrimSpace(text))
	switch mode {
	case "none":
		return metrics{}, nil
	case "counts":
		return metrics{counts: true}, nil
	case "full":
		return metrics{true, math.MaxInt}, nil
	}
	var length int
	if _, err := fmt.Sscanf(mode, "truncate(%d)", &length); err != nil || length < 1 {
		return metrics{}, fmt.Errorf("is %q: use none, counts, truncate(N) or full", text)
	}
	return metrics{true, length}, nil
}

func (o Options) metricsFor(column string) metrics {
	if m, ok := o.columnMetrics[column]; ok {
		return m
	}
	return o.defaultMetrics
}
