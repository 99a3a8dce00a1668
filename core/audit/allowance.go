package audit

import (
	"net"
	"time"
)

// Anyone can be refused, without signing in. So refusals may take only so many bytes
// an hour, and one user or one address only a share of those.
const (
	refusalsInAll    = 1 << 20
	refusalsByClient = refusalsInAll / 2
	refusalsByUser   = refusalsInAll / 4
)

// allowance counts this hour's bytes. Only what is let in adds a key, which bounds the maps.
type allowance struct {
	hour           time.Time
	all            int
	users, clients map[string]int
}

func (a *allowance) take(now time.Time, user, client string, size int) bool {
	if hour := now.Truncate(time.Hour); !hour.Equal(a.hour) {
		*a = allowance{hour: hour, users: map[string]int{}, clients: map[string]int{}}
	}
	if host, _, err := net.SplitHostPort(client); err == nil {
		client = host
	}
	user, client = cut(user, maxField), cut(client, maxField)
	if a.all+size > refusalsInAll || a.clients[client]+size > refusalsByClient || a.users[user]+size > refusalsByUser {
		return false
	}
	a.all += size
	a.clients[client] += size
	a.users[user] += size
	return true
}
