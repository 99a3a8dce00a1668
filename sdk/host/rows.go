package host

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/internal/wire"
)

// Rows is an [sdk.Batch] whose record stays encoded, so that it can pass from
// one plugin to another unread.
type Rows struct {
	Dataset sdk.Dataset
	Event   sdk.Event
	Kinds   []sdk.RowKind
	Absent  map[string][]byte
	Count   int64
	body    []byte
}

// EncodeRows encodes a batch.
func EncodeRows(b sdk.Batch) (Rows, error) {
	r := Rows{Dataset: b.Dataset, Event: b.Event}
	if b.Record == nil || b.Record.NumRows() == 0 {
		return r, nil
	}
	r.Kinds, r.Absent, r.Count = b.Kinds, b.Absent, b.Record.NumRows()
	var err error
	r.body, err = wire.EncodeRecord(b.Record)
	return r, err
}

// Record decodes the rows. It is nil if there are none.
func (r Rows) Record() (arrow.RecordBatch, error) { return wire.DecodeRows(r.body, r.Count) }

// Schema decodes the rows' schema alone.
func (r Rows) Schema() (*arrow.Schema, error) { return wire.DecodeSchema(r.body) }

// SchemaKey identifies the rows' schema without decoding it.
func (r Rows) SchemaKey() ([]byte, error) { return wire.SchemaBytes(r.body) }

// EncodeSchema writes a schema as an Arrow IPC stream.
func EncodeSchema(s *arrow.Schema) ([]byte, error) { return wire.EncodeSchema(s) }

// DecodeSchema reads what EncodeSchema wrote. No bytes give nil.
func DecodeSchema(data []byte) (*arrow.Schema, error) { return wire.DecodeSchema(data) }
