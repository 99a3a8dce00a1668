package server

import (
	"context"

	"github.com/runnelhq/runnel/core/checkpoint"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/sdk/client"
)

func (a api) replay(ctx context.Context, who iam.Principal, in *Named) (client.Replay, error) {
	tally, err := a.hub.Replay(ctx, who, in.Name)
	tally = tally.Plus(checkpoint.Tally{}) // so that no map is null
	out := client.Replay{
		Replayed: tally.Processed, Filtered: tally.Filtered + tally.Skipped, Superseded: tally.Superseded, Reloading: tally.Reloading,
		StillRejected: tally.TotalRejected(), RejectsByReason: tally.Rejected, HeldBecause: tally.Held, ReloadTables: []string{},
	}
	for _, n := range tally.Held {
		out.Held += n
	}
	for _, d := range tally.Reload {
		out.ReloadTables = append(out.ReloadTables, d.String())
	}
	return out, err
}
