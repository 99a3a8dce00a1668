// Package neorunbase is the source and the sink for NeorunBase.
//
// Each has two modes. Mode jdbc speaks the PostgreSQL wire protocol, with only simple
// queries and the statements that NeorunBase documents, so it serves PostgreSQL too.
// Mode rest posts to routes that the user names.
package neorunbase

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/plugins/neorunbase/internal/poll"
	"github.com/runnelhq/runnel/sdk"
)

const scheme = "neorunbase://"

var carried = []arrow.DataType{
	arrow.FixedWidthTypes.Boolean, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64,
	&arrow.Decimal128Type{Precision: 38, Scale: 10}, arrow.BinaryTypes.Binary, arrow.FixedWidthTypes.Date32,
	arrow.FixedWidthTypes.Time64us, &arrow.TimestampType{Unit: arrow.Microsecond}, arrow.FixedWidthTypes.Timestamp_us,
}

// Connector is the plugin.
var Connector = sdk.Connector{
	Name:         "neorunbase",
	Version:      "0.1.0",
	Summary:      "Polls a NeorunBase or PostgreSQL query by a cursor column, and appends rows to NeorunBase tables.",
	StateVersion: poll.Version,
	Source:       sdk.SourceOf(newSource).Carrying(carried...),
	Sink:         sdk.SinkOf(newSink).Carrying(carried...),
	Connection:   sdk.ConnectionOf(newConnection),
}
