package service

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/state"
)

const (
	accessLife  = 15 * time.Minute
	sessionLife = 7 * 24 * time.Hour
)

// logins is what a node remembers of passwords outside the state.
type logins struct {
	passwords iam.Passwords
	limiter   iam.Limiter
	checking  singleflight.Group
}

// Tokens are what a login or a refresh gives.
type Tokens struct {
	Access, Refresh string
	// Life is how long Access holds.
	Life  time.Duration
	User  string
	Admin bool
}

// TooManyTries refuses a client that has given too many wrong passwords.
type TooManyTries struct{ Seconds int }

func (e TooManyTries) Error() string {
	return fmt.Sprintf("too many wrong passwords from this address: try again in %d s", e.Seconds)
}

func (TooManyTries) Is(target error) bool { return target == ErrUnauthorized }

// checkPassword returns the user, who has this password. It audits a refusal.
func (s *Service) checkPassword(ctx context.Context, action, name, password string) (state.User, error) {
	u, err := s.storedUser(ctx, name)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return u, err
	}
	client := clientAddress(ctx)
	// A program's parallel requests are one try, and one hash.
	_, err, _ = s.logins.checking.Do(fmt.Sprintf("%s %s %q %q", client, u.Password, name, password), func() (any, error) {
		if wait := s.logins.limiter.Take(client, name, time.Now()); wait > 0 {
			return nil, TooManyTries{int(wait/time.Second) + 1}
		}
		if ok, err := s.logins.passwords.Matches(context.WithoutCancel(ctx), u.Password, password); err != nil {
			return nil, err
		} else if !ok {
			return nil, errorf(ErrUnauthorized, "wrong username or password")
		}
		s.logins.limiter.Refund(client, name)
		return nil, nil
	})
	if err == nil {
		return u, nil
	} else if u.ID == "" {
		// It may be a password, typed into the wrong field.
		name = ""
	}
	return state.User{}, s.auditLogin(ctx, action, name, err)
}

func clientAddress(ctx context.Context) netip.Addr {
	text, _ := ctx.Value(clientKey{}).(string)
	address, _ := netip.ParseAddr(text) // callers without one share their tries
	return address
}

// auditLogin records an outcome for someone who says that they are user, or for "" nobody known.
func (s *Service) auditLogin(ctx context.Context, action, user string, err error) error {
	e := audit.Event{Action: action}
	if user != "" {
		e.Resource = "user:" + user
	}
	return s.audit(ctx, iam.Principal{User: user}, e, err)
}

// Login opens a session for a password.
func (s *Service) Login(ctx context.Context, name, password string) (Tokens, error) {
	u, err := s.checkPassword(ctx, "auth:Login", name, password)
	if err != nil {
		return Tokens{}, err
	}
	tokens, err := s.openSession(ctx, name, u, sessionLife)
	return tokens, s.auditLogin(ctx, "auth:Login", name, err)
}

func (s *Service) openSession(ctx context.Context, name string, u state.User, life time.Duration) (Tokens, error) {
	id, now := rand.Text(), time.Now()
	secret, hash := iam.NewSecret()
	session := state.Session{User: name, Refresh: hash, Created: now.UnixMilli(), Expires: now.Add(life).UnixMilli()}
	open := &state.OpenSession{Session: session, UserID: u.ID, Password: u.Password}
	if err := s.applyCommand(ctx, state.Command{IAM: &state.IAMCommand{Name: id, OpenSession: open}}); err != nil {
		return Tokens{}, err
	}
	return s.tokensFor(ctx, id, session, secret)
}

func (s *Service) tokensFor(ctx context.Context, id string, session state.Session, secret string) (t Tokens, err error) {
	t = Tokens{Refresh: id + "." + secret, Life: min(accessLife, time.Until(time.UnixMilli(session.Expires))), User: session.User}
	claims := iam.Claims{Session: id}
	claims.Subject = session.User
	if t.Access, err = s.sign(claims, iam.ForAPI, time.Now().Add(t.Life)); err != nil {
		return Tokens{}, err
	}
	err = s.readState(ctx, func(all *state.State) {
		who, _ := iam.PrincipalOf(all, session.User)
		t.Admin = who.Admin
	})
	return t, err
}

// Refresh trades a refresh token for new tokens. One that comes a second time has
// two holders, and nobody can tell which is the thief; so that ends the session.
func (s *Service) Refresh(ctx context.Context, token string) (Tokens, error) {
	const action = "auth:Refresh"
	id, secret, _ := strings.Cut(token, ".")
	var session state.Session
	err := s.readState(ctx, func(all *state.State) {
		if found := all.IAM.Sessions[id]; found != nil && found.Expires > time.Now().UnixMilli() {
			session = *found
		}
	})
	if err != nil {
		return Tokens{}, err
	}
	if iam.SecretMatches(secret, session.Refresh) {
		next, hash := iam.NewSecret()
		err := s.applyCommand(ctx, state.Command{IAM: &state.IAMCommand{Name: id, Refresh: &state.Refresh{Old: session.Refresh, New: hash}}})
		if err == nil {
			tokens, err := s.tokensFor(ctx, id, session, next)
			return tokens, s.auditLogin(ctx, action, session.User, err)
		} else if !errors.Is(err, ErrConflict) {
			return Tokens{}, err
		}
	} else if !iam.SecretMatches(secret, session.Spent) {
		return Tokens{}, s.auditLogin(ctx, action, "", errorf(ErrUnauthorized, "the refresh token is not valid, or its session has ended: sign in again"))
	}
	if err := s.applyCommand(ctx, state.Command{IAM: &state.IAMCommand{Name: id, EndSession: true}}); err != nil {
		return Tokens{}, err
	}
	return Tokens{}, s.auditLogin(ctx, action, session.User, errorf(ErrUnauthorized, "the refresh token was used twice, so its session has been ended: sign in again"))
}

// Logout ends the caller's session, if they came with one.
func (s *Service) Logout(ctx context.Context, who iam.Principal) error {
	if who.Session == "" {
		return nil
	}
	return s.changeIAM(ctx, who, "auth:Logout", "user:"+who.User, state.IAMCommand{Name: who.Session, EndSession: true})
}

// ChangePassword sets the caller's password, and ends their other sessions.
func (s *Service) ChangePassword(ctx context.Context, who iam.Principal, old, password string) error {
	const action = "auth:ChangePassword"
	if u, err := s.storedUser(ctx, who.User); errors.Is(err, ErrNotFound) || err == nil && u.Password == "" {
		return errorf(ErrInvalid, "%s has no password here", who.User)
	} else if err := iam.CheckPassword("newPassword", password); err != nil {
		return err
	}
	u, err := s.checkPassword(ctx, action, who.User, old)
	if _, limited := errors.AsType[TooManyTries](err); errors.Is(err, ErrUnauthorized) && !limited {
		// The caller is signed in, and must not be told to sign in again.
		return fieldErrorf("oldPassword", "is wrong")
	} else if err != nil {
		return err
	}
	hash, err := s.hashPassword(ctx, "newPassword", password)
	if err != nil {
		return err
	}
	change := &state.SetPassword{Old: u.Password, New: hash, Keep: who.Session}
	return s.changeIAM(ctx, who, action, "user:"+who.User, state.IAMCommand{Name: who.User, SetPassword: change})
}
