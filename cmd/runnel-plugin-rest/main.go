// Command runnel-plugin-rest serves the rest connector to the hub.
package main

import (
	"github.com/runnelhq/runnel/plugins/rest"
	"github.com/runnelhq/runnel/sdk"
)

func main() { sdk.Serve(rest.Connector) }
