package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
)

// The statuses of a node. The first that applies is shown.
const (
	// NodeDown is the leader's verdict. NodeUnreachable says only that the node did not answer just now.
	NodeDown        = "DOWN"
	NodeUnreachable = "UNREACHABLE"
	NodeDiskFull    = "DISK_FULL"
	NodeStarting    = "STARTING"
	NodeStopping    = "STOPPING"
	NodeLeaving     = "LEAVING"
	// NodeDraining is a drained node that still has jobs.
	NodeDraining = "DRAINING"
	NodeDrained  = "DRAINED"
	NodeUp       = "UP"
	// NodeRemoved is seen only in the answer to the request that removed the node.
	NodeRemoved = "REMOVED"
)

// Node is a member of the cluster.
type Node struct {
	ID      string   `json:"id" doc:"Belongs to one data directory"`
	Name    string   `json:"name" doc:"Its --node-id"`
	Address string   `json:"address" doc:"Where other nodes reach it; empty for a lone node"`
	Roles   []string `json:"roles"`
	Version string   `json:"version"`
	Leader  bool     `json:"leader"`
	Status  string   `json:"status" enum:"UP,DRAINED,DRAINING,LEAVING,STOPPING,STARTING,DISK_FULL,UNREACHABLE,DOWN,REMOVED"`
	RaftLag *uint64  `json:"raftLag,omitempty" doc:"Entries of the log that it has yet to apply; absent if it did not answer"`
	Jobs    int      `json:"jobs" doc:"The running jobs that it coordinates"`
}

// Topology is the cluster as one node sees it.
type Topology struct {
	ClusterID    string `json:"clusterId"`
	AnsweredBy   string `json:"answeredBy" doc:"A node's name"`
	Leader       string `json:"leader" doc:"A node's name; empty while there is none"`
	Quorum       bool   `json:"quorum"`
	SpareMasters int    `json:"spareMasters" doc:"How many more masters may fail; negative without a quorum"`
	Warning      string `json:"warning,omitempty"`
	Maintenance  bool   `json:"maintenance"`
	Nodes        []Node `json:"nodes"`
}

// Maintenance says whether new jobs are refused.
type Maintenance struct {
	Enabled bool `json:"enabled"`
}

// NodeLog is the end of a server's own log.
type NodeLog struct {
	Lines []string `json:"lines"`
}

func nodePath(name string) string { return "/admin/cluster/nodes/" + url.PathEscape(name) }

// Topology describes the cluster, also without a quorum.
func (c *Client) Topology(ctx context.Context) (Topology, error) {
	return ask[Topology](ctx, c, http.MethodGet, "/admin/cluster", nil)
}

// NodeLog returns the last lines of a node's log. Here and below, a node is given by its name or its id.
func (c *Client) NodeLog(ctx context.Context, node string, lines int) (NodeLog, error) {
	return ask[NodeLog](ctx, c, http.MethodGet, fmt.Sprint(nodePath(node), "/log?lines=", lines), nil)
}

// Maintenance says whether the cluster is in maintenance mode.
func (c *Client) Maintenance(ctx context.Context) (Maintenance, error) {
	return ask[Maintenance](ctx, c, http.MethodGet, "/admin/cluster/maintenance", nil)
}

// SetMaintenance turns maintenance mode on or off.
func (c *Client) SetMaintenance(ctx context.Context, enabled bool) (Maintenance, error) {
	return ask[Maintenance](ctx, c, http.MethodPost, "/admin/cluster/maintenance", Maintenance{enabled})
}

// DrainNode has a node's work moved to others, and returns at once.
func (c *Client) DrainNode(ctx context.Context, node string) (Node, error) {
	return ask[Node](ctx, c, http.MethodPost, nodePath(node)+"/drain", nil)
}

// UndrainNode lets a node take work again, and calls off its leaving.
func (c *Client) UndrainNode(ctx context.Context, node string) (Node, error) {
	return ask[Node](ctx, c, http.MethodPost, nodePath(node)+"/undrain", nil)
}

// LeaveNode has a running node hand on its work, leave the cluster and exit. If that takes long,
// the node's status is not [NodeRemoved] yet; it leaves all the same.
func (c *Client) LeaveNode(ctx context.Context, node string) (Node, error) {
	return ask[Node](ctx, c, http.MethodPost, nodePath(node)+"/leave", nil)
}

// RemoveNode ends the membership of a dead node.
func (c *Client) RemoveNode(ctx context.Context, node string) (Node, error) {
	return ask[Node](ctx, c, http.MethodDelete, nodePath(node), nil)
}
