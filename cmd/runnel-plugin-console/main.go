// Command runnel-plugin-console serves the console connector to the hub.
package main

import (
	"github.com/runnelhq/runnel/plugins/console"
	"github.com/runnelhq/runnel/sdk"
)

func main() { sdk.Serve(console.Connector) }
