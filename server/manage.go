package server

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/core/verify"
	"github.com/runnelhq/runnel/sdk/client"
)

// onFlow is a request for one flow, whose body may be left out.
type onFlow[T any] struct {
	Named
	Body *T
}

func (r *onFlow[T]) body() T { return *cmp.Or(r.Body, new(T)) }

func (a api) manageRoutes() {
	handle(a, route{"POST /v1/api/flows/{name}/start", "startFlow", "Run a flow, from where it stopped", owner}, a.start)
	handle(a, route{"POST /v1/api/flows/{name}/stop", "stopFlow", "End a flow's run after a last checkpoint", owner}, a.stop)
	handle(a, route{"POST /v1/api/flows/{name}/replay", "replayFlow", "Send a flow's rejected records through it again", owner}, a.replay)
	handle(a, route{"POST /v1/api/flows/{name}/resnapshot", "resnapshotFlow", "Load some or all of a flow's tables again", owner}, a.resnapshot)
	handle(a, route{"POST /v1/api/flows/{name}/verify", "verifyFlow", "Compare a flow's replicas with its source", owner}, a.verify)
}

func (a api) start(ctx context.Context, who iam.Principal, in *onFlow[client.StartRequest]) (client.Flow, error) {
	how := service.StartOptions{Fresh: in.body().Fresh, From: in.body().From, AcceptDuplicates: in.body().AcceptDuplicates, RejectUncommitted: in.body().RejectUncommitted}
	if err := a.hub.StartFlow(ctx, who, in.Name, how); err != nil {
		return client.Flow{}, err
	}
	return a.flow(ctx, who, &in.Named)
}

func (a api) stop(ctx context.Context, who iam.Principal, in *Named) (client.Flow, error) {
	if err := a.hub.Stop(ctx, who, in.Name); err != nil {
		return client.Flow{}, err
	}
	return a.flow(ctx, who, in)
}

func (a api) resnapshot(ctx context.Context, who iam.Principal, in *onFlow[client.ResnapshotRequest]) (client.Flow, error) {
	if err := a.hub.Resnapshot(ctx, who, in.Name, in.body().Tables); err != nil {
		return client.Flow{}, err
	}
	return a.flow(ctx, who, &in.Named)
}

func (a api) verify(ctx context.Context, who iam.Principal, in *onFlow[client.VerifyRequest]) (client.Verification, error) {
	req := in.body()
	tables, err := a.hub.Verify(ctx, who, in.Name, req.Tables, cmp.Or(req.Limit, client.DefaultVerifyLimit))
	out := client.Verification{Equal: !slices.ContainsFunc(tables, func(t *verify.Table) bool { return !t.Equal() })}
	for _, t := range tables {
		table := client.VerifiedTable{
			Table: t.Dataset.String(), Equal: t.Equal(), Skipped: t.Skipped, SourceRows: t.SourceRows, TargetRows: t.TargetRows,
			InFlight: t.InFlight, Differing: t.Differing, Keys: []client.DifferingKey{}, UnfitRows: t.Unfit, UnfitError: t.UnfitError,
		}
		for _, d := range t.Keys {
			table.Keys = append(table.Keys, client.DifferingKey{Key: json.RawMessage(d.Key), Kind: d.Kind, Columns: d.Columns})
		}
		out.Tables = append(out.Tables, table)
	}
	return out, err
}
