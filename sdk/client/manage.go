package client

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
)

// StartRequest says how a flow starts this time.
type StartRequest struct {
	Fresh             bool   `json:"fresh,omitempty" doc:"Forget the positions and start over. The target keeps its rows."`
	AcceptDuplicates  bool   `json:"acceptDuplicates,omitempty" doc:"Go on from the saved positions into a target that is ahead of them, as after a restore."`
	RejectUncommitted bool   `json:"rejectUncommitted,omitempty" doc:"Move the rows that a transactional sink cannot commit to the rejects."`
	From              string `json:"from,omitempty" enum:"now,historical" doc:"Where a flow without positions begins, whatever its spec says."`
}

// Start runs a flow, and returns once the run is recorded.
func (c *Client) Start(ctx context.Context, name string, req StartRequest) (Flow, error) {
	return ask[Flow](ctx, c, http.MethodPost, flowPath(name)+"/start", req)
}

// Stop ends a flow's run after a last checkpoint, if it is running.
func (c *Client) Stop(ctx context.Context, name string) (flow Flow, err error) {
	err = c.call(ctx, http.MethodPost, flowPath(name)+"/stop", nil, &flow)
	return flow, err
}

// Delete forgets a stopped flow, once its source has dropped what it keeps for
// it. With force, the source need not.
func (c *Client) Delete(ctx context.Context, name string, force bool) error {
	return c.call(ctx, http.MethodDelete, flowPath(name)+"?force="+strconv.FormatBool(force), nil, &struct{}{})
}

// ResnapshotRequest names the tables to reload. None means all.
type ResnapshotRequest struct {
	Tables []string `json:"tables,omitempty"`
}

// Resnapshot asks for a reload, which begins at once or when the flow next runs.
func (c *Client) Resnapshot(ctx context.Context, name string, req ResnapshotRequest) (flow Flow, err error) {
	err = c.call(ctx, http.MethodPost, flowPath(name)+"/resnapshot", req, &flow)
	return flow, err
}

// DefaultVerifyLimit stands for a [VerifyRequest.Limit] that is left out.
const DefaultVerifyLimit = 100

// VerifyRequest names the tables to compare. None means all that are keyed.
type VerifyRequest struct {
	Tables []string `json:"tables,omitempty"`
	// Limit is how many keys are listed for each table.
	Limit int `json:"limit,omitempty" minimum:"0" maximum:"1000000"`
}

// Verification says how a flow's targets compare with its source.
type Verification struct {
	Equal  bool            `json:"equal"`
	Tables []VerifiedTable `json:"tables"`
}

// VerifiedTable is one table of a [Verification].
type VerifiedTable struct {
	Table string `json:"table"`
	Equal bool   `json:"equal"`
	// Skipped says why the table could not be compared, if it could not.
	Skipped    string `json:"skipped,omitempty"`
	SourceRows int64  `json:"sourceRows"`
	TargetRows int64  `json:"targetRows"`
	// InFlight counts the keys that differ by changes which the flow has yet to commit.
	InFlight int64 `json:"inFlight"`
	// Differing counts the other keys that differ, of which Keys lists the first.
	Differing int64          `json:"differing"`
	Keys      []DifferingKey `json:"keys"`
	// UnfitRows counts the source's rows that the flow rejects; UnfitError is the first one's cause.
	UnfitRows  int64  `json:"unfitRows"`
	UnfitError string `json:"unfitError,omitempty"`
}

// DifferingKey is a key under which source and target differ.
type DifferingKey struct {
	Key json.RawMessage `json:"key"`
	// Kind is what the target's row is: missing, extra, different or duplicated.
	Kind    string   `json:"kind"`
	Columns []string `json:"columns,omitempty"`
}

// Verify compares a flow's targets with its source. It takes as long as reading both does.
func (c *Client) Verify(ctx context.Context, name string, req VerifyRequest) (v Verification, err error) {
	err = c.call(ctx, http.MethodPost, flowPath(name)+"/verify", req, &v)
	return v, err
}
