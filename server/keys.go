package server

import (
	"context"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/sdk/client"
)

// OfKey is a request for one key.
type OfKey struct {
	ID string `path:"keyId"`
}

func (a api) keyRoutes() {
	keys := directory[service.Key, client.Key]{get: a.hub.Key, show: keyOf}
	handle(a, route{"GET /admin/kms/list", "listKeys", "List the keys for stored secrets", admin},
		func(ctx context.Context, who iam.Principal, _ *none) ([]client.Key, error) {
			all, err := a.hub.Keys(ctx, who)
			return showEach(all, keyOf), err
		})
	handle(a, route{"GET /admin/kms/status/{keyId}", "getKey", "Show a key's versions, and what each wraps", admin},
		func(ctx context.Context, who iam.Principal, in *OfKey) (client.Key, error) {
			return keys.after(ctx, who, in.ID, nil)
		})
	handle(a, route{"POST /admin/kms/create", "createKey", "Make a key; 409 if the name is taken", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[client.NewKey]) (client.Key, error) {
			return keys.after(ctx, who, in.Body.KeyID, a.hub.CreateKey(ctx, who, in.Body.KeyID))
		})
	handle(a, route{"POST /admin/kms/rotate/{keyId}", "rotateKey", "Give a key a new version, and wrap what it holds anew", admin},
		func(ctx context.Context, who iam.Principal, in *OfKey) (client.Key, error) {
			return keys.after(ctx, who, in.ID, a.hub.RotateKey(ctx, who, in.ID))
		})
	handle(a, route{"POST /admin/kms/use/{keyId}", "useKey", "Move all stored secrets to a key", admin},
		func(ctx context.Context, who iam.Principal, in *OfKey) (client.Key, error) {
			return keys.after(ctx, who, in.ID, a.hub.UseKey(ctx, who, in.ID))
		})
}

func keyOf(k service.Key) client.Key {
	out := client.Key{KeyID: k.ID, InUse: k.InUse}
	for i, v := range k.Versions {
		out.Versions = append(out.Versions, client.KeyVersion{Version: i + 1, CreatedAt: v.Created, Wraps: v.Wraps})
	}
	return out
}
