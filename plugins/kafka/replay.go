package kafka

import (
	"context"
	"strings"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// Replay asks no broker. So it cannot make a raw row, of which a reject has only the value.
func (s *source) Replay(ctx context.Context, d sdk.Dataset, records []sdk.Reject, out sdk.Output) error {
	if !strings.EqualFold(s.config.Format, formatRaw) {
		return format.ReplayJSON(ctx, s.config.Config, d, records, out)
	}
	for i := range records {
		records[i].Reason = sdk.ReasonSchemaMismatch
		records[i].Error = "format raw needs the record's key and timestamp, and only its value was kept: produce the record again"
	}
	return out.Emit(ctx, sdk.SourceBatch{Batch: sdk.Batch{Dataset: d}, Rejects: records})
}
