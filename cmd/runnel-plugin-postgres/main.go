// Command runnel-plugin-postgres serves the PostgreSQL change source to the hub.
package main

import (
	"github.com/runnelhq/runnel/plugins/cdc/postgres"
	"github.com/runnelhq/runnel/sdk"
)

func main() { sdk.Serve(postgres.Connector) }
