package service

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
)

// FirstUser is the admin that a server makes at its first start.
const FirstUser = "admin"

// User is a user without credentials.
type User struct {
	Name   string
	Admin  bool
	Groups []string
	// Issuer is set for a user of an OIDC provider.
	Issuer  string
	Created int64
}

// Secure comes before [Service.Serve]. It changes over from an old master key, if one is given,
// and makes the first user, if there is none. Given no password for that, it returns one.
func (s *Service) Secure(ctx context.Context, password, oldMasterKey string) (generated string, err error) {
	if err := s.enter(ctx); err != nil {
		return "", err
	} else if err := s.withQuorum(ctx, func() error { return s.changeMasterKey(ctx, oldMasterKey) }); err != nil {
		return "", err
	} else if err := s.checkMasterKey(); err != nil {
		return "", err
	}
	var users int
	if err := s.readState(ctx, func(all *state.State) { users = len(all.IAM.Users) }); err != nil || users > 0 {
		return "", err
	}
	if password == "" {
		generated = rand.Text()
		password = generated
	}
	u, err := s.newUser(ctx, "RUNNEL_ADMIN_PASSWORD", password)
	if err != nil {
		return "", err
	}
	err = s.withQuorum(ctx, func() error {
		// From here on, the state knows its master key.
		if _, _, err := s.versionInUse(); err != nil {
			return err
		}
		return s.applyCommand(ctx, state.Command{IAM: &state.IAMCommand{Name: FirstUser, FirstAdmin: u}})
	})
	// Of nodes that start at once, one makes the admin.
	if made, _ := s.storedUser(ctx, FirstUser); err != nil || made.ID != u.ID {
		return "", err
	}
	return generated, s.audit(ctx, iam.Local, audit.Event{Action: "iam:CreateUser", Resource: "user:" + FirstUser}, nil)
}

func (s *Service) newUser(ctx context.Context, field, password string) (*state.User, error) {
	hash, err := s.hashPassword(ctx, field, password)
	return &state.User{ID: rand.Text(), Password: hash, Created: time.Now().UnixMilli()}, err
}

func (s *Service) hashPassword(ctx context.Context, field, password string) (string, error) {
	if err := iam.CheckPassword(field, password); err != nil {
		return "", err
	}
	return s.logins.passwords.Hash(ctx, password)
}

func (s *Service) readState(ctx context.Context, read func(*state.State)) error {
	node, err := s.own(ctx, false)
	if err == nil {
		node.View(read)
	}
	return err
}

func (s *Service) applyCommand(ctx context.Context, c state.Command) error {
	node, err := s.own(ctx, false)
	if err != nil {
		return err
	}
	if err = node.Apply(c); errors.Is(err, state.ErrMissing) {
		return errorf(ErrNotFound, "%w", err)
	}
	return err
}

// changeIAM carries out and audits a command that who has been found to have the right to.
func (s *Service) changeIAM(ctx context.Context, who iam.Principal, action, resource string, c state.IAMCommand) error {
	return s.audit(ctx, who, audit.Event{Action: action, Resource: resource}, s.applyCommand(ctx, state.Command{IAM: &c}))
}

func doesNotExist(kind, name string) error {
	return errorf(ErrNotFound, "the %s %.80q does not exist", kind, name)
}

func (s *Service) storedUser(ctx context.Context, name string) (u state.User, err error) {
	err = s.readState(ctx, func(all *state.State) {
		if stored := all.IAM.Users[name]; stored != nil {
			u = *stored
		}
	})
	if err == nil && u.ID == "" {
		err = doesNotExist("user", name)
	}
	return u, err
}

func describeUser(all *state.State, name string) (User, bool) {
	p, ok := iam.PrincipalOf(all, name)
	out := User{Name: name, Admin: p.Admin}
	if u := all.IAM.Users[name]; u != nil {
		out.Groups, out.Issuer, out.Created = slices.Clone(u.Groups), u.Subject.Issuer, u.Created
	}
	return out, ok
}

// Users lists the users by name.
func (s *Service) Users(ctx context.Context, who iam.Principal) (users []User, err error) {
	if err := s.RequireAdmin(ctx, who, "iam:ListUsers", "user:*"); err != nil {
		return nil, err
	}
	err = s.readState(ctx, func(all *state.State) {
		for _, name := range slices.Sorted(maps.Keys(all.IAM.Users)) {
			u, _ := describeUser(all, name)
			users = append(users, u)
		}
	})
	return users, err
}

// User returns the caller or, to an admin, any user.
func (s *Service) User(ctx context.Context, who iam.Principal, name string) (u User, err error) {
	if err := s.requireSelf(ctx, who, name, "iam:GetUser"); err != nil {
		return u, err
	}
	found := false
	if err = s.readState(ctx, func(all *state.State) { u, found = describeUser(all, name) }); err == nil && !found {
		err = doesNotExist("user", name)
	}
	return u, err
}

// requireSelf refuses all but the user and admins.
func (s *Service) requireSelf(ctx context.Context, who iam.Principal, user, action string) error {
	if who.User == user && user != "" {
		return nil
	}
	return s.RequireAdmin(ctx, who, action, "user:"+user)
}

// CreateUser makes a user, who is in no group.
func (s *Service) CreateUser(ctx context.Context, who iam.Principal, name, password string) error {
	const action = "iam:CreateUser"
	if err := s.RequireAdmin(ctx, who, action, "user:"+name); err != nil {
		return err
	} else if err := iam.CheckUsername("username", name); err != nil {
		return err
	}
	u, err := s.newUser(ctx, "password", password)
	if err != nil {
		return err
	}
	return s.changeIAM(ctx, who, action, "user:"+name, state.IAMCommand{Name: name, AddUser: u})
}

// DeleteUser forgets a user who owns no flow, with their sessions and access keys.
func (s *Service) DeleteUser(ctx context.Context, who iam.Principal, name string) error {
	const action = "iam:DeleteUser"
	if err := s.RequireAdmin(ctx, who, action, "user:"+name); err != nil {
		return err
	}
	u, err := s.storedUser(ctx, name)
	if err != nil {
		return err
	}
	return s.changeIAM(ctx, who, action, "user:"+name, state.IAMCommand{Name: name, DeleteUser: u.ID})
}

// ResetPassword sets a user's password, ends their sessions, and forgets their failed logins.
func (s *Service) ResetPassword(ctx context.Context, who iam.Principal, name, password string) error {
	const action = "iam:ResetPassword"
	if err := s.RequireAdmin(ctx, who, action, "user:"+name); err != nil {
		return err
	}
	u, err := s.storedUser(ctx, name)
	if err != nil {
		return err
	}
	hash, err := s.hashPassword(ctx, "password", password)
	if err != nil {
		return err
	}
	err = s.changeIAM(ctx, who, action, "user:"+name, state.IAMCommand{Name: name, SetPassword: &state.SetPassword{Old: u.Password, New: hash}})
	if err == nil {
		s.logins.limiter.Forgive(name)
	}
	return err
}
