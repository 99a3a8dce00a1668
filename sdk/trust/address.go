package trust

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// metadataRanges are where clouds tell a machine its own secrets.
var metadataRanges = []netip.Prefix{
	netip.MustParsePrefix("169.254.0.0/16"),     // link-local
	netip.MustParsePrefix("fe80::/10"),          // link-local
	netip.MustParsePrefix("fd00:ec2::/32"),      // AWS
	netip.MustParsePrefix("fd20:ce::254/128"),   // Google
	netip.MustParsePrefix("168.63.129.16/32"),   // Azure
	netip.MustParsePrefix("100.100.100.200/32"), // Alibaba
	netip.MustParsePrefix("192.0.0.192/32"),     // Oracle
	netip.MustParsePrefix("fd00:c1::/64"),       // Oracle
	netip.MustParsePrefix("fd00:42::42/128"),    // Scaleway
	netip.MustParsePrefix("fd00:a9fe::/32"),     // Akamai
}

// metadataNames matter where a proxy resolves names.
var metadataNames = []string{
	"metadata", "metadata.google.internal", "metadata.goog", "metadata.tencentyun.com", "instance-data", "instance-data.ec2.internal",
}

// carriers are the IPv6 ranges that hold an IPv4 address, each with its offset.
var carriers = map[netip.Prefix]int{
	netip.MustParsePrefix("::/96"):           12,
	netip.MustParsePrefix("::ffff:0:0:0/96"): 12,
	netip.MustParsePrefix("64:ff9b::/96"):    12,
	netip.MustParsePrefix("64:ff9b:1::/48"):  12,
	netip.MustParsePrefix("2002::/16"):       2,
}

// destinations returns ip, and the other addresses at which dialling it may end.
func destinations(ip netip.Addr) []netip.Addr {
	if ip.IsUnspecified() {
		return []netip.Addr{ip, netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	for prefix, at := range carriers {
		if prefix.Contains(ip) && !ip.IsLoopback() {
			return []netip.Addr{ip, netip.AddrFrom4([4]byte(ip.AsSlice()[at:]))}
		}
	}
	return []netip.Addr{ip}
}

// RestrictsAddresses reports whether the policy can refuse any address.
func (p Policy) RestrictsAddresses() bool { return p.Confined || len(p.Allow)+len(p.Deny) > 0 }

// CheckAddress decides, without I/O, whether a port of host may be reached at ip.
// If ip is the zero value and host is a name, the name alone is judged.
func (p Policy) CheckAddress(host string, ip netip.Addr, port uint16) error {
	t := newTarget(host, ip, port)
	allow, err := p.denies(t)
	if err == nil && len(allow) > 0 && !slices.ContainsFunc(allow, func(r rule) bool { return r.matches(t.name, t.ip, port) }) {
		return Refusef("%s is not among the addresses that this server may reach: have an admin add it with --allow-address", t)
	}
	return err
}

// target is where a connection goes. Its name or its ip may be unknown.
type target struct {
	name string
	ip   netip.Addr
	port uint16
}

func newTarget(host string, ip netip.Addr, port uint16) target {
	t := target{name: normalName(host), ip: ip, port: port}
	if literal, err := netip.ParseAddr(host); err == nil {
		t.name = ""
		if !ip.IsValid() {
			t.ip = literal
		}
	}
	t.ip = t.ip.WithZone("").Unmap()
	return t
}

func (t target) String() string {
	if t.name == "" {
		return netip.AddrPortFrom(t.ip, t.port).String()
	}
	text := net.JoinHostPort(t.name, strconv.Itoa(int(t.port)))
	if t.ip.IsValid() {
		text += " (" + t.ip.String() + ")"
	}
	return text
}

// denies applies Deny and the default, and returns the rules of Allow.
func (p Policy) denies(t target) (allow []rule, err error) {
	allow, deny, err := p.rules()
	if err != nil {
		return nil, Refusef("%v", err)
	}
	for _, ip := range destinations(t.ip) {
		if at := slices.IndexFunc(deny, func(r rule) bool { return r.matches(t.name, ip, t.port) }); at >= 0 {
			return nil, Refusef("%s is denied by this server's --deny-address %s: use another address, or have an admin lift that rule", t, deny[at].text)
		}
		if p.Confined && isMetadata(t.name, ip) && !slices.ContainsFunc(allow, func(r rule) bool { return r.namesMetadata() && r.matches(t.name, ip, t.port) }) {
			return nil, Refusef("%s is a link-local or cloud metadata address, which this server denies unless an admin names it with --allow-address", t)
		}
	}
	return allow, nil
}

func isMetadata(name string, ip netip.Addr) bool {
	return slices.Contains(metadataNames, name) || slices.ContainsFunc(metadataRanges, func(m netip.Prefix) bool { return m.Contains(ip) })
}

// namesMetadata is false for a wide range, and for a name that might resolve to anything.
func (r rule) namesMetadata() bool {
	return slices.Contains(metadataNames, r.name) ||
		slices.ContainsFunc(metadataRanges, func(m netip.Prefix) bool { return m.Contains(r.prefix.Addr()) && r.prefix.Bits() >= m.Bits() })
}
