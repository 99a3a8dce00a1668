// Package postgres is the change source for PostgreSQL 14 and later.
//
// A database is one split, read from one replication slot. Each table has its own
// place in the log. While a table loads, the stream passes over its changes and the
// slot keeps them. Once it is loaded, the stream goes back to the place of its
// snapshot, and passes over what the other tables have had. So no change is held
// in memory, and none comes before its key's row.
package postgres

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
)

// Connector is the plugin.
var Connector = sdk.Connector{
	Name:         "postgres",
	Version:      "0.1.0",
	Summary:      "Loads PostgreSQL tables, and then follows their changes by logical replication.",
	StateVersion: positionVersion,
	Source: sdk.SourceOf(newSource).Carrying(
		arrow.FixedWidthTypes.Boolean, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64,
		&arrow.Decimal128Type{Precision: 38, Scale: 10}, arrow.BinaryTypes.Binary, arrow.FixedWidthTypes.Date32, arrow.FixedWidthTypes.Time64us,
		&arrow.TimestampType{Unit: arrow.Microsecond}, arrow.FixedWidthTypes.Timestamp_us,
		arrow.ListOf(arrow.PrimitiveTypes.Int64), arrow.ListOf(arrow.BinaryTypes.String),
	),
	Connection: sdk.ConnectionOf(newConnection),
}
