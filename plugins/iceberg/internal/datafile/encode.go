package datafile

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
)

// chunkRows keeps a chunk's levels and values in the processor's cache.
const chunkRows = 2048

// encoder holds the buffers for writing one column at a time.
type encoder struct {
	shredder
	dictionary textDictionary

	int32s   []int32
	int64s   []int64
	float32s []float32
	float64s []float64
	bools    []bool
	texts    []parquet.ByteArray
	fixed    []parquet.FixedLenByteArray
	nans     int64
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// release drops the pointers that would keep a batch alive.
func (e *encoder) release() {
	clear(e.texts[:cap(e.texts)])
	clear(e.fixed[:cap(e.fixed)])
	e.values, e.live, e.nans = nil, nil, 0
	encoders.Put(e)
}

// writeColumn returns how many of the values are NaN, which Parquet does not count.
func writeColumn(w file.ColumnChunkWriter, column *leaf, group []Rows) (nans int64, err error) {
	e := encoders.Get().(*encoder)
	defer e.release()
	if texts, ok := w.(*file.ByteArrayColumnChunkWriter); ok && !column.repeated {
		if to, ok := w.CurrentEncoder().(dictionaryEncoder); ok {
			if built, err := e.dictionary.build(&e.shredder, column, group); err != nil {
				return 0, err
			} else if built {
				return 0, e.dictionary.write(texts, to)
			}
			w.FallbackToPlain()
		}
	}
	for _, rows := range group {
		for chunk := range slices.Chunk(rows.Index, chunkRows) {
			if err := e.shred(column, Rows{rows.Batch, chunk}); err != nil {
				return 0, err
			}
			if err := e.write(w); err != nil {
				return 0, fmt.Errorf("write column %q: %w", column.name, err)
			}
		}
	}
	return e.nans, nil
}

func (e *encoder) write(w file.ColumnChunkWriter) (err error) {
	def, rep := e.def, e.rep
	if len(rep) == 0 {
		rep = nil
	}
	switch w := w.(type) {
	case *file.Int32ColumnChunkWriter:
		e.int32s = numbers(e.int32s, e.values, e.live)
		_, err = w.WriteBatch(e.int32s, def, rep)
	case *file.Int64ColumnChunkWriter:
		e.int64s = numbers(e.int64s, e.values, e.live)
		_, err = w.WriteBatch(e.int64s, def, rep)
	case *file.Float32ColumnChunkWriter:
		e.float32s = numbers(e.float32s, e.values, e.live)
		e.nans += countNaNs(e.float32s)
		_, err = w.WriteBatch(e.float32s, def, rep)
	case *file.Float64ColumnChunkWriter:
		e.float64s = numbers(e.float64s, e.values, e.live)
		e.nans += countNaNs(e.float64s)
		_, err = w.WriteBatch(e.float64s, def, rep)
	case *file.BooleanColumnChunkWriter:
		e.bools = sized(e.bools, len(e.live))
		for i, at := range e.live {
			e.bools[i] = e.values.(*array.Boolean).Value(int(at))
		}
		_, err = w.WriteBatch(e.bools, def, rep)
	case *file.ByteArrayColumnChunkWriter:
		_, err = w.WriteBatch(e.gatherTexts(), def, rep)
	case *file.FixedLenByteArrayColumnChunkWriter:
		_, err = w.WriteBatch(e.gatherFixed(w.Descr().TypeLength()), def, rep)
	}
	return err
}

func sized[T any](buffer []T, n int) []T { return slices.Grow(buffer[:0], max(n, 1))[:n] }

type number interface {
	int32 | int64 | float32 | float64
}

// numbers also widens the values of batches from before a column was promoted.
func numbers[T number](out []T, a arrow.Array, live []int32) []T {
	out = sized(out, len(live))
	if len(live) == 0 {
		return out
	}
	switch a.DataType().ID() {
	case arrow.INT32, arrow.DATE32:
		gather(out, arrow.GetValues[int32](a.Data(), 1), live)
	case arrow.FLOAT32:
		gather(out, arrow.GetValues[float32](a.Data(), 1), live)
	case arrow.FLOAT64:
		gather(out, arrow.GetValues[float64](a.Data(), 1), live)
	case arrow.DECIMAL128:
		values := a.(*array.Decimal128).Values()
		for i, at := range live {
			out[i] = T(int64(values[at].LowBits()))
		}
	default:
		gather(out, arrow.GetValues[int64](a.Data(), 1), live)
	}
	return out
}

func gather[T, S number](out []T, values []S, live []int32) {
	for i, at := range live {
		out[i] = T(values[at])
	}
}

func countNaNs[T float32 | float64](values []T) (n int64) {
	for _, v := range values {
		if math.IsNaN(float64(v)) {
			n++
		}
	}
	return n
}

func (e *encoder) gatherTexts() []parquet.ByteArray {
	e.texts = sized(e.texts, len(e.live))
	if len(e.live) > 0 {
		offsets, values := columns.Text(e.values)
		for i, at := range e.live {
			e.texts[i] = values[offsets[at]:offsets[at+1]]
		}
	}
	return e.texts
}

func (e *encoder) gatherFixed(width int) []parquet.FixedLenByteArray {
	e.fixed = sized(e.fixed, len(e.live))
	if len(e.live) == 0 {
		return e.fixed
	}
	value := columns.Raw(e.values)
	if decimals, ok := e.values.(*array.Decimal128); ok {
		digits := make([]byte, 0, arrow.Decimal128SizeBytes*len(e.live))
		value = func(at int) []byte {
			v := decimals.Value(at)
			digits = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(digits, uint64(v.HighBits())), v.LowBits())
			return digits[len(digits)-width:]
		}
	}
	for i, at := range e.live {
		e.fixed[i] = value(int(at))
	}
	return e.fixed
}
