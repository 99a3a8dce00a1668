package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// EncodeRecord writes rec as a whole IPC stream. A nil record gives no bytes.
func EncodeRecord(rec arrow.RecordBatch) ([]byte, error) {
	if rec == nil {
		return nil, nil
	}
	return encode(rec.Schema(), rec)
}

// EncodeSchema writes s as an IPC stream with no batch. A nil schema gives no bytes.
func EncodeSchema(s *arrow.Schema) ([]byte, error) {
	if s == nil {
		return nil, nil
	}
	return encode(s, nil)
}

// EncodeTypes writes types as a schema with a field of each.
func EncodeTypes(types []arrow.DataType) ([]byte, error) {
	fields := make([]arrow.Field, len(types))
	for i, t := range types {
		fields[i] = arrow.Field{Name: fmt.Sprint("t", i), Type: t, Nullable: true}
	}
	return EncodeSchema(arrow.NewSchema(fields, nil))
}

// DecodeTypes reads what EncodeTypes wrote.
func DecodeTypes(stream []byte) ([]arrow.DataType, error) {
	s, err := DecodeSchema(stream)
	if s == nil {
		return nil, err
	}
	return Map(s.Fields(), func(f arrow.Field) arrow.DataType { return f.Type }), nil
}

func encode(s *arrow.Schema, rec arrow.RecordBatch) ([]byte, error) {
	var parts gatherer
	w := ipc.NewWriter(&parts, ipc.WithSchema(s))
	if rec != nil {
		if err := w.Write(rec); err != nil {
			return nil, fmt.Errorf("encode batch: %w", err)
		}
	}
	if err := w.Close(); err != nil {
		return nil, fmt.Errorf("encode batch: %w", err)
	}
	return bytes.Join(parts, nil), nil
}

// gatherer collects what an IPC writer writes, so that the stream is built with
// one allocation of the right size. The writer reuses its small buffers, so
// those are copied; large ones are the record's own, or are left to the
// garbage collector.
type gatherer [][]byte

func (g *gatherer) Write(p []byte) (int, error) {
	if len(p) <= 64 {
		p = bytes.Clone(p)
	}
	*g = append(*g, p)
	return len(p), nil
}

// DecodeRecord reads what EncodeRecord wrote. The record points into body.
func DecodeRecord(body []byte) (rec arrow.RecordBatch, err error) {
	if len(body) == 0 {
		return nil, nil
	}
	defer recoverAs(&err)
	r, err := ipc.NewReaderFromMessageReader(&messages{rest: body}, ipc.WithAllocator(&rationed{memory.DefaultAllocator, len(body) + mostUnpacked}))
	if err != nil {
		return nil, fmt.Errorf("malformed batch: %w", err)
	}
	if rec, err = r.Read(); err != nil {
		return nil, fmt.Errorf("malformed batch: %v", err) //nolint:errorlint // io.EOF here must not read as a clean end
	}
	for i, column := range rec.Columns() {
		if hasNullType(column.DataType()) {
			continue // Arrow's check refuses the null arrays that its own reader makes
		}
		if err := array.Validate(column); err != nil {
			return nil, fmt.Errorf("malformed batch: column %q: %w", rec.ColumnName(i), err)
		}
	}
	return rec, nil
}

// mostUnpacked is how much larger than its body a compressed batch may be.
const mostUnpacked = 64 << 20

// rationed keeps a size that a batch only claims from exhausting the hub's memory.
type rationed struct {
	memory.Allocator
	left int
}

func (r *rationed) take(size int) {
	if r.left -= size; size < 0 || r.left < 0 {
		panic("it would unpack to far more than its size; send it uncompressed")
	}
}

func (r *rationed) Allocate(size int) []byte {
	r.take(size)
	return r.Allocator.Allocate(size)
}

func (r *rationed) Reallocate(size int, b []byte) []byte {
	r.take(max(size-len(b), 0))
	return r.Allocator.Reallocate(size, b)
}

func hasNullType(t arrow.DataType) bool {
	if nested, ok := t.(arrow.NestedType); ok {
		return slices.ContainsFunc(nested.Fields(), func(f arrow.Field) bool { return hasNullType(f.Type) })
	}
	return t.ID() == arrow.NULL
}

// DecodeSchema reads the schema at the start of a stream. No bytes give nil.
func DecodeSchema(stream []byte) (s *arrow.Schema, err error) {
	if len(stream) == 0 {
		return nil, nil
	}
	defer recoverAs(&err)
	r, err := ipc.NewReaderFromMessageReader(&messages{rest: stream})
	if err != nil {
		return nil, fmt.Errorf("malformed schema: %v", err) //nolint:errorlint // as above
	}
	return r.Schema(), nil
}

// SchemaBytes returns a stream's schema message, undecoded. Equal bytes mean
// equal schemas.
func SchemaBytes(stream []byte) ([]byte, error) {
	meta, _, err := frame(stream)
	if err != nil {
		return nil, fmt.Errorf("malformed batch: %v", err) //nolint:errorlint // as above
	}
	return meta, nil
}

// Arrow's readers panic on some damaged input.
func recoverAs(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("malformed batch: %v", p)
	}
}

var errCut = errors.New("the Arrow stream is cut short")

// frame splits off the metadata of the stream's next message.
func frame(stream []byte) (meta, rest []byte, err error) {
	if len(stream) == 0 {
		return nil, nil, io.EOF
	}
	if len(stream) < 8 || binary.LittleEndian.Uint32(stream) != 0xFFFFFFFF {
		return nil, nil, errors.New("not an Arrow IPC stream")
	}
	size := int64(binary.LittleEndian.Uint32(stream[4:]))
	switch {
	case size == 0:
		return nil, nil, io.EOF
	case size > int64(len(stream)-8):
		return nil, nil, errCut
	}
	return stream[8 : 8+size], stream[8+size:], nil
}

// messages is an ipc.MessageReader that, unlike Arrow's own, copies nothing.
type messages struct{ rest []byte }

func (m *messages) Message() (*ipc.Message, error) {
	meta, rest, err := frame(m.rest)
	if err != nil {
		return nil, err
	}
	size := ipc.NewMessage(memory.NewBufferBytes(meta), memory.NewBufferBytes(nil)).BodyLen()
	if size < 0 || size > int64(len(rest)) {
		return nil, errCut
	}
	m.rest = rest[size:]
	return ipc.NewMessage(memory.NewBufferBytes(meta), memory.NewBufferBytes(rest[:size:size])), nil
}

func (*messages) Retain()  {}
func (*messages) Release() {}
