package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"

	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
)

// Group is a group with its members.
type Group struct {
	Name            string
	Users, Policies []string

	id string
}

// Policy is a policy with the groups that hold it.
type Policy struct {
	Name     string
	Document state.Policy
	Groups   []string
}

// Groups lists the groups by name.
func (s *Service) Groups(ctx context.Context, who iam.Principal) (groups []Group, err error) {
	if err := s.RequireAdmin(ctx, who, "iam:ListGroups", "group:*"); err != nil {
		return nil, err
	}
	err = s.readState(ctx, func(all *state.State) {
		members := map[string][]string{}
		for _, user := range slices.Sorted(maps.Keys(all.IAM.Users)) {
			for _, group := range all.IAM.Users[user].Groups {
				members[group] = append(members[group], user)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(all.IAM.Groups)) {
			g := all.IAM.Groups[name]
			groups = append(groups, Group{name, members[name], slices.Clone(g.Policies), g.ID})
		}
	})
	return groups, err
}

// Group returns one group.
func (s *Service) Group(ctx context.Context, who iam.Principal, name string) (Group, error) {
	groups, err := s.Groups(ctx, who)
	if err != nil {
		return Group{}, err
	} else if i := slices.IndexFunc(groups, func(g Group) bool { return g.Name == name }); i >= 0 {
		return groups[i], nil
	}
	return Group{}, doesNotExist("group", name)
}

// CreateGroup makes an empty group.
func (s *Service) CreateGroup(ctx context.Context, who iam.Principal, name string) error {
	const action = "iam:CreateGroup"
	if err := s.RequireAdmin(ctx, who, action, "group:"+name); err != nil {
		return err
	} else if err := iam.CheckName("groupName", name); err != nil {
		return err
	}
	return s.changeIAM(ctx, who, action, "group:"+name, state.IAMCommand{Name: name, AddGroup: &state.Group{ID: rand.Text()}})
}

// DeleteGroup forgets a group. Its members lose its policies.
func (s *Service) DeleteGroup(ctx context.Context, who iam.Principal, name string) error {
	const action = "iam:DeleteGroup"
	if err := s.RequireAdmin(ctx, who, action, "group:"+name); err != nil {
		return err
	}
	g, err := s.Group(ctx, who, name)
	if err != nil {
		return err
	}
	return s.changeIAM(ctx, who, action, "group:"+name, state.IAMCommand{Name: name, DeleteGroup: g.id})
}

// SetMember adds a user to a group, or removes them.
func (s *Service) SetMember(ctx context.Context, who iam.Principal, user, group string, member bool) error {
	e, c := audit.Event{Action: "iam:AddUserToGroup", Resource: "group:" + group, Query: "user:" + user}, state.IAMCommand{Name: user, Join: group}
	if !member {
		e.Action, c.Join, c.Leave = "iam:RemoveUserFromGroup", "", group
	}
	return s.changeAsAdmin(ctx, who, e, c, iam.CheckName("groupName", group))
}

// SetAttached gives a group a policy, or takes it away.
func (s *Service) SetAttached(ctx context.Context, who iam.Principal, group, policy string, attached bool) error {
	e, c := audit.Event{Action: "iam:AttachGroupPolicy", Resource: "group:" + group, Query: "policy:" + policy}, state.IAMCommand{Name: group, Attach: policy}
	if !attached {
		e.Action, c.Attach, c.Detach = "iam:DetachGroupPolicy", "", policy
	}
	return s.changeAsAdmin(ctx, who, e, c, iam.CheckName("policyName", policy))
}

// changeAsAdmin carries out a command, unless who is no admin or the request has a mistake.
func (s *Service) changeAsAdmin(ctx context.Context, who iam.Principal, e audit.Event, c state.IAMCommand, mistake error) error {
	if err := cmp.Or(s.RequireAdmin(ctx, who, e.Action, e.Resource), mistake); err != nil {
		return err
	}
	return s.audit(ctx, who, e, s.applyCommand(ctx, state.Command{IAM: &c}))
}

// Policies lists the policies by name, the built-in one among them.
func (s *Service) Policies(ctx context.Context, who iam.Principal) (policies []Policy, err error) {
	if err := s.RequireAdmin(ctx, who, "iam:ListPolicies", "policy:*"); err != nil {
		return nil, err
	}
	err = s.readState(ctx, func(all *state.State) {
		holders := map[string][]string{}
		for _, group := range slices.Sorted(maps.Keys(all.IAM.Groups)) {
			for _, policy := range all.IAM.Groups[group].Policies {
				holders[policy] = append(holders[policy], group)
			}
		}
		documents := map[string]*state.Policy{state.AdministratorAccess: &iam.Administrator}
		maps.Copy(documents, all.IAM.Policies)
		for _, name := range slices.Sorted(maps.Keys(documents)) {
			policies = append(policies, Policy{name, *documents[name], holders[name]})
		}
	})
	return policies, err
}

// Policy returns one policy.
func (s *Service) Policy(ctx context.Context, who iam.Principal, name string) (Policy, error) {
	policies, err := s.Policies(ctx, who)
	if err != nil {
		return Policy{}, err
	} else if i := slices.IndexFunc(policies, func(p Policy) bool { return p.Name == name }); i >= 0 {
		return policies[i], nil
	}
	return Policy{}, doesNotExist("policy", name)
}

// PutPolicy makes a policy or, with replace, changes one.
func (s *Service) PutPolicy(ctx context.Context, who iam.Principal, name string, document []byte, replace bool) error {
	policy, mistake := iam.ParsePolicy(document)
	checked, err := json.Marshal(policy)
	if err != nil {
		return err
	}
	e := audit.Event{Action: "iam:CreatePolicy", Resource: "policy:" + name, Query: string(checked)}
	if replace {
		e.Action = "iam:UpdatePolicy"
	}
	c := state.IAMCommand{Name: name, PutPolicy: &state.PutPolicy{Policy: policy, Replace: replace}}
	return s.changeAsAdmin(ctx, who, e, c, cmp.Or(iam.CheckName("name", name), mistake))
}

// DeletePolicy forgets a policy that no group holds.
func (s *Service) DeletePolicy(ctx context.Context, who iam.Principal, name string) error {
	const action = "iam:DeletePolicy"
	if err := s.RequireAdmin(ctx, who, action, "policy:"+name); err != nil {
		return err
	} else if _, err := s.Policy(ctx, who, name); err != nil {
		return err
	}
	return s.changeIAM(ctx, who, action, "policy:"+name, state.IAMCommand{Name: name, DeletePolicy: true})
}
