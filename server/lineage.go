package server

import (
	"context"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/lineage"
	"github.com/runnelhq/runnel/sdk/client"
)

// OfDataset is a request for one dataset's lineage.
type OfDataset struct {
	Table string `query:"table" required:"true" doc:"A table's name, or any dataset's id."`
}

func (a api) lineageRoutes() {
	handle(a, route{"GET /admin/lineage/graph", "getLineage", "Show which datasets the caller's flows and jobs have moved into which", user}, a.lineageGraph)
	handle(a, route{"GET /admin/lineage/columns", "getColumnLineage", "Show where a table's columns come from", user}, a.lineageColumns)
	handle(a, route{"GET /admin/lineage/impact", "getImpact", "List all that lies downstream of a table", user}, a.lineageImpact)
}

func (a api) lineageGraph(ctx context.Context, who iam.Principal, in *client.LineageScope) (client.LineageGraph, error) {
	all, err := a.hub.Lineage(ctx, who)
	graph := lineage.Around(all, in.Root, in.Depth, in.Direction)
	out := client.LineageGraph{Nodes: make([]client.LineageNode, len(graph.Nodes)), Edges: make([]client.LineageEdge, len(graph.Edges))}
	for i, id := range graph.Nodes {
		out.Nodes[i] = client.LineageNode{ID: id, Type: lineage.Type(id)}
	}
	for i, e := range graph.Edges {
		out.Edges[i] = client.LineageEdge{Source: e.Source, Target: e.Target, Job: e.Job, Owner: e.Owner, Rejects: e.Rejects, Updated: e.Updated}
	}
	return out, err
}

func (a api) lineageColumns(ctx context.Context, who iam.Principal, in *OfDataset) (client.ColumnLineage, error) {
	all, err := a.hub.Lineage(ctx, who)
	edges, partial := lineage.Columns(all, in.Table)
	out := client.ColumnLineage{Table: in.Table, Columns: make([]client.ColumnEdge, len(edges)), Partial: partial}
	for i, e := range edges {
		out.Columns[i] = client.ColumnEdge{Column: e.TargetColumn, Source: e.Source, SourceColumn: e.SourceColumn, Kind: e.Kind, Job: e.Job}
	}
	return out, err
}

func (a api) lineageImpact(ctx context.Context, who iam.Principal, in *OfDataset) (client.Impact, error) {
	all, err := a.hub.Lineage(ctx, who)
	out := client.Impact{Table: in.Table, Affected: []client.Affected{}}
	for _, affected := range lineage.Impact(all, in.Table) {
		out.Affected = append(out.Affected, client.Affected(affected))
	}
	return out, err
}
