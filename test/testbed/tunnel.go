package testbed

import (
	"bufio"
	"encoding/base64"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"
)

// TunnelPassword is the password of a [Tunnel]'s user.
const TunnelPassword = "tunnel-secret-31d0"

// Tunnel is a mock of a proxy. It speaks SOCKS5 and HTTP CONNECT on one port, asks
// for a password, and reaches only loopback.
type Tunnel struct {
	Addr string

	mu      sync.Mutex
	targets []string
}

// NewTunnel runs a proxy until the test ends.
func NewTunnel(t testing.TB) *Tunnel {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	p := &Tunnel{Addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(t, client)
		}
	}()
	return p
}

// URL is the proxy's address under the scheme http or socks5, with its password.
func (p *Tunnel) URL(scheme string) string { return scheme + "://me:" + TunnelPassword + "@" + p.Addr }

// Targets returns the addresses that were asked for since the last call, each once.
func (p *Tunnel) Targets() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	targets := slices.Compact(slices.Sorted(slices.Values(p.targets)))
	p.targets = nil
	return targets
}

func (p *Tunnel) serve(t testing.TB, client net.Conn) {
	defer func() { _ = client.Close() }()
	in := bufio.NewReader(client)
	greet := greetHTTP
	if first, _ := in.Peek(1); string(first) == "\x05" {
		greet = greetSOCKS
	}
	target, done := greet(in, client)
	if host, _, _ := net.SplitHostPort(target); host != "127.0.0.1" && host != "localhost" {
		return
	}
	p.mu.Lock()
	p.targets = append(p.targets, target)
	p.mu.Unlock()
	server, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, done)
	go func() {
		_, _ = io.Copy(server, in)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// greetHTTP returns no target for a client that it refuses.
func greetHTTP(in *bufio.Reader, out io.Writer) (target, done string) {
	req, err := http.ReadRequest(in)
	if err != nil || req.Method != http.MethodConnect {
		return "", ""
	}
	if req.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+TunnelPassword)) {
		_, _ = io.WriteString(out, "HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
		return "", ""
	}
	return req.Host, "HTTP/1.1 200 OK\r\n\r\n"
}

// greetSOCKS follows RFC 1928 and RFC 1929.
func greetSOCKS(in *bufio.Reader, out io.Writer) (target, done string) {
	next := func(n int) []byte {
		data := make([]byte, n)
		_, _ = io.ReadFull(in, data)
		return data
	}
	counted := func() string { return string(next(int(next(1)[0]))) }
	next(1)
	counted()
	_, _ = io.WriteString(out, "\x05\x02")
	next(1)
	if user, password := counted(), counted(); user != "me" || password != TunnelPassword {
		_, _ = io.WriteString(out, "\x01\x01")
		return "", ""
	}
	_, _ = io.WriteString(out, "\x01\x00")
	const byName = 3
	var host string
	if next(4)[3] == byName {
		host = counted()
	} else {
		host = netip.AddrFrom4([4]byte(next(4))).String()
	}
	return net.JoinHostPort(host, strconv.Itoa(int(binary.BigEndian.Uint16(next(2))))), "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"
}
