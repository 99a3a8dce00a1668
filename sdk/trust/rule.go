package trust

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// rule is one entry of Allow or Deny. It has a range or a name.
type rule struct {
	text   string
	prefix netip.Prefix
	name   string
	port   uint16 // 0 for any
}

var (
	hostName = regexp.MustCompile(`^(\*\.)?([a-z0-9_-]+\.)*[a-z0-9_-]+$`)
	// Some resolvers take a name that ends in a number, such as 0x7f.1, for an address.
	numeric = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

func normalName(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

func parseRule(text string) (rule, bool) {
	r, host := rule{text: text}, text
	if h, port, err := net.SplitHostPort(text); err == nil {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return r, false
		}
		host, r.port = h, uint16(n)
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		host = text[1 : len(text)-1]
	}
	prefix, err := netip.ParsePrefix(host)
	if ip, notIP := netip.ParseAddr(host); notIP == nil {
		prefix, err = ip.Prefix(ip.BitLen())
	}
	if err != nil {
		r.name = normalName(host)
		return r, hostName.MatchString(r.name) && !numeric.MatchString(r.name)
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	r.prefix = prefix.Masked()
	return r, true
}

func (p Policy) rules() (allow, deny []rule, err error) {
	parse := func(flag string, entries []string) []rule {
		rules := make([]rule, len(entries))
		for i, entry := range entries {
			var ok bool
			if rules[i], ok = parseRule(entry); !ok {
				err = errors.Join(err, fmt.Errorf("%s %q must be an IP address, a range or a host name, perhaps with a port: "+
					"such as 10.0.0.0/8, *.example.com:443 or [fd00::1]:5432", flag, entry))
			}
		}
		return rules
	}
	allow, deny = parse("--allow-address", p.Allow), parse("--deny-address", p.Deny)
	return allow, deny, err
}

func (r rule) matches(name string, ip netip.Addr, port uint16) bool {
	switch {
	case r.port != 0 && r.port != port:
		return false
	case r.name == "":
		return r.prefix.Contains(ip)
	case strings.HasPrefix(r.name, "*"):
		return strings.HasSuffix(name, r.name[1:])
	}
	return r.name == name
}
