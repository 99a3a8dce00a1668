package iam

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestPasswordsAreSaltedAndHashedOnce(t *testing.T) {
	var p Passwords
	hash, _ := p.Hash(t.Context(), "correct horse")
	if other, _ := p.Hash(t.Context(), "correct horse"); other == hash || !strings.HasPrefix(hash, "$argon2id$v=19$m=19456,t=2,p=1$") {
		t.Fatalf("hashed as %s and %s", hash, other)
	}
	for _, c := range []struct {
		hash, password string
		want           bool
	}{
		{hash, "correct horse", true}, {hash, "correct hors", false}, {"", "", false},
		// From the tests of Argon2's reference implementation.
		{"$argon2id$v=19$m=256,t=2,p=1$c29tZXNhbHQ$nf65EOgLrQMR/uIPnA4rEsF5h7TKyQwu9U1bMCHGi/4", "password", true},
	} {
		if got, err := p.Matches(t.Context(), c.hash, c.password); got != c.want || err != nil {
			t.Errorf("%q matches %q: %v, %v", c.password, c.hash, got, err)
		}
	}

	// With every slot taken, only what needs no slow hash is answered.
	for range hashesAtOnce {
		slots <- struct{}{}
		defer func() { <-slots }()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if ok, err := p.Matches(ctx, hash, "correct horse"); !ok {
		t.Errorf("a password that has matched is hashed again: %v", err)
	}
	for _, hash := range []string{hash, ""} {
		if _, err := p.Matches(ctx, hash, "wrong"); err == nil {
			t.Errorf("a wrong password for %q is answered without a hash", hash)
		}
	}
}

func TestFailedLoginsAreLimitedByClient(t *testing.T) {
	var l Limiter
	one, same, other := netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2"), netip.MustParseAddr("192.0.2.1")
	tries := func(client netip.Addr, now time.Time, name func(int) string) (n int) {
		for n < 1000 && l.Take(client, name(n), now) == 0 {
			n++
		}
		return n
	}
	admin := func(int) string { return "admin" }
	for range 100 {
		l.Take(one, "admin", noon)
		l.Refund(one, "admin")
	}
	if n, wait := tries(one, noon, admin), l.Take(same, "admin", noon); n != 5 || wait != time.Minute {
		t.Errorf("%d tries, then a wait of %v", n, wait)
	}
	if n := tries(other, noon, admin); n != 5 {
		t.Errorf("another client has %d tries", n)
	}
	if n := tries(one, noon.Add(time.Minute), admin); n != 1 {
		t.Errorf("%d tries after a minute", n)
	}
	if n := tries(other, noon, func(i int) string { return fmt.Sprint(i) }); n != 25 {
		t.Errorf("%d further tries at other names", n)
	}
	for i := range maxBuckets {
		l.Take(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), "admin", noon)
	}
	if len(l.full) > maxBuckets+1 {
		t.Errorf("it remembers %d buckets", len(l.full))
	}
}

func TestATokenHoldsOnlyForItsKeyUseAndTime(t *testing.T) {
	keyOf := func(id string) ([]byte, error) { return []byte("key " + id), nil }
	sign := func(key string) string {
		token, err := Sign(Claims{Session: "s"}, ForAPI, noon.Add(time.Minute), "1", []byte(key))
		if err != nil {
			t.Fatal(err)
		}
		return token
	}
	token := sign("key 1")
	if c, err := Verify(token, ForAPI, noon, keyOf); err != nil || c.Session != "s" {
		t.Fatal(c, err)
	}
	if _, err := Verify(token, ForAPI, noon.Add(time.Minute), keyOf); err == nil || err.Error() != "has expired" {
		t.Errorf("after its time: %v", err)
	}
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(token, ".")[1] + "."
	for _, c := range [][2]string{{token, ForSignIn}, {sign("key 2"), ForAPI}, {unsigned, ForAPI}, {"", ForAPI}} {
		if _, err := Verify(c[0], c[1], noon, keyOf); err == nil {
			t.Errorf("%s holds for %s", c[0], c[1])
		}
	}
}
