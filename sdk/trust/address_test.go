package trust

import (
	"net/netip"
	"strings"
	"testing"
)

// Nothing in this file dials: the addresses are only arguments of the pure decision.

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if words == "" && err != nil || words != "" && (!Refused(err) || !strings.Contains(err.Error(), words)) {
		t.Errorf("got %v, want %q", err, words)
	}
}

func TestMetadataIsDeniedByDefault(t *testing.T) {
	for _, text := range []string{
		"169.254.169.254", "169.254.170.2", "::ffff:169.254.169.254", "::169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::1",
		"fe80::1", "fe80::1%eth0", "fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16", "192.0.0.192",
	} {
		t.Run(text, func(t *testing.T) {
			ip := netip.MustParseAddr(text)
			for _, allow := range [][]string{nil, {"0.0.0.0/0", "::/0"}, {"db.example.com"}, {"*.example.com"}} {
				p := Policy{Confined: true, Allow: allow}
				wantRefusal(t, p.CheckAddress("db.example.com", ip, 80), "metadata address")
				wantRefusal(t, p.CheckAddress(text, netip.Addr{}, 80), "--allow-address")
			}
			wantRefusal(t, Policy{}.CheckAddress(text, ip, 80), "")
		})
	}
	wantRefusal(t, Policy{Confined: true}.CheckAddress("Metadata.Google.Internal.", netip.Addr{}, 80), "metadata address")
}

func TestRules(t *testing.T) {
	for _, c := range []struct{ allow, deny, host, at, want string }{
		{"", "", "db", "10.0.0.1:5432", ""},
		{"", "", "localhost", "[::1]:5432", ""},
		{"", "10.0.0.0/8", "db", "10.0.0.1:5432", "--deny-address 10.0.0.0/8"},
		{"", "10.0.0.0/8", "db", "[::ffff:10.0.0.1]:5432", "--deny-address"},
		{"", "::ffff:10.0.0.0/104", "db", "10.0.0.1:5432", "--deny-address"},
		{"", "10.0.0.0/8:22", "db", "10.0.0.1:5432", ""},
		{"", "10.0.0.0/8:22", "db", "10.0.0.1:22", "--deny-address"},
		{"", "[fd00::/8]:22", "db", "[fd00::1]:22", "--deny-address"},
		{"", "127.0.0.0/8", "0.0.0.0", "0.0.0.0:80", "--deny-address"},
		{"", "::1", "::", "[::]:80", "--deny-address"},
		{"db", "10.0.0.1", "db", "10.0.0.1:5432", "--deny-address"},
		{"10.0.0.1", "DB", "db.", "10.0.0.1:5432", "--deny-address"},
		{"*.example.com", "", "a.b.Example.com", "10.0.0.1:443", ""},
		{"*.example.com", "", "example.com", "10.0.0.1:443", "--allow-address"},
		{"*.example.com", "", "notexample.com", "10.0.0.1:443", "--allow-address"},
		{"*.example.com:443", "", "a.example.com", "10.0.0.1:80", "--allow-address"},
		{"10.0.0.0/8", "", "db", "11.0.0.1:80", "db:80 (11.0.0.1) is not among"},
		{"169.254.1.0/24", "", "db", "169.254.1.7:80", ""},
		{"169.254.1.7:5432 0.0.0.0/0", "", "db", "169.254.1.7:80", "metadata address"},
		{"169.254.1.7", "169.254.0.0/16", "db", "169.254.1.7:80", "--deny-address"},
		{"", "no/rule", "db", "10.0.0.1:80", "must be an IP address"},
	} {
		t.Run(c.allow+" but "+c.deny+" to "+c.at, func(t *testing.T) {
			at := netip.MustParseAddrPort(c.at)
			p := Policy{Confined: true, Allow: strings.Fields(c.allow), Deny: strings.Fields(c.deny)}
			wantRefusal(t, p.CheckAddress(c.host, at.Addr(), at.Port()), c.want)
		})
	}
}

func TestValidate(t *testing.T) {
	for _, entry := range []string{"", "*", "a*.b", "http://db", "db:0", "db:70000", "db:", "10.0.0.0/33", "10.0.0", "0x7f.1", "a b"} {
		if err := (Policy{Deny: []string{entry}}).Validate(); err == nil || !strings.Contains(err.Error(), "--deny-address") {
			t.Errorf("%q: got %v", entry, err)
		}
	}
	if err := (Policy{Roots: []string{"data"}}).Validate(); err == nil || !strings.Contains(err.Error(), "--allow-path") {
		t.Errorf("a relative root: got %v", err)
	}
	if err := (Policy{Roots: []string{"/srv"}, Allow: []string{"db", "[::1]", "[::1]:1", "fd00::/8", "10.0.0.1:80", "*.a.b:443"}}).Validate(); err != nil {
		t.Error(err)
	}
}

// An entry that Allow accepts a target by refuses that target in Deny.
func FuzzRule(f *testing.F) {
	f.Add("*.example.com:443", "a.example.com", uint16(443))
	f.Add("[::ffff:10.0.0.0/104]:1", "10.1.2.3", uint16(1))
	f.Fuzz(func(t *testing.T, entry, host string, port uint16) {
		allow, deny := Policy{Allow: []string{entry}}, Policy{Deny: []string{entry}}
		if allow.CheckAddress(host, netip.Addr{}, port) == nil && (allow.Validate() != nil || deny.CheckAddress(host, netip.Addr{}, port) == nil) {
			t.Errorf("%q allows %q, and is invalid or does not deny it", entry, host)
		}
	})
}
