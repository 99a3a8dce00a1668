package client

import (
	"context"
	"net/http"
)

// Replay says what became of a flow's rejected records. Each is in one count.
type Replay struct {
	Replayed      int64 `json:"replayed" doc:"Written to the target."`
	Filtered      int64 `json:"filtered" doc:"Dropped by the flow's filters."`
	Superseded    int64 `json:"superseded" doc:"Dropped, as the target has a newer value or delete of their key."`
	Reloading     int64 `json:"reloading" doc:"A replica's changes, for which their tables are loaded again."`
	StillRejected int64 `json:"stillRejected" doc:"Rejected again. They stay in the log, with their new cause."`
	Held          int64 `json:"held" doc:"Not sent. They stay in the log as they were."`

	RejectsByReason map[string]int64 `json:"rejectsByReason" doc:"The reasons of stillRejected."`
	HeldBecause     map[string]int64 `json:"heldBecause" doc:"Why records were held, with how many were for that."`
	ReloadTables    []string         `json:"reloadTables" doc:"The tables whose reload this replay has asked for."`
}

// Replay sends a flow's rejected records through the flow as it is now, and returns
// once they are committed. It is safe to repeat.
func (c *Client) Replay(ctx context.Context, name string) (Replay, error) {
	return ask[Replay](ctx, c, http.MethodPost, flowPath(name)+"/replay", nil)
}
