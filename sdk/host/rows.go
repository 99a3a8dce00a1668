package host

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/internal/wire"
)

// Rows is an [sdk.Batch] whose record stays encoded, so that it can pass from
// one plugin to another unread.
type Rows struct {
	Dataset   sdk.Dataset
	Event     sdk.Event
	EventTime int64
	Kinds     []sdk.RowKind
	Times     []int64
	Absent    map[string][]byte
	Count     int64
	body      []byte
}

// EncodeRows encodes a batch.
func EncodeRows(b sdk.Batch) (Rows, error) {
	r := Rows{Dataset: b.Dataset, Event: b.Event, EventTime: b.EventTime}
	if b.Record == nil || b.Record.NumRows() == 0 {
		return r, nil
	}
	r.Kinds, r.Times, r.Absent, r.Count = b.Kinds, b.Times, b.Absent, b.Record.NumRows()
	var err error
	r.body, err = wire.EncodeRecord(b.Record)
	return r, err
}

// Record decodes the rows. It is nil if there are none.
func (r Rows) Record() (arrow.RecordBatch, error) { return wire.DecodeRows(r.body, r.Count) }

// Batch decodes all of it.
func (r Rows) Batch() (sdk.Batch, error) {
	rec, err := r.Record()
	return sdk.Batch{Dataset: r.Dataset, Event: r.Event, EventTime: r.EventTime, Record: rec, Kinds: r.Kinds, Times: r.Times, Absent: r.Absent}, err
}

// Schema decodes the rows' schema alone.
func (r Rows) Schema() (*arrow.Schema, error) { return wire.DecodeSchema(r.body) }

// SchemaKey identifies the rows' schema without decoding it.
func (r Rows) SchemaKey() ([]byte, error) { return wire.SchemaBytes(r.body) }

// EncodeSchema writes a schema as an Arrow IPC stream.
func EncodeSchema(s *arrow.Schema) ([]byte, error) { return wire.EncodeSchema(s) }

// DecodeSchema reads what EncodeSchema wrote. No bytes give nil.
func DecodeSchema(data []byte) (*arrow.Schema, error) { return wire.DecodeSchema(data) }
