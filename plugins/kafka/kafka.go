// Package kafka is the connector for Apache Kafka 2.0 and later.
//
// It sends its own requests through sarama's broker connections, and uses none
// of sarama's consumers. Those hide transaction markers and compacted gaps, past
// which a position must move, and buffer for each partition apart.
package kafka

import (
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// Connector is the plugin.
var Connector = sdk.Connector{
	Name:         "kafka",
	Version:      "0.1.0",
	Summary:      "Reads the committed records of Kafka topics, as JSON or raw bytes.",
	StateVersion: positionVersion,
	Source:       sdk.SourceOf(newSource).Carrying(format.Types()...),
	Connection:   sdk.ConnectionOf(newConnection),
}
