// Command runnel-plugin-elasticsearch serves the elasticsearch connector to the hub.
package main

import (
	"github.com/runnelhq/runnel/plugins/elasticsearch"
	"github.com/runnelhq/runnel/sdk"
)

func main() { sdk.Serve(elasticsearch.Connector) }
