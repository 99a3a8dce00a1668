package file

import (
	"context"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// Replay opens no file. A long line was kept as it stood, so it is trimmed as others were.
func (s *source) Replay(ctx context.Context, d sdk.Dataset, records []sdk.Reject, out sdk.Output) error {
	for i := range records {
		records[i].Payload = record(records[i].Payload)
	}
	return format.ReplayJSON(ctx, s.cfg.Config, d, records, out)
}
