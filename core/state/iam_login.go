package state

import (
	"cmp"
	"maps"
	"slices"
)

// What one user may hold. A further login ends the oldest session.
const (
	MaxSessions   = 100
	MaxAccessKeys = 100
)

// Subject is an identity at an OIDC provider. Unlike a name there, it is never given to another.
type Subject struct {
	Issuer string `json:"issuer"`
	ID     string `json:"id"`
}

// AccessKey lets a program act as a user.
type AccessKey struct {
	User   string `json:"user"`
	UserID string `json:"userId"`
	// Secret is a hash.
	Secret  string `json:"secret"`
	Created int64  `json:"created"`
	// Expires is 0 for never.
	Expires int64 `json:"expires,omitempty"`
}

// Session is a login. Its access tokens hold only while it is here.
type Session struct {
	User string `json:"user"`
	// Refresh and Spent are hashes of the refresh token, and of the one before.
	Refresh string `json:"refresh"`
	Spent   string `json:"spent,omitempty"`
	Created int64  `json:"created"`
	Expires int64  `json:"expires"`
}

// OpenSession adds a session, and drops all that had expired by its start.
type OpenSession struct {
	Session
	// UserID and Password must still be the user's.
	UserID   string `json:"userId"`
	Password string `json:"password,omitempty"`
}

// Refresh replaces the hash of a session's refresh token.
type Refresh struct {
	Old string `json:"old"`
	New string `json:"new"`
}

// SetPassword replaces a user's hash, and ends their sessions other than Keep.
type SetPassword struct {
	Old  string `json:"old"`
	New  string `json:"new"`
	Keep string `json:"keep,omitempty"`
}

// Identify makes the user for a subject, unless it has one, and sets the memberships
// that the provider decides.
type Identify struct {
	User User `json:"user"`
	// Member says, for each such group, whether the user is in it.
	Member map[string]bool `json:"member,omitempty"`
	// Barred ends the user's sessions and access keys, and makes no user.
	Barred bool `json:"barred,omitempty"`
}

// UserOf returns the name of the subject's user, or "".
func (m *IAM) UserOf(subject Subject) string {
	for name, u := range m.Users {
		if u.Subject == subject {
			return name
		}
	}
	return ""
}

func (m *IAM) identify(name string, c *Identify) error {
	if known := m.UserOf(c.User.Subject); known != "" {
		name = known
	} else if c.Barred {
		return nil
	} else if m.namesake(name) != "" {
		return conflictf("the name %q belongs to another user; an admin must delete that one, or choose another --oidc-username-claim", name)
	} else {
		put(&m.Users, name, c.User)
	}
	u := m.Users[name]
	for group, member := range c.Member {
		u.Groups = with(u.Groups, group, member && m.Groups[group] != nil)
	}
	if c.Barred {
		m.revoke(name)
	}
	return nil
}

func (m *IAM) setPassword(name string, c *SetPassword) error {
	switch u := m.Users[name]; {
	case u == nil:
		return missing("user", name)
	case u.Password == "":
		return conflictf("%s signs in through %s, and has no password here", name, u.Subject.Issuer)
	case u.Password == c.New:
		return nil // sent again
	case u.Password != c.Old:
		return conflictf("the password of %s was changed meanwhile", name)
	}
	m.Users[name].Password = c.New
	m.endSessions(name, c.Keep)
	return nil
}

func (m *IAM) endSessions(user, keep string) {
	maps.DeleteFunc(m.Sessions, func(id string, s *Session) bool { return s.User == user && id != keep })
}

func (m *IAM) revoke(user string) {
	maps.DeleteFunc(m.AccessKeys, func(_ string, k *AccessKey) bool { return k.User == user })
	m.endSessions(user, "")
}

func (m *IAM) addAccessKey(id string, key AccessKey) error {
	if u := m.Users[key.User]; u == nil || u.ID != key.UserID {
		return missing("user", key.User)
	}
	held := 0
	for other, k := range m.AccessKeys {
		if k.User == key.User && other != id {
			held++
		}
	}
	if held >= MaxAccessKeys {
		return conflictf("%s has %d access keys: delete one first", key.User, held)
	}
	put(&m.AccessKeys, id, key)
	return nil
}

func (m *IAM) openSession(id string, c *OpenSession) error {
	if u := m.Users[c.User]; u == nil || u.ID != c.UserID || u.Password != c.Password {
		return conflictf("the user was changed meanwhile: sign in again")
	} else if m.Sessions[id] != nil {
		return nil // sent again
	}
	var own []string
	for other, s := range m.Sessions {
		if s.Expires <= c.Created {
			delete(m.Sessions, other)
		} else if s.User == c.User {
			own = append(own, other)
		}
	}
	if len(own) >= MaxSessions {
		delete(m.Sessions, slices.MinFunc(own, func(a, b string) int {
			return cmp.Or(cmp.Compare(m.Sessions[a].Created, m.Sessions[b].Created), cmp.Compare(a, b))
		}))
	}
	put(&m.Sessions, id, c.Session)
	return nil
}

func (m *IAM) refresh(id string, c *Refresh) error {
	s := m.Sessions[id]
	if s == nil || s.Refresh != c.Old && s.Refresh != c.New {
		return conflictf("the refresh token was used meanwhile")
	}
	s.Refresh, s.Spent = c.New, c.Old
	return nil
}
