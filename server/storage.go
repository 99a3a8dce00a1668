package server

import (
	"context"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk/client"
)

func (a api) storageRoutes() {
	handle(a, route{"GET /admin/config/storage", "getStorage", "Show where the cluster keeps its files", admin}, a.storage)
	handle(a, route{"POST /admin/config/storage", "setStorage", "Keep new files in S3 or in a shared folder, once every node has tried it", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[client.StorageLocation]) (client.Storage, error) {
			return a.setStorage(ctx, who, new(state.Location(in.Body)))
		})
	handle(a, route{"DELETE /admin/config/storage", "resetStorage", "Keep new files in each node's data directory", admin},
		func(ctx context.Context, who iam.Principal, _ *none) (client.Storage, error) {
			return a.setStorage(ctx, who, nil)
		})
}

func (a api) setStorage(ctx context.Context, who iam.Principal, to *state.Location) (client.Storage, error) {
	if err := a.hub.SetStorage(ctx, who, to); err != nil {
		return client.Storage{}, err
	}
	return a.storage(ctx, who, nil)
}

func (a api) storage(ctx context.Context, who iam.Principal, _ *none) (client.Storage, error) {
	now, err := a.hub.Storage(ctx, who)
	out := client.Storage{Shared: now.Present != nil, Former: []client.Store{}, Unmoved: now.Unmoved, Problem: now.Problem}
	if out.Shared {
		out.Store = storeOf(*now.Present)
	}
	for _, store := range now.Former {
		out.Former = append(out.Former, storeOf(store))
	}
	return out, err
}

func storeOf(s state.Store) client.Store {
	return client.Store{StorageLocation: client.StorageLocation(s.Location), Folder: s.String() + "/" + s.ID}
}
