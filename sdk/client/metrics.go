package client

import (
	"context"
	"net/http"
	"net/url"
)

// Throughput is a run's last minutes, oldest first.
type Throughput struct {
	JobID      string             `json:"jobId"`
	IntervalMs int64              `json:"intervalMs"`
	Samples    []ThroughputSample `json:"samples"`
}

// ThroughputSample is a run's live counts at one time. They fall back if an attempt fails.
type ThroughputSample struct {
	Time          int64   `json:"time"`
	ProcessedRows int64   `json:"processedRows"`
	RejectedRows  int64   `json:"rejectedRows"`
	RowsPerSecond float64 `json:"rowsPerSecond"`
	// The lags are nil where the source cannot tell.
	SourceLag   *int64 `json:"sourceLag"`
	SourceLagMs *int64 `json:"sourceLagMs"`
}

// FlowThroughput returns that of a flow's current or last run.
func (c *Client) FlowThroughput(ctx context.Context, name string) (Throughput, error) {
	return ask[Throughput](ctx, c, http.MethodGet, "/v1/api/flows/"+url.PathEscape(name)+"/metrics", nil)
}

// JobThroughput returns a job's.
func (c *Client) JobThroughput(ctx context.Context, id string) (Throughput, error) {
	return ask[Throughput](ctx, c, http.MethodGet, "/v1/api/job/"+url.PathEscape(id)+"/metrics", nil)
}
