package client

import (
	"context"
	"net/http"
	"net/url"
)

// LineageGraph says which datasets have been moved into which.
type LineageGraph struct {
	Nodes []LineageNode `json:"nodes"`
	Edges []LineageEdge `json:"edges"`
}

// LineageNode is a dataset, such as ice.sales.orders or kafka://orders.
type LineageNode struct {
	ID string `json:"id"`
	// Type is the id's scheme, or "table".
	Type string `json:"type"`
}

// LineageEdge is one job's way from a source to a target.
type LineageEdge struct {
	Source string `json:"source"`
	Target string `json:"target"`
	// Job is a job's name: flow-NAME for a flow.
	Job   string `json:"job"`
	Owner string `json:"owner"`
	// Rejects says that the target is an errorSink.
	Rejects bool `json:"rejects,omitempty"`
	// Updated is when the edge or its columns last changed.
	Updated int64 `json:"updated"`
}

// LineageScope picks a part of the graph. Without a root it is all.
type LineageScope struct {
	Root      string `query:"root" doc:"A dataset's id."`
	Depth     int    `query:"depth" minimum:"0" doc:"How many edges from the root; 0 has no limit."`
	Direction string `query:"direction" default:"both" enum:"upstream,downstream,both"`
}

// ColumnLineage says where a table's columns come from.
type ColumnLineage struct {
	Table   string       `json:"table"`
	Columns []ColumnEdge `json:"columns"`
	// Partial says that the table has too many columns to list.
	Partial bool `json:"partial,omitempty"`
}

// ColumnEdge is one source column that bears on a table.
type ColumnEdge struct {
	// Column is empty for a FILTER, and SourceColumn for a column that is made of none.
	Column       string `json:"column"`
	Source       string `json:"source"`
	SourceColumn string `json:"sourceColumn"`
	Kind         string `json:"kind" enum:"IDENTITY,TRANSFORMATION,FILTER"`
	Job          string `json:"job"`
}

// Impact is all that lies downstream of a table, nearest first.
type Impact struct {
	Table    string     `json:"table"`
	Affected []Affected `json:"affected"`
}

// Affected is a dataset Depth edges away, and the jobs that lead into it.
type Affected struct {
	ID    string   `json:"id"`
	Depth int      `json:"depth"`
	Jobs  []string `json:"jobs"`
}

// Lineage returns the graph of the caller's flows and jobs.
func (c *Client) Lineage(ctx context.Context, in LineageScope) (LineageGraph, error) {
	return ask[LineageGraph](ctx, c, http.MethodGet, "/admin/lineage/graph"+setFields(
		map[string]string{"root": in.Root, "direction": in.Direction}, map[string]int64{"depth": int64(in.Depth)}), nil)
}

// ColumnLineage takes a table's name, or any dataset's id.
func (c *Client) ColumnLineage(ctx context.Context, table string) (ColumnLineage, error) {
	return ask[ColumnLineage](ctx, c, http.MethodGet, "/admin/lineage/columns?table="+url.QueryEscape(table), nil)
}

// Impact takes a table's name, or any dataset's id.
func (c *Client) Impact(ctx context.Context, table string) (Impact, error) {
	return ask[Impact](ctx, c, http.MethodGet, "/admin/lineage/impact?table="+url.QueryEscape(table), nil)
}
