// Command runnel-plugin-iceberg is the Apache Iceberg connector.
package main

import (
	"os"
	"runtime/debug"

	"github.com/runnelhq/runnel/plugins/iceberg"
	"github.com/runnelhq/runnel/sdk"
)

func main() {
	// The heap is mostly large buffers without pointers, so collecting often costs little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(35)
	}
	sdk.Serve(iceberg.Connector)
}
