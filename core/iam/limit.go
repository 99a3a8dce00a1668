package iam

import (
	"crypto/sha256"
	"maps"
	"net/netip"
	"sync"
	"time"
)

// allowance is how many tries may fail at once, and how soon each is given back.
type allowance struct {
	tries  int
	regain time.Duration
}

var (
	forOneName  = allowance{5, time.Minute}
	forAllNames = allowance{30, 10 * time.Second}
)

const maxBuckets = 50_000

// bucket is a client's tries at one name or, if that is zero, at all.
type bucket struct {
	client netip.Addr
	name   [sha256.Size]byte
}

// Limiter limits each client's failed logins. It never counts by name alone, which
// would let anyone lock the admin out, and does not know which names exist.
type Limiter struct {
	mu sync.Mutex
	// full holds when each bucket will have all its tries back.
	full map[bucket]time.Time
}

func bucketsOf(client netip.Addr, name string) map[bucket]allowance {
	if client = client.Unmap(); client.Is6() {
		// One IPv6 customer has a whole /64.
		client = netip.PrefixFrom(client, 64).Masked().Addr()
	}
	return map[bucket]allowance{{client: client}: forAllNames, {client, sha256.Sum256([]byte(name))}: forOneName}
}

// Take spends a try, or says how long to wait for one. It comes before the password is
// checked, so that tries made at the same time count too.
func (l *Limiter) Take(client netip.Addr, name string, now time.Time) (wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	buckets := bucketsOf(client, name)
	for b, a := range buckets {
		if full := l.full[b]; full.After(now) {
			wait = max(wait, full.Sub(now)-time.Duration(a.tries-1)*a.regain)
		}
	}
	if wait > 0 {
		return wait
	}
	l.makeRoom(now)
	for b, a := range buckets {
		l.full[b] = now.Add(max(l.full[b].Sub(now), 0) + a.regain)
	}
	return 0
}

func (l *Limiter) makeRoom(now time.Time) {
	if l.full == nil {
		l.full = map[bucket]time.Time{}
	} else if len(l.full) >= maxBuckets {
		maps.DeleteFunc(l.full, func(_ bucket, full time.Time) bool { return !full.After(now) })
		maps.DeleteFunc(l.full, func(bucket, time.Time) bool { return len(l.full) > maxBuckets*9/10 })
	}
}

// Refund gives back a try that succeeded. Earlier failures still count, so that
// someone else's logins from the same address buy no guesses.
func (l *Limiter) Refund(client netip.Addr, name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for b, a := range bucketsOf(client, name) {
		if full, ok := l.full[b]; ok {
			l.full[b] = full.Add(-a.regain)
		}
	}
}

// Forgive forgets every client's failures at a name.
func (l *Limiter) Forgive(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	hashed := sha256.Sum256([]byte(name))
	maps.DeleteFunc(l.full, func(b bucket, _ time.Time) bool { return b.name == hashed })
}
