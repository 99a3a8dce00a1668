// Package jdbc is the sink for SQL databases. It needs no Java: the name is the one that flows use.
//
// A checkpoint is one transaction. It first locks the flow's marker in the offsets table,
// so that two processes cannot both write it, and moves the marker before it commits.
package jdbc

import (
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// Connector is the plugin.
var Connector = sdk.Connector{
	Name:         "jdbc",
	Version:      "0.1.0",
	Summary:      "Writes to PostgreSQL, MySQL, MariaDB, SQLite, SQL Server and Oracle, exactly once.",
	StateVersion: 1,
	Sink:         sdk.SinkOf(newSink).Carrying(format.Types()...),
	Connection:   sdk.ConnectionOf(newConnection),
}
