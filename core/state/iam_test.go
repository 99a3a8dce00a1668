package state

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func randomIAMCommand(random *rand.Rand, m *IAM, now int64) IAMCommand {
	pick := func(names ...string) string { return names[random.IntN(len(names))] }
	user, group, policy := pick("admin", "ann", "bob"), pick(AdminGroup, "g", "h"), pick(AdministratorAccess, "p", "q")
	id, fresh := pick("1", "2", "3"), strconv.FormatInt(now, 10)
	u, g, s := User{ID: "gone"}, Group{ID: "gone"}, Session{}
	if m.Users[user] != nil {
		u = *m.Users[user]
	}
	if m.Groups[group] != nil {
		g = *m.Groups[group]
	}
	if m.Sessions[id] != nil {
		s = *m.Sessions[id]
	}
	all := []IAMCommand{
		{Name: user, FirstAdmin: &User{ID: fresh, Password: fresh}},
		{Name: user, AddUser: &User{ID: fresh, Password: fresh}},
		{Name: user, DeleteUser: u.ID},
		{Name: user, SetPassword: &SetPassword{Old: u.Password, New: fresh, Keep: id}},
		{Name: user, Identify: &Identify{User: User{ID: fresh, Subject: Subject{"https://idp", id}}, Member: map[string]bool{group: now%2 == 0}, Barred: now%5 == 0}},
		{Name: user, Join: group},
		{Name: user, Leave: group},
		{Name: group, AddGroup: &Group{ID: fresh}},
		{Name: group, DeleteGroup: g.ID},
		{Name: group, Attach: policy},
		{Name: group, Detach: policy},
		{Name: policy, PutPolicy: &PutPolicy{Policy{Statement: []Statement{{Sid: fresh}}}, now%2 == 0}},
		{Name: policy, DeletePolicy: true},
		{Name: id, AddAccessKey: &AccessKey{User: user, UserID: u.ID, Secret: fresh}},
		{Name: id, DeleteAccessKey: true},
		{Name: id, OpenSession: &OpenSession{Session{User: user, Refresh: fresh, Created: now, Expires: now + 50}, u.ID, u.Password}},
		{Name: id, Refresh: &Refresh{Old: s.Refresh, New: fresh}},
		{Name: id, EndSession: true},
	}
	return all[random.IntN(len(all))]
}

func (m *IAM) flaw() string {
	admins := 0
	for name, u := range m.Users {
		if (u.Password == "") == (u.Subject == Subject{}) {
			return name + " has both a password and a subject, or neither"
		}
		for _, group := range u.Groups {
			if m.Groups[group] == nil {
				return name + " is in a group that is gone"
			} else if u.Password != "" && slices.Contains(m.Groups[group].Policies, AdministratorAccess) {
				admins++
			}
		}
	}
	for name, g := range m.Groups {
		if slices.ContainsFunc(g.Policies, func(p string) bool { return p != AdministratorAccess && m.Policies[p] == nil }) {
			return name + " holds a policy that is gone"
		}
	}
	for _, k := range m.AccessKeys {
		if u := m.Users[k.User]; u == nil || u.ID != k.UserID {
			return "an access key outlives " + k.User
		}
	}
	for _, s := range m.Sessions {
		if m.Users[s.User] == nil {
			return "a session outlives " + s.User
		}
	}
	if admins == 0 {
		return "no admin has a password"
	}
	return ""
}

// A second node gets each command twice, and is restored from its snapshot every time.
func TestIAMKeepsItsPromisesUnderAnyCommands(t *testing.T) {
	for seed := range uint64(10) {
		random, s, second := rand.New(rand.NewPCG(seed, 0)), New(), New()
		c := IAMCommand{Name: "admin", FirstAdmin: &User{ID: "0", Password: "0"}}
		for now := int64(1); now < 500; now++ {
			before, _ := s.Snapshot()
			entry, _ := Command{IAM: &c}.Encode()
			apply := func(to *State) error {
				decoded, _ := DecodeCommand(entry)
				return to.Apply(decoded)
			}
			refusal, _, again := apply(s), apply(second), apply(second)
			after, _ := s.Snapshot()
			other, _ := second.Snapshot()
			where := fmt.Sprintf("seed %d, %s", seed, entry)
			switch {
			case refusal != nil && !bytes.Equal(before, after):
				t.Fatalf("%s: is refused, and changes the state", where)
			case !bytes.Equal(after, other) || (refusal == nil) != (again == nil):
				t.Fatalf("%s: the nodes differ (%v, %v):\n%s\n%s", where, refusal, again, after, other)
			case s.IAM.flaw() != "":
				t.Fatalf("%s: %s", where, s.IAM.flaw())
			}
			second, _ = Restore(other)
			c = randomIAMCommand(random, &s.IAM, now)
		}
	}
}

func TestAUsersSessionsAreBounded(t *testing.T) {
	var m IAM
	m.firstAdmin("admin", User{ID: "0"})
	open := func(now int64) {
		if err := m.openSession(fmt.Sprint(now), &OpenSession{Session: Session{User: "admin", Created: now, Expires: 1000}, UserID: "0"}); err != nil {
			t.Fatal(err)
		}
	}
	for now := range int64(MaxSessions + 1) {
		open(now)
	}
	if len(m.Sessions) != MaxSessions || m.Sessions["0"] != nil {
		t.Errorf("%d sessions; the oldest is %v", len(m.Sessions), m.Sessions["0"])
	}
	if open(1000); len(m.Sessions) != 1 {
		t.Errorf("%d sessions after the others have expired", len(m.Sessions))
	}
}

func TestRewrappingLeavesWhatHasChangedMeanwhile(t *testing.T) {
	s := New()
	s.Resources["a"], s.Resources["b"] = &Resource{Sealed: []byte("head1 data")}, &Resource{Sealed: []byte("edited data")}
	for _, c := range []KeysCommand{
		{Add: &AddKeyVersion{"k", 1, KeyVersion{[]byte("one"), 10}}},
		{Add: &AddKeyVersion{"l", 1, KeyVersion{[]byte("two"), 20}}},
		{Use: &UseKey{"l", 30}},
		{Rewrap: []Swap{{[]byte("head1"), []byte("new1")}, {[]byte("head2"), []byte("new2")}}},
		{Remaster: []Swap{{[]byte("one"), []byte("uno")}}},
	} {
		for range 2 {
			if err := s.Apply(Command{Keys: &c}); err != nil {
				t.Fatal(err)
			}
			snapshot, _ := s.Snapshot()
			s, _ = Restore(snapshot)
		}
	}
	k := s.Keys
	got := fmt.Sprintf("%s, %s, %s %d, %d %s %s", s.Resources["a"].Sealed, s.Resources["b"].Sealed, k.InUse, k.Since,
		len(k.Versions["k"]), k.Versions["k"][0].Wrapped, k.Versions["l"][0].Wrapped)
	if got != "new1 data, edited data, l 30, 1 uno two" {
		t.Error(got)
	}
}
