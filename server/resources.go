package server

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk/client"
)

// Identified is a request for one connection or catalog.
type Identified struct {
	ID string `path:"id"`
}

// resourceForm is how the API spells one kind of resource: In in requests, and Out in answers.
type resourceForm[In, Out any] struct {
	kind, title string
	// idField and settingsField name the fields of In that read gives as the name and the settings.
	idField, settingsField string
	read                   func(In) (service.ResourceEdit, json.RawMessage)
	show                   func(service.Resource, *client.Edited) Out
}

func (a api) resourceRoutes() {
	resourceForm[client.ConnectionEdit, client.Connection]{
		kind: state.Connection, title: "Connection", idField: "id", settingsField: "properties",
		read: func(c client.ConnectionEdit) (service.ResourceEdit, json.RawMessage) {
			return service.ResourceEdit{
				Registered:  flow.Registered{Name: cmp.Or(c.ConnectionID, c.ID), Type: c.Type, MachineRole: c.UseMachineRole},
				Description: c.Description, Positions: c.Positions, DryRun: c.DryRun,
			}, c.Properties
		},
		show: func(r service.Resource, e *client.Edited) client.Connection {
			return client.Connection{
				ID: r.Name, ConnectionID: r.Name, Type: r.Type, Properties: r.Properties, Description: r.Description,
				UseMachineRole: r.MachineRole, UpdatedAt: r.Updated, Edit: e,
			}
		},
	}.routes(a)
	resourceForm[client.CatalogEdit, client.Catalog]{
		kind: state.Catalog, title: "Catalog", idField: "name", settingsField: "config",
		read: func(c client.CatalogEdit) (service.ResourceEdit, json.RawMessage) {
			return service.ResourceEdit{Registered: flow.Registered{Name: c.Name, MachineRole: c.UseMachineRole}, Description: c.Description, DryRun: c.DryRun}, c.Config
		},
		show: func(r service.Resource, e *client.Edited) client.Catalog {
			return client.Catalog{
				Name: r.Name, Config: r.Properties, Description: r.Description, UseMachineRole: r.MachineRole,
				Embedded: r.Embedded, UpdatedAt: r.Updated, Edit: e,
			}
		},
	}.routes(a)
}

func (f resourceForm[In, Out]) routes(a api) {
	all := "/admin/" + f.kind + "s"
	one := all + "/{id}"
	handle(a, route{"GET " + all, "list" + f.title + "s", "List the " + f.kind + "s that the caller may use", user},
		func(ctx context.Context, who iam.Principal, _ *none) ([]Out, error) {
			list, err := a.hub.Resources(ctx, who, f.kind)
			out := make([]Out, len(list))
			for i, r := range list {
				out[i] = f.show(r, nil)
			}
			return out, err
		})
	handle(a, route{"GET " + one, "get" + f.title, "Show a " + f.kind + ", without its secrets", user},
		func(ctx context.Context, who iam.Principal, in *Identified) (Out, error) {
			r, err := a.hub.Resource(ctx, who, f.kind, in.ID)
			return f.show(r, nil), err
		})
	handle(a, route{"POST " + all, "create" + f.title, "Register a " + f.kind + "; 409 if its name is taken", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[In]) (Out, error) {
			return f.save(ctx, a, who, "", in.Body)
		})
	handle(a, route{"PUT " + one, "update" + f.title, "Replace a " + f.kind + "'s settings; *** keeps a secret", admin},
		func(ctx context.Context, who iam.Principal, in *struct {
			Identified
			Body In
		}) (Out, error) {
			return f.save(ctx, a, who, in.ID, in.Body)
		})
	handle(a, route{"DELETE " + one, "delete" + f.title, "Forget a " + f.kind + " that nothing uses", admin},
		func(ctx context.Context, who iam.Principal, in *Identified) (none, error) {
			return none{}, a.hub.DeleteResource(ctx, who, f.kind, in.ID)
		})
	handle(a, route{"POST " + all + "/test", "test" + f.title, "Reach a " + f.kind + " and sign in; an admin may give settings that are not saved", user},
		func(ctx context.Context, who iam.Principal, in *withBody[In]) (client.TestResult, error) {
			return f.test(ctx, a, who, in.Body)
		})
	handle(a, route{"GET " + one + "/datasets", "discover" + f.title, "List the topics, tables or buckets behind a " + f.kind, user},
		func(ctx context.Context, who iam.Principal, in *Identified) ([]client.Dataset, error) {
			found, err := a.hub.Discover(ctx, who, service.Probe{Kind: f.kind, Name: in.ID})
			out := make([]client.Dataset, len(found))
			for i, d := range found {
				out[i] = client.Dataset(d)
			}
			return out, err
		})
}

// save makes a resource, or edits the one that id names.
func (f resourceForm[In, Out]) save(ctx context.Context, a api, who iam.Principal, id string, body In) (out Out, err error) {
	e, raw := f.read(body)
	if id != "" && e.Name != "" && e.Name != id {
		return out, &iam.FieldError{Field: f.idField, Problem: "a " + f.kind + " cannot be renamed; leave this out"}
	}
	settings, err := requiredDocument(f.settingsField, raw)
	if err != nil {
		return out, err
	}
	e.Kind, e.Name, e.Create, e.Properties = f.kind, cmp.Or(id, e.Name), id == "", *settings
	edited, err := a.hub.SaveResource(ctx, who, e)
	if err != nil || e.DryRun {
		return f.show(service.Resource{Name: e.Name, Type: e.Type, Properties: settings.Shown()}, new(editedOf(edited))), err
	}
	r, err := a.hub.Resource(ctx, who, f.kind, e.Name)
	return f.show(r, new(editedOf(edited))), err
}

func (f resourceForm[In, Out]) test(ctx context.Context, a api, who iam.Principal, body In) (client.TestResult, error) {
	e, raw := f.read(body)
	target := service.Probe{Kind: f.kind, Name: e.Name}
	if settings, err := documentOf(f.settingsField, raw); err != nil {
		return client.TestResult{}, err
	} else if settings != nil {
		e.Kind, e.Name, e.Properties = f.kind, cmp.Or(e.Name, "draft"), *settings
		target.Name, target.Draft = e.Name, &e.Registered
	} else if e.Name == "" {
		return client.TestResult{}, &iam.FieldError{Field: f.idField, Problem: "is missing; add it"}
	}
	failure, err := a.hub.Test(ctx, who, target)
	if failure != nil {
		return client.TestResult{Error: failure.Error()}, err
	}
	return client.TestResult{Success: true}, err
}
