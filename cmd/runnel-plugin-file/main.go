// Command runnel-plugin-file serves the file connector to the hub.
package main

import (
	"github.com/runnelhq/runnel/plugins/file"
	"github.com/runnelhq/runnel/sdk"
)

func main() { sdk.Serve(file.Connector) }
