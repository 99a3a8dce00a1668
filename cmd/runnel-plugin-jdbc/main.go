// Command runnel-plugin-jdbc serves the sink for SQL databases to the hub.
package main

import (
	"github.com/runnelhq/runnel/plugins/jdbc"
	"github.com/runnelhq/runnel/sdk"
)

func main() { sdk.Serve(jdbc.Connector) }
