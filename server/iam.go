package server

import (
	"context"
	"encoding/json"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/sdk/client"
)

// namedWith is a request with a name in its path, and a body.
type namedWith[T any] struct {
	Name string `path:"name"`
	Body T
}

// directory is how the API lists, shows and deletes one kind of thing.
type directory[Item, Out any] struct {
	path, title, plural string
	access              access
	listing, deletion   string

	list   func(context.Context, iam.Principal) ([]Item, error)
	get    func(context.Context, iam.Principal, string) (Item, error)
	delete func(context.Context, iam.Principal, string) error
	show   func(Item) Out
}

func (d directory[Item, Out]) routes(a api) {
	handle(a, route{"GET " + d.path, "list" + d.plural, d.listing, d.access}, func(ctx context.Context, who iam.Principal, _ *none) ([]Out, error) {
		items, err := d.list(ctx, who)
		return showEach(items, d.show), err
	})
	handle(a, route{"GET " + d.path + "/{name}", "get" + d.title, "Show one of those listed", d.access}, func(ctx context.Context, who iam.Principal, in *Named) (Out, error) {
		return d.after(ctx, who, in.Name, nil)
	})
	handle(a, route{"DELETE " + d.path + "/{name}", "delete" + d.title, d.deletion, d.access}, func(ctx context.Context, who iam.Principal, in *Named) (none, error) {
		return none{}, d.delete(ctx, who, in.Name)
	})
}

// after shows an item, unless a change to it has failed.
func (d directory[Item, Out]) after(ctx context.Context, who iam.Principal, name string, failed error) (out Out, _ error) {
	if failed != nil {
		return out, failed
	}
	item, err := d.get(ctx, who, name)
	return d.show(item), err
}

func showEach[Item, Out any](items []Item, show func(Item) Out) []Out {
	out := make([]Out, len(items))
	for i, item := range items {
		out[i] = show(item)
	}
	return out
}

// neverNull makes a list that JSON writes as [].
func neverNull(names []string) []string { return append([]string{}, names...) }

func (a api) iamRoutes() {
	a.loginRoutes()
	a.oidcRoutes()
	a.userRoutes()
	a.groupRoutes()
	a.policyRoutes()
	a.accessKeyRoutes()
	a.keyRoutes()
}

func userOf(u service.User) client.User {
	return client.User{Username: u.Name, IsAdmin: u.Admin, Groups: neverNull(u.Groups), Issuer: u.Issuer, CreatedAt: u.Created}
}

func (a api) userRoutes() {
	users := directory[service.User, client.User]{
		path: "/admin/iam/users", title: "User", plural: "Users", access: admin,
		listing: "List the users", deletion: "Delete a user who owns no flow, with their sessions and access keys",
		list: a.hub.Users, get: a.hub.User, delete: a.hub.DeleteUser, show: userOf,
	}
	users.routes(a)
	handle(a, route{"POST " + users.path, "createUser", "Make a user; 409 if the name is taken", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[client.Login]) (client.User, error) {
			return users.after(ctx, who, in.Body.Username, a.hub.CreateUser(ctx, who, in.Body.Username, in.Body.Password))
		})
	handle(a, route{"PUT " + users.path + "/{name}/password", "resetPassword", "Set a user's password, and end their sessions", admin},
		func(ctx context.Context, who iam.Principal, in *namedWith[client.NewPassword]) (none, error) {
			return none{}, a.hub.ResetPassword(ctx, who, in.Name, in.Body.Password)
		})
}

