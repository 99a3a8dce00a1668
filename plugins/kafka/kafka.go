// Package kafka is the connector for Apache Kafka 2.0 and later.
//
// It sends its own requests through sarama's broker connections, and uses none
// of sarama's consumers. Those hide transaction markers and compacted gaps, past
// which a position must move, and buffer for each partition apart. Nor does it
// use sarama's producer, which gives up a whole transaction for one refused record.
package kafka

import (
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// Connector is the plugin.
var Connector = sdk.Connector{
	Name:         "kafka",
	Version:      "0.1.0",
	Summary:      "Reads the committed records of Kafka topics, and writes rows to them, in transactions if asked.",
	StateVersion: positionVersion,
	Source:       sdk.SourceOf(newSource).Carrying(format.Types()...),
	Sink:         sdk.SinkOf(newSink).Carrying(format.Types()...),
	Connection:   sdk.ConnectionOf(newConnection),
}
