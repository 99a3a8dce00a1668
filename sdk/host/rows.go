package host

import (
	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/proto"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/internal/wire"
	pb "github.com/runnelhq/runnel/sdk/proto/pluginv1"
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

func (r Rows) header() *pb.BatchHeader {
	h := &pb.BatchHeader{
		Dataset: datasetToWire(r.Dataset), Rows: r.Count,
		Kinds: wire.Convert[byte](r.Kinds), Times: r.Times, Event: pb.Event(r.Event), EventTime: r.EventTime,
	}
	for column, cells := range r.Absent {
		h.Absent = append(h.Absent, &pb.Absent{Column: column, Rows: cells})
	}
	return h
}

func rowsFromWire(h *pb.BatchHeader, body []byte) (Rows, error) {
	return Rows{
		Dataset: datasetFromWire(h.GetDataset()), Event: sdk.Event(h.GetEvent()), EventTime: h.GetEventTime(),
		Kinds: wire.Convert[sdk.RowKind](h.GetKinds()), Times: h.GetTimes(), Absent: wire.AbsentCells(h),
		Count: h.GetRows(), body: body,
	}, wire.CheckHeader(h, body)
}

// Parts returns the rows as the protocol's BatchHeader and their body, for storing.
func (r Rows) Parts() (header, body []byte, err error) {
	header, err = proto.Marshal(r.header())
	return header, r.body, err
}

// RowsOf undoes [Rows.Parts].
func RowsOf(header, body []byte) (Rows, error) {
	h := &pb.BatchHeader{}
	if err := proto.Unmarshal(header, h); err != nil {
		return Rows{}, err
	}
	return rowsFromWire(h, body)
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
