package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// JobStatus is one run of a flow. Times are epoch ms, and counts are the run's own.
type JobStatus struct {
	JobID string `json:"jobId"`
	Name  string `json:"name"`
	Type  string `json:"type"`
	// Status is RUNNING, COMPLETED, STOPPED, KILLED or FAILED.
	Status string `json:"status"`
	// Phase, while RUNNING, is starting, reading, retrying or paused.
	Phase     string `json:"phase,omitempty"`
	StartTime int64  `json:"startTime"`
	EndTime   int64  `json:"endTime,omitempty"`

	ProcessedRows   int64            `json:"processedRows"`
	RejectedRows    int64            `json:"rejectedRows"`
	RejectsByReason map[string]int64 `json:"rejectsByReason"`
	FilteredRows    int64            `json:"filteredRows"`
	SkippedRows     int64            `json:"skippedRows"`
	DataLossEvents  int64            `json:"dataLossEvents"`
	// The lags are nil where the source cannot tell.
	SourceLag      *int64 `json:"sourceLag"`
	SourceLagMs    *int64 `json:"sourceLagMs"`
	SourceLagBytes *int64 `json:"sourceLagBytes"`

	LastCompletedCheckpointID uint64 `json:"lastCompletedCheckpointId"`
	CheckpointDurationMs      int64  `json:"checkpointDurationMs"`
	RetryCount                int64  `json:"retryCount"`
	ErrorMessage              string `json:"errorMessage,omitempty"`
	// ErrorSinkError says why rejects are waiting for the error sink, if they are.
	ErrorSinkError string `json:"errorSinkError,omitempty"`
	// Datasets lists the tables of a source of changes.
	Datasets []DatasetStatus `json:"datasets,omitempty"`
}

// DatasetStatus is one table of a source of changes.
type DatasetStatus struct {
	Name string `json:"name"`
	// State is loading, streaming or parked.
	State string `json:"state"`
	// Diverged says that the target differs from the source until the table is reloaded.
	Diverged bool `json:"diverged,omitempty"`
	// RejectedChanges counts those since the table was last loaded.
	RejectedChanges int64 `json:"rejectedChanges,omitempty"`
	// Message gives the cause and the fix, if something is wrong.
	Message string `json:"message,omitempty"`
}

// Flow is a flow with its current or last run.
type Flow struct {
	JobStatus
	Source string `json:"source"`
	Sink   string `json:"sink"`
	// The totals cover all runs since the flow was made or started fresh, as of the last checkpoint.
	TotalProcessedRows int64 `json:"totalProcessedRows"`
	TotalRejectedRows  int64 `json:"totalRejectedRows"`
	// KeptRejects is the number of records in the flow's log of rejects.
	KeptRejects int64 `json:"keptRejects"`
	// RetainedBytes is what the source keeps for the flow, such as WAL, and RetainedBy
	// what makes it. RetainedError says why the source could not be asked.
	RetainedBytes *int64 `json:"retainedBytes,omitempty"`
	RetainedBy    string `json:"retainedBy,omitempty"`
	RetainedError string `json:"retainedError,omitempty"`
}

// Reject is a line of the JSON form of a flow's rejects.
type Reject struct {
	Flow   string `json:"flow"`
	Reason string `json:"reason"`
	Error  string `json:"error"`
	Source string `json:"source"`
	Time   int64  `json:"ts"`
	// One of these holds the record: the second if it is not UTF-8.
	Payload       *string `json:"payload,omitempty"`
	PayloadBase64 []byte  `json:"payloadBase64,omitempty"`
}

// The header that says where a listing of rejects may be cleared to, and the trailer
// that says why one is incomplete.
const (
	RejectsEndHeader = "Runnel-Rejects-End"
	ErrorTrailer     = "Runnel-Error"
)

func flowPath(name string) string { return "/v1/api/flows/" + url.PathEscape(name) }

// Flows lists the hub's flows.
func (c *Client) Flows(ctx context.Context) (flows []Flow, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/api/flows", nil, &flows)
	return flows, err
}

// Flow returns one flow.
func (c *Client) Flow(ctx context.Context, name string) (flow Flow, err error) {
	err = c.call(ctx, http.MethodGet, flowPath(name), nil, &flow)
	return flow, err
}

// RejectsOptions shapes a listing of rejects.
type RejectsOptions struct {
	// Raw gives each payload and a newline, in place of a [Reject] a line.
	Raw bool
	// PayloadBytes, if not zero, cuts payloads.
	PayloadBytes int
}

// Rejects passes the stream of a flow's rejects, oldest first, to read. It returns
// the place up to which [Client.ClearRejects] removes nothing that was not listed.
func (c *Client) Rejects(ctx context.Context, name string, opts RejectsOptions, read func(io.Reader) error) (end string, err error) {
	query := url.Values{"raw": {strconv.FormatBool(opts.Raw)}, "payloadBytes": {strconv.Itoa(opts.PayloadBytes)}}
	resp, err := c.do(ctx, http.MethodGet, flowPath(name)+"/rejects?"+query.Encode(), nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	err = read(resp.Body)
	if cause := resp.Trailer.Get(ErrorTrailer); cause != "" {
		err = &Error{Message: cause, Code: CodeFailed}
	}
	return resp.Header.Get(RejectsEndHeader), err
}

// ClearRejects removes a flow's rejects up to end, and returns how many those were.
func (c *Client) ClearRejects(ctx context.Context, name, end string) (int64, error) {
	var answer struct{ Cleared int64 }
	err := c.call(ctx, http.MethodDelete, flowPath(name)+"/rejects?through="+url.QueryEscape(end), nil, &answer)
	return answer.Cleared, err
}
