// Command runnel-plugin-iceberg is the Apache Iceberg connector.
package main

import (
	"github.com/runnelhq/runnel/plugins/iceberg"
	"github.com/runnelhq/runnel/sdk"
)

func main() { sdk.Serve(iceberg.Connector) }
