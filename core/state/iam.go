package state

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

const (
	// AdministratorAccess is the built-in policy. Whoever holds it is an admin.
	AdministratorAccess = "AdministratorAccess"
	// AdminGroup is made with the first user, and holds AdministratorAccess.
	AdminGroup = "admins"
)

// IAM says who may sign in, and what they may do. Whatever one of its parts names
// exists. Times are epoch ms.
type IAM struct {
	Users      map[string]*User      `json:"users,omitempty"`
	Groups     map[string]*Group     `json:"groups,omitempty"`
	Policies   map[string]*Policy    `json:"policies,omitempty"`
	AccessKeys map[string]*AccessKey `json:"accessKeys,omitempty"`
	Sessions   map[string]*Session   `json:"sessions,omitempty"`
}

// User is a person or a program. It has either a Password or a Subject.
type User struct {
	// ID tells the user from earlier and later ones of the same name.
	ID string `json:"id"`
	// Password is a hash.
	Password string `json:"password,omitempty"`
	// Subject is who they are at an OIDC provider.
	Subject Subject  `json:"subject,omitzero"`
	Groups  []string `json:"groups,omitempty"`
	Created int64    `json:"created"`
}

// Group gives its members policies.
type Group struct {
	ID       string   `json:"id"`
	Policies []string `json:"policies,omitempty"`
}

// Policy is a checked policy document. It is replaced whole, never changed in place.
type Policy struct {
	Version   string      `json:"Version,omitempty"`
	Statement []Statement `json:"Statement"`
}

// Statement allows or denies actions on resources. Both are patterns.
type Statement struct {
	Sid      string   `json:"Sid,omitempty"`
	Effect   string   `json:"Effect"`
	Action   []string `json:"Action"`
	Resource []string `json:"Resource"`
}

// IAMCommand is one change to the user, group, policy, access key or session called Name.
type IAMCommand struct {
	Name string `json:"name"`

	// FirstAdmin does nothing once there are users.
	FirstAdmin *User `json:"firstAdmin,omitempty"`
	AddUser    *User `json:"addUser,omitempty"`
	// DeleteUser and DeleteGroup hold its id.
	DeleteUser  string       `json:"deleteUser,omitempty"`
	SetPassword *SetPassword `json:"setPassword,omitempty"`
	Identify    *Identify    `json:"identify,omitempty"`
	// Join and Leave name the user's group.
	Join  string `json:"join,omitempty"`
	Leave string `json:"leave,omitempty"`

	AddGroup    *Group `json:"addGroup,omitempty"`
	DeleteGroup string `json:"deleteGroup,omitempty"`
	// Attach and Detach name the group's policy.
	Attach string `json:"attach,omitempty"`
	Detach string `json:"detach,omitempty"`

	PutPolicy    *PutPolicy `json:"putPolicy,omitempty"`
	DeletePolicy bool       `json:"deletePolicy,omitempty"`

	AddAccessKey    *AccessKey `json:"addAccessKey,omitempty"`
	DeleteAccessKey bool       `json:"deleteAccessKey,omitempty"`

	OpenSession *OpenSession `json:"openSession,omitempty"`
	Refresh     *Refresh     `json:"refresh,omitempty"`
	EndSession  bool         `json:"endSession,omitempty"`
}

// PutPolicy makes a policy or, with Replace, changes one.
type PutPolicy struct {
	Policy  Policy `json:"policy"`
	Replace bool   `json:"replace,omitempty"`
}

// ErrMissing marks the refusal of a command that names what does not exist.
var ErrMissing = errors.New("does not exist")

func missing(kind, name string) error { return fmt.Errorf("the %s %.80q %w", kind, name, ErrMissing) }

func (s *State) applyIAM(c *IAMCommand) error {
	m := &s.IAM
	switch {
	case c.FirstAdmin != nil:
		m.firstAdmin(c.Name, *c.FirstAdmin)
	case len(m.Users) == 0:
		return conflictf("there are no users yet: start `runnel server` first, which makes the admin")
	case c.AddUser != nil:
		return m.addUser(c.Name, *c.AddUser)
	case c.DeleteUser != "":
		return s.deleteUser(c.Name, c.DeleteUser)
	case c.SetPassword != nil:
		return m.setPassword(c.Name, c.SetPassword)
	case c.Identify != nil:
		return m.identify(c.Name, c.Identify)
	case c.Join != "":
		return m.setMember(c.Name, c.Join, true)
	case c.Leave != "":
		return m.setMember(c.Name, c.Leave, false)
	case c.AddGroup != nil:
		return m.addGroup(c.Name, *c.AddGroup)
	case c.DeleteGroup != "":
		return m.deleteGroup(c.Name, c.DeleteGroup)
	case c.Attach != "":
		return m.setAttached(c.Name, c.Attach, true)
	case c.Detach != "":
		return m.setAttached(c.Name, c.Detach, false)
	case c.PutPolicy != nil:
		return m.putPolicy(c.Name, c.PutPolicy)
	case c.DeletePolicy:
		return m.deletePolicy(c.Name)
	case c.AddAccessKey != nil:
		return m.addAccessKey(c.Name, *c.AddAccessKey)
	case c.DeleteAccessKey:
		delete(m.AccessKeys, c.Name)
	case c.OpenSession != nil:
		return m.openSession(c.Name, c.OpenSession)
	case c.Refresh != nil:
		return m.refresh(c.Name, c.Refresh)
	case c.EndSession:
		delete(m.Sessions, c.Name)
	default:
		return errors.New("an empty command")
	}
	return nil
}

