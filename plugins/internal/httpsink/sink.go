package httpsink

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/runnelhq/runnel/sdk"
)

// RequestBytes is the size at which a batch is sent, however few its rows.
const RequestBytes = 4 << 20

// JSONTypes are types whose values a row as JSON holds exactly, for [sdk.Role.Carrying].
var JSONTypes = []arrow.DataType{
	arrow.FixedWidthTypes.Boolean, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Float64,
	&arrow.Decimal128Type{Precision: 38, Scale: 9}, arrow.BinaryTypes.Binary, extensions.NewUUIDType(),
	arrow.FixedWidthTypes.Date32, arrow.FixedWidthTypes.Time64us,
	arrow.FixedWidthTypes.Timestamp_us, &arrow.TimestampType{Unit: arrow.Microsecond},
	arrow.ListOf(arrow.PrimitiveTypes.Int64),
	arrow.StructOf(arrow.Field{Name: "tags", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true}),
}

// Target gathers one dataset's rows, and sends them whenever they fill a request.
type Target interface {
	sdk.PlainSink
	// Held is the number of bytes that wait to be sent.
	Held() int
}

// Sink is a plain sink with a [Target] for each dataset. Its memory does not grow
// with their number.
type Sink struct {
	open    func(sdk.Dataset) (Target, error)
	targets map[sdk.Dataset]Target
	held    int
}

// NewSink returns a sink that calls open at each dataset's first batch.
func NewSink(open func(sdk.Dataset) (Target, error)) *Sink {
	return &Sink{open: open, targets: map[sdk.Dataset]Target{}}
}

func (s *Sink) Write(ctx context.Context, b sdk.SinkBatch) (err error) {
	target := s.targets[b.Dataset]
	if target == nil {
		if target, err = s.open(b.Dataset); err != nil {
			return err
		}
		s.targets[b.Dataset] = target
	}
	before := target.Held()
	if err := target.Write(ctx, b); err != nil {
		return err
	}
	if s.held += target.Held() - before; s.held > 2*RequestBytes {
		return s.Flush(ctx)
	}
	return nil
}

func (s *Sink) Flush(ctx context.Context) error {
	for _, target := range s.targets {
		if err := target.Flush(ctx); err != nil {
			return err
		}
	}
	s.held = 0
	return nil
}
