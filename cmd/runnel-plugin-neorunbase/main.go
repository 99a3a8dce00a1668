// Command runnel-plugin-neorunbase serves the NeorunBase connector to the hub.
package main

import (
	"github.com/runnelhq/runnel/plugins/neorunbase"
	"github.com/runnelhq/runnel/sdk"
)

func main() { sdk.Serve(neorunbase.Connector) }