func (m *IAM) firstAdmin(name string, u User) {
	if len(m.Users) == 0 {
		u.Groups = []string{AdminGroup}
		put(&m.Users, name, u)
		put(&m.Groups, AdminGroup, Group{ID: u.ID, Policies: []string{AdministratorAccess}})
	}
}

func (m *IAM) addUser(name string, u User) error {
	if old := m.namesake(name); old == "" {
		put(&m.Users, name, u)
	} else if m.Users[old].ID != u.ID {
		return conflictf("the user %q exists already", old)
	}
	return nil
}

// namesake finds a user in any letter case, so that no Admin passes for the admin.
func (m *IAM) namesake(name string) string {
	for other := range m.Users {
		if strings.EqualFold(other, name) {
			return other
		}
	}
	return ""
}

func (s *State) deleteUser(name, id string) error {
	m := &s.IAM
	if u := m.Users[name]; u == nil || u.ID != id {
		return nil
	} else if err := m.keepAnAdmin(func(user, _ string) bool { return user == name }); err != nil {
		return err
	} else if err := s.disown(name); err != nil {
		return err
	}
	delete(m.Users, name)
	m.revoke(name)
	return nil
}

// keepAnAdmin refuses to lose the last membership that makes an admin of a user with a
// password. The provider's users do not count: it can drop them, or be down.
func (m *IAM) keepAnAdmin(lost func(user, group string) bool) error {
	var last string
	for _, name := range sortedKeys(m.Users) {
		for _, group := range m.Users[name].Groups {
			if m.Users[name].Password == "" || !slices.Contains(m.Groups[group].Policies, AdministratorAccess) {
				continue
			} else if !lost(name, group) {
				return nil
			}
			last = name
		}
	}
	if last == "" {
		return nil
	}
	return conflictf("%s is the last admin with a password: make another one first", last)
}

func (m *IAM) setMember(user, group string, member bool) error {
	u := m.Users[user]
	if u == nil {
		return missing("user", user)
	} else if m.Groups[group] == nil {
		return missing("group", group)
	} else if err := m.keepAnAdmin(func(u, g string) bool { return !member && u == user && g == group }); err != nil {
		return err
	}
	u.Groups = with(u.Groups, group, member)
	return nil
}

func (m *IAM) addGroup(name string, g Group) error {
	if old := m.Groups[name]; old == nil {
		put(&m.Groups, name, g)
	} else if old.ID != g.ID {
		return conflictf("the group %q exists already", name)
	}
	return nil
}

func (m *IAM) deleteGroup(name, id string) error {
	if g := m.Groups[name]; g == nil || g.ID != id {
		return nil
	} else if err := m.keepAnAdmin(func(_, group string) bool { return group == name }); err != nil {
		return err
	}
	for _, u := range m.Users {
		u.Groups = with(u.Groups, name, false)
	}
	delete(m.Groups, name)
	return nil
}

func (m *IAM) setAttached(group, policy string, attached bool) error {
	g := m.Groups[group]
	demotes := !attached && policy == AdministratorAccess
	if g == nil {
		return missing("group", group)
	} else if m.Policies[policy] == nil && policy != AdministratorAccess {
		return missing("policy", policy)
	} else if err := m.keepAnAdmin(func(_, g string) bool { return demotes && g == group }); err != nil {
		return err
	}
	g.Policies = with(g.Policies, policy, attached)
	return nil
}

var errBuiltIn = conflictf("%s is built in, and cannot be changed", AdministratorAccess)

func (m *IAM) putPolicy(name string, c *PutPolicy) error {
	switch old := m.Policies[name]; {
	case name == AdministratorAccess:
		return errBuiltIn
	case old == nil && c.Replace:
		return missing("policy", name)
	case old != nil && !c.Replace && !reflect.DeepEqual(*old, c.Policy):
		return conflictf("the policy %q exists already", name)
	}
	put(&m.Policies, name, c.Policy)
	return nil
}

// deletePolicy refuses one that is attached, since losing a Deny widens rights.
func (m *IAM) deletePolicy(name string) error {
	if name == AdministratorAccess {
		return errBuiltIn
	}
	for _, group := range sortedKeys(m.Groups) {
		if slices.Contains(m.Groups[group].Policies, name) {
			return conflictf("the policy %s is attached to the group %s: detach it first", name, group)
		}
	}
	delete(m.Policies, name)
	return nil
}

func put[V any](into *map[string]*V, key string, value V) {
	if *into == nil {
		*into = map[string]*V{}
	}
	(*into)[key] = &value
}

// with returns a new sorted set, with or without name.
func with(set []string, name string, in bool) []string {
	set = slices.DeleteFunc(slices.Clone(set), func(s string) bool { return s == name })
	if in {
		set = append(set, name)
	}
	slices.Sort(set)
	return set
}
