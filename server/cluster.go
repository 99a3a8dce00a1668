package server

import (
	"context"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/sdk/client"
)

// OfNode is a request for one node.
type OfNode struct {
	Node string `path:"node" doc:"Its name or its id"`
}

func (a api) clusterRoutes() {
	handle(a, route{"GET /admin/cluster", "getTopology", "Show the nodes, the leader and the quorum; needs no quorum", admin},
		func(ctx context.Context, who iam.Principal, _ *none) (client.Topology, error) {
			t, err := a.hub.Topology(ctx, who)
			return topologyOf(t), err
		})
	list := func(has func(service.Member) bool) func(context.Context, iam.Principal, *none) ([]client.Node, error) {
		return func(ctx context.Context, who iam.Principal, _ *none) ([]client.Node, error) {
			t, err := a.hub.Topology(ctx, who)
			nodes := []client.Node{}
			for _, m := range t.Members {
				if has(m) {
					nodes = append(nodes, nodeOf(m))
				}
			}
			return nodes, err
		}
	}
	handle(a, route{"GET /admin/nodes/masters", "listMasters", "List the nodes that vote; needs no quorum", admin}, list(func(m service.Member) bool { return m.Master }))
	handle(a, route{"GET /admin/nodes/workers", "listWorkers", "List the nodes that run flows; needs no quorum", admin}, list(func(m service.Member) bool { return m.Worker }))
	handle(a, route{"GET /admin/cluster/nodes/{node}/log", "getNodeLog", "Show the end of a node's own log; needs no quorum", admin},
		func(ctx context.Context, who iam.Principal, in *struct {
			OfNode
			Lines int `query:"lines" default:"200" minimum:"1" maximum:"2000"`
		}) (client.NodeLog, error) {
			lines, err := a.hub.NodeLog(ctx, who, in.Node, in.Lines)
			return client.NodeLog{Lines: lines}, err
		})

	handle(a, route{"GET /admin/cluster/maintenance", "getMaintenance", "Say whether new jobs are refused", user},
		func(ctx context.Context, _ iam.Principal, _ *none) (client.Maintenance, error) {
			enabled, err := a.hub.Maintenance(ctx)
			return client.Maintenance{Enabled: enabled}, err
		})
	handle(a, route{"POST /admin/cluster/maintenance", "setMaintenance", "Refuse new jobs on every node, or take them again", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[client.Maintenance]) (client.Maintenance, error) {
			return in.Body, a.hub.SetMaintenance(ctx, who, in.Body.Enabled)
		})

	change := func(r route, act func(context.Context, iam.Principal, string) (service.Member, error)) {
		handle(a, r, func(ctx context.Context, who iam.Principal, in *OfNode) (client.Node, error) {
			m, err := act(ctx, who, in.Node)
			return nodeOf(m), err
		})
	}
	change(route{"POST /admin/cluster/nodes/{node}/drain", "drainNode", "Move a node's work to others, and give it no more", admin}, a.hub.DrainNode)
	change(route{"POST /admin/cluster/nodes/{node}/undrain", "undrainNode", "Let a drained node take work again", admin}, a.hub.UndrainNode)
	change(route{"POST /admin/cluster/nodes/{node}/leave", "leaveNode", "Have a running node hand on its work, leave and exit; waits up to 30 s", admin}, a.hub.LeaveNode)
	change(route{"DELETE /admin/cluster/nodes/{node}", "removeNode", "Remove a dead node", admin}, a.hub.RemoveNode)
}

func topologyOf(t service.Topology) client.Topology {
	out := client.Topology{
		ClusterID: t.Cluster, Quorum: t.Leader != "" && t.Spare >= 0, SpareMasters: t.Spare, Warning: t.Warning, Maintenance: t.Maintenance,
		Nodes: showEach(t.Members, nodeOf),
	}
	for _, m := range t.Members {
		if m.ID == t.Self {
			out.AnsweredBy = m.Name
		}
		if m.Leads {
			out.Leader = m.Name
		}
	}
	return out
}

func nodeOf(m service.Member) client.Node {
	out := client.Node{ID: m.ID, Name: m.Name, Address: m.Address, Version: m.Version, Leader: m.Leads, Status: nodeStatus(m), Jobs: m.Jobs, Roles: []string{}}
	if m.Master {
		out.Roles = append(out.Roles, "master")
	}
	if m.Worker {
		out.Roles = append(out.Roles, "worker")
	}
	if m.Answered {
		out.RaftLag = &m.Lag
	}
	return out
}

func nodeStatus(m service.Member) string {
	switch {
	case m.Removed:
		return client.NodeRemoved
	case m.DiskFull:
		return client.NodeDiskFull
	case m.Starting:
		return client.NodeStarting
	case m.Down:
		return client.NodeDown
	case !m.Answered:
		return client.NodeUnreachable
	case m.Stopping:
		return client.NodeStopping
	case m.Leaving:
		return client.NodeLeaving
	case m.Drained && m.Jobs > 0:
		return client.NodeDraining
	case m.Drained:
		return client.NodeDrained
	}
	return client.NodeUp
}
