package engine

import (
	"context"

	"github.com/runnelhq/runnel/sdk"
)

// acker tells the source what is committed. Nothing waits for an ack but the end
// of a run, and each carries every split, so a newer one replaces one not yet sent.
type acker struct {
	*attempt
	next chan []sdk.Split
	done chan struct{}
}

func (k *acker) send(splits []sdk.Split) {
	select {
	case <-k.next:
	default:
	}
	k.next <- splits
}

// drain waits for the last ack.
func (k *acker) drain() {
	close(k.next)
	<-k.done
}

func (k *acker) run(ctx context.Context) {
	defer close(k.done)
	for {
		select {
		case <-ctx.Done():
			return
		case splits, more := <-k.next:
			if !more {
				return
			}
			bounded, cancel := context.WithTimeout(ctx, k.timeout)
			if err := k.source.Ack(bounded, splits); err != nil && ctx.Err() == nil {
				k.log.Warn("cannot tell the source what is committed; no row is lost by that", "error", err)
			}
			cancel()
		}
	}
}
