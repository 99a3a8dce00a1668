// Command runnel-plugin-kafka serves the Kafka connector to the hub.
package main

import (
	"github.com/runnelhq/runnel/plugins/kafka"
	"github.com/runnelhq/runnel/sdk"
)

func main() { sdk.Serve(kafka.Connector) }