func (a api) groupRoutes() {
	groups := directory[service.Group, client.Group]{
		path: "/admin/iam/groups", title: "Group", plural: "Groups", access: admin,
		listing: "List the groups", deletion: "Delete a group; its users lose its policies",
		list: a.hub.Groups, get: a.hub.Group, delete: a.hub.DeleteGroup,
		show: func(g service.Group) client.Group {
			return client.Group{GroupName: g.Name, Users: neverNull(g.Users), Policies: neverNull(g.Policies)}
		},
	}
	groups.routes(a)
	handle(a, route{"POST " + groups.path, "createGroup", "Make a group; 409 if the name is taken", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[client.NewGroup]) (client.Group, error) {
			return groups.after(ctx, who, in.Body.GroupName, a.hub.CreateGroup(ctx, who, in.Body.GroupName))
		})
	membership := func(r route, member bool) {
		handle(a, r, func(ctx context.Context, who iam.Principal, in *withBody[client.Membership]) (none, error) {
			return none{}, a.hub.SetMember(ctx, who, in.Body.Username, in.Body.GroupName, member)
		})
	}
	membership(route{"POST /admin/iam/add-user-to-group", "addUserToGroup", "Add a user to a group", admin}, true)
	membership(route{"POST /admin/iam/remove-user-from-group", "removeUserFromGroup", "Remove a user from a group", admin}, false)
	attachment := func(r route, attached bool) {
		handle(a, r, func(ctx context.Context, who iam.Principal, in *withBody[client.Attachment]) (none, error) {
			return none{}, a.hub.SetAttached(ctx, who, in.Body.GroupName, in.Body.PolicyName, attached)
		})
	}
	attachment(route{"POST /admin/iam/attach-group-policy", "attachGroupPolicy", "Give a group a policy", admin}, true)
	attachment(route{"POST /admin/iam/detach-group-policy", "detachGroupPolicy", "Take a policy from a group", admin}, false)
}

func (a api) policyRoutes() {
	policies := directory[service.Policy, client.Policy]{
		path: "/admin/iam/policies", title: "Policy", plural: "Policies", access: admin,
		listing: "List the policies", deletion: "Delete a policy that no group holds",
		list: a.hub.Policies, get: a.hub.Policy, delete: a.hub.DeletePolicy,
		show: func(p service.Policy) client.Policy {
			document, _ := json.Marshal(p.Document) // it holds only strings
			return client.Policy{Name: p.Name, Document: document, Groups: neverNull(p.Groups)}
		},
	}
	policies.routes(a)
	put := func(ctx context.Context, who iam.Principal, name string, document json.RawMessage, replace bool) (client.Policy, error) {
		if text := ""; json.Unmarshal(document, &text) == nil {
			document = []byte(text)
		}
		return policies.after(ctx, who, name, a.hub.PutPolicy(ctx, who, name, document, replace))
	}
	handle(a, route{"POST " + policies.path, "createPolicy", "Make a policy; 409 if another has the name", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[client.PolicyEdit]) (client.Policy, error) {
			return put(ctx, who, in.Body.Name, in.Body.Document, false)
		})
	handle(a, route{"PUT " + policies.path + "/{name}", "updatePolicy", "Replace a policy's document", admin},
		func(ctx context.Context, who iam.Principal, in *namedWith[client.PolicyEdit]) (client.Policy, error) {
			if in.Body.Name != "" && in.Body.Name != in.Name {
				return client.Policy{}, &iam.FieldError{Field: "name", Problem: "differs from the path's; a policy cannot be renamed"}
			}
			return put(ctx, who, in.Name, in.Body.Document, true)
		})
}

func (a api) accessKeyRoutes() {
	keys := directory[service.AccessKey, client.AccessKey]{
		path: "/admin/iam/keys", title: "AccessKey", plural: "AccessKeys", access: user,
		listing: "List the caller's access keys or, for an admin, all", deletion: "Revoke an access key",
		list: a.hub.AccessKeys, get: a.hub.AccessKey, delete: a.hub.DeleteAccessKey,
		show: func(k service.AccessKey) client.AccessKey {
			return client.AccessKey{AccessKeyID: k.ID, SecretAccessKey: k.Secret, Token: k.Token, Username: k.User, CreatedAt: k.Created, ExpiresAt: k.Expires}
		},
	}
	keys.routes(a)
	handle(a, route{"POST " + keys.path, "createAccessKey", "Make an access key, and show its secret once; only an admin may make another user's", user},
		func(ctx context.Context, who iam.Principal, in *withBody[client.NewAccessKey]) (client.AccessKey, error) {
			key, err := a.hub.CreateAccessKey(ctx, who, in.Body.Username, in.Body.ExpiresAt)
			return keys.show(key), err
		})
}
