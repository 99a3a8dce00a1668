package trust

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const dialTimeout = 30 * time.Second

// Dial is [net.Dialer.DialContext] under the policy. It judges each address that a
// name resolves to as it is dialled, and a Unix socket as a local path.
func (p Policy) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if strings.HasPrefix(network, "unix") {
		path, err := p.Resolve(address)
		if err != nil {
			return nil, err
		}
		return dialer.DialContext(ctx, network, path)
	}
	if !p.RestrictsAddresses() {
		return dialer.DialContext(ctx, network, address)
	}
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	if _, err := p.denies(newTarget(host, netip.Addr{}, port)); err != nil {
		return nil, err
	}
	var allowed atomic.Pointer[string]
	dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
		at, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return Refusef("%q names no host", address)
		}
		if err = p.CheckAddress(host, at.Addr(), at.Port()); err == nil {
			allowed.Store(&resolved)
		}
		return err
	}
	conn, err := dialer.DialContext(ctx, network, address)
	if other := allowed.Load(); other != nil && Refused(err) {
		// The name has an allowed address too, whose outage must not pass for a refusal.
		return dialer.DialContext(ctx, network, *other)
	}
	return conn, err
}

func splitAddress(address string) (host string, port uint16, err error) {
	host, text, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("address %s has no valid port", address)
	}
	return host, uint16(n), nil
}

// checkProxied judges an address that a proxy will dial. The proxy's resolver is
// out of sight, so all that the name resolves to here must pass, or else the name.
func (p Policy) checkProxied(ctx context.Context, address string) error {
	if !p.RestrictsAddresses() {
		return nil
	}
	host, port, err := splitAddress(address)
	if err != nil {
		return err
	}
	t := newTarget(host, netip.Addr{}, port)
	if _, err := p.denies(t); err != nil {
		return err
	}
	if t.ip.IsValid() {
		return p.CheckAddress(host, t.ip, port)
	} else if !hostName.MatchString(t.name) || numeric.MatchString(t.name) {
		return Refusef("%q is neither a plain host name nor an IP address", host)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		refusal := p.CheckAddress(host, netip.Addr{}, port)
		if dns, ok := errors.AsType[*net.DNSError](err); refusal != nil && (!ok || !dns.IsNotFound) {
			return err // Its address may yet turn out to be allowed.
		}
		return refusal
	}
	for _, ip := range ips {
		if err := p.CheckAddress(host, ip, port); err != nil {
			return err
		}
	}
	return nil
}
