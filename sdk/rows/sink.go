package rows

import (
	"context"
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// Row is one row of a batch. encoding/json writes it as an object.
type Row struct {
	batch   *sdk.Batch
	encoder *format.RowEncoder
	index   int
}

// Of returns a batch's rows.
func Of(b sdk.SinkBatch) []Row {
	if b.Record == nil {
		return nil
	}
	rows, encoder := make([]Row, b.Record.NumRows()), format.NewRowEncoder(b.Record.Schema())
	for i := range rows {
		rows[i] = Row{&b.Batch, encoder, i}
	}
	return rows
}

// Dataset is the table or topic that the row comes from.
func (r Row) Dataset() sdk.Dataset { return r.batch.Dataset }

// Kind is [sdk.Insert] for every row of a sink that is not [sdk.Keyed].
func (r Row) Kind() sdk.RowKind {
	if len(r.batch.Kinds) == 0 {
		return sdk.Insert
	}
	return r.batch.Kinds[r.index]
}

// Absent reports whether a column is null only because the source did not send it.
func (r Row) Absent(column string) bool {
	cells, ok := r.batch.Absent[column]
	return ok && bitutil.BitIsSet(cells, r.index)
}

// JSON returns the row as an object on one line, with exact numbers and ISO-8601 times.
func (r Row) JSON() []byte { return r.encoder.AppendRow(nil, r.batch.Record, r.index) }

// MarshalJSON is [Row.JSON].
func (r Row) MarshalJSON() ([]byte, error) { return r.JSON(), nil }

// Decode fills a struct with the row's columns, as encoding/json does.
func (r Row) Decode(into any) error { return json.Unmarshal(r.JSON(), into) }

// Sink makes a plain sink from a function that returns once some rows are in the
// target. After a crash it may get them again. C is as in [sdk.SinkOf].
func Sink[C any](write func(ctx context.Context, config C, rows []Row) error) *sdk.Role {
	return sdk.SinkOf(func(env *sdk.Env, config C) (*sink, error) {
		reach := newReach(env.Trust)
		return &sink{func(ctx context.Context, rows []Row) error { return write(reach.in(ctx), config, rows) }}, nil
	})
}

type sink struct {
	write func(context.Context, []Row) error
}

func (s *sink) Write(ctx context.Context, b sdk.SinkBatch) error {
	if b.Record == nil {
		return nil
	}
	return s.write(ctx, Of(b))
}

func (*sink) Flush(context.Context) error { return nil }
