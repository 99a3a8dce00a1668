package iceberg

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/catalog"
	"github.com/runnelhq/runnel/sdk"
)

const (
	// Losing a race means that someone made progress, so it is tried more often
	// than an outage, which the hub waits out by restarting the run.
	maxLostRaces = 30
	maxFailures  = 3
	firstPause   = 10 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

// retry repeats a change to a table. Each attempt must load the table anew and
// look for its own work, since any error may hide a commit that landed.
func retry(ctx context.Context, attempt func() error) error {
	lost, failures := 0, 0
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := attempt()
		switch {
		case err == nil || sdk.IsFatal(err):
			return err
		case catalog.Lost(err):
			lost++
		default:
			failures++
		}
		if lost == maxLostRaces || failures == maxFailures {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause/2 + rand.N(pause)): //nolint:gosec // jitter
		}
	}
}
