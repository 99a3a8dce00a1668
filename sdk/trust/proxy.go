package trust

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/proxy"
)

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// ParseProxy reads a proxy's URL, and gives nil for "". Its error never quotes the
// text, which may hold a password.
func ParseProxy(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || defaultPorts[u.Scheme] == "" {
		return nil, errors.New("must be a URL such as http://proxy:3128, https://proxy or socks5://user:password@proxy:1080")
	}
	return u, nil
}

func addressOf(u *url.URL) string {
	if u.Port() != "" {
		return u.Host
	}
	return net.JoinHostPort(u.Hostname(), defaultPorts[u.Scheme])
}

// DialFunc has the shape of [net.Dialer.DialContext].
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Dialer returns a dialer that goes through a SOCKS5 or HTTP proxy, or straight if
// via is nil. Both the proxy and the target must pass the policy.
func (p Policy) Dialer(via *url.URL) DialFunc {
	if via == nil {
		return p.Dial
	}
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		if err := p.checkProxied(ctx, address); err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		socket, err := p.Dial(ctx, "tcp", addressOf(via))
		if err != nil {
			return nil, fmt.Errorf("proxy %s: %w", via.Host, err)
		}
		stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
		conn, err := tunnel(socket, via, address)
		if !stop() {
			err = context.Cause(ctx)
		}
		if err != nil {
			_ = socket.Close()
			return nil, fmt.Errorf("reach %s through proxy %s: %w", address, via.Host, err)
		}
		return proxied{conn, address}, nil
	}
}

// proxied gives the target as its peer, since a driver may dial that again.
type proxied struct {
	net.Conn
	target string
}

func (p proxied) RemoteAddr() net.Addr { return targetAddr(p.target) }

type targetAddr string

func (targetAddr) Network() string  { return "tcp" }
func (a targetAddr) String() string { return string(a) }

// dialled lends the SOCKS client a connection that is open already.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

func tunnel(conn net.Conn, via *url.URL, address string) (net.Conn, error) {
	switch via.Scheme {
	case "http":
		return connect(conn, via.User, address)
	case "https":
		return connect(tls.Client(conn, &tls.Config{ServerName: via.Hostname(), MinVersion: tls.VersionTLS12}), via.User, address)
	}
	socks, err := proxy.FromURL(via, dialled{conn})
	if err != nil {
		return nil, err
	}
	return socks.Dial("tcp", address)
}

const longestProxyReply = 64 << 10

func connect(conn net.Conn, user *url.Userinfo, address string) (net.Conn, error) {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := req.Write(conn); err != nil {
		return nil, err
	}
	buffer := bufio.NewReader(io.LimitReader(conn, longestProxyReply))
	reply, err := http.ReadResponse(buffer, req) //nolint:bodyclose // Its body is the tunnel.
	switch {
	case err != nil:
		return nil, err
	case reply.StatusCode == http.StatusProxyAuthRequired || reply.StatusCode == http.StatusForbidden:
		return nil, Refusef("the proxy answered %d: check the user and password in its URL, and that it lets this port through", reply.StatusCode)
	case reply.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the proxy answered %d", reply.StatusCode)
	}
	return &tunnelled{conn, io.MultiReader(io.LimitReader(buffer, int64(buffer.Buffered())), conn)}, nil
}

// tunnelled first reads what came with the proxy's reply, since some servers speak first.
type tunnelled struct {
	net.Conn
	reader io.Reader
}

func (t *tunnelled) Read(p []byte) (int, error) { return t.reader.Read(p) }
