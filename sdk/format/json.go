package format

import "github.com/runnelhq/runnel/sdk"

// NewJSON returns a decoder for records that are each one JSON object.
func NewJSON(cfg Config, d sdk.Dataset, out sdk.Output) (Decoder, error) {
	return nil, sdk.Fatalf("JSON decoding is not built yet")
}
