package client

import (
	"context"
	"net/http"
)

// StorageLocation is a prefix in S3, or a folder that all nodes share.
type StorageLocation struct {
	ConnectionID string `json:"connectionId,omitempty" doc:"A registered S3 connection."`
	S3Prefix     string `json:"s3Prefix,omitempty" doc:"Such as s3://bucket/runnel."`
	Path         string `json:"path,omitempty" doc:"In place of the other two: a folder that every node has at this path."`
}

// Store is a location that holds a cluster's files.
type Store struct {
	StorageLocation
	Folder string `json:"folder,omitempty" doc:"The cluster's own folder there."`
}

// Storage says where a cluster keeps its spools, rejects and logs.
type Storage struct {
	Shared bool `json:"shared" doc:"If not, each file is in the data directory of the node that wrote it."`
	Store
	Former  []Store        `json:"former" doc:"Earlier stores that still hold files."`
	Unmoved map[string]int `json:"unmoved" doc:"The number of files that checkpoints name and that have yet to move, by where they were written."`
	Problem string         `json:"problem,omitempty" doc:"Why the node that answered cannot use the store."`
}

const storagePath = "/admin/config/storage"

// Storage returns where the cluster keeps its files. It is for admins.
func (c *Client) Storage(ctx context.Context) (Storage, error) {
	return ask[Storage](ctx, c, http.MethodGet, storagePath, nil)
}

// SetStorage switches the whole cluster to a location, unless a node cannot use that.
func (c *Client) SetStorage(ctx context.Context, to StorageLocation) (Storage, error) {
	return ask[Storage](ctx, c, http.MethodPost, storagePath, to)
}

// ResetStorage makes each node keep new files in its own data directory.
func (c *Client) ResetStorage(ctx context.Context) (Storage, error) {
	return ask[Storage](ctx, c, http.MethodDelete, storagePath, nil)
}
