package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// greetWait bounds the TLS handshake and the preamble.
const greetWait = 5 * time.Second

// keepAlive ends a connection to a machine that has vanished.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}

// port is where a node meets the others. A lone node has no listener, and can reach only itself.
type port struct {
	tls      *tls.Config
	listener net.Listener
	handlers sync.Map
	mux      *http.ServeMux
	server   *http.Server
	client   *http.Client
}

// Handle serves the streams of a kind, each in a goroutine of its own. serve must close conn.
func (n *Node) Handle(kind string, serve func(conn net.Conn, from string)) {
	n.handlers.Store(kind, serve)
}

func (n *Node) handler(kind string) func(net.Conn, string) {
	stored, _ := n.handlers.Load(kind)
	serve, _ := stored.(func(net.Conn, string))
	return serve
}

// Client sends HTTP requests to other nodes, as http://ID/path. They reach those nodes' Mux.
func (n *Node) Client() *http.Client { return n.client }

// Mux serves the requests of other nodes.
func (n *Node) Mux() *http.ServeMux { return n.mux }

func (n *Node) openPort() {
	n.client = &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			// Each command on its way to the leader takes a connection, and a new one costs more than the command.
			MaxIdleConnsPerHost: 512, IdleConnTimeout: time.Minute, DisableCompression: true,
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				return n.Dial(ctx, strings.TrimSuffix(address, ":80"), kindHTTP)
			},
		},
	}
	n.server = &http.Server{
		Handler: n.mux, IdleTimeout: 2 * time.Minute, ErrorLog: n.log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	requests := n.inbox(kindHTTP)
	n.tasks.Go(func() { _ = n.server.Serve(requests) })
}

func (n *Node) closePort() {
	if n.listener != nil {
		_ = n.listener.Close()
	}
	if n.server != nil {
		_ = n.server.Close()
		n.client.CloseIdleConnections()
	}
}

// dialError says that nothing was sent.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// Dial opens a stream of a kind to another node, whose handler for that kind gets the other end.
// ctx bounds only the opening. The stream ends with either node.
func (n *Node) Dial(ctx context.Context, node, kind string) (net.Conn, error) {
	to := n.contactOf(node)
	if serve := n.handler(kind); n.lone() && node == n.id && serve != nil {
		near, far := net.Pipe()
		go serve(n.track(far), n.id)
		return n.track(near), nil
	} else if n.lone() || to.Address == "" && node != n.id {
		return nil, dialError{fmt.Errorf("reach node %s: its address is not known", to.Name)}
	} else if node == n.id {
		to.Address = n.listener.Addr().String()
	}
	conn, _, err := n.connect(ctx, to.Address, preamble{Kind: kind, To: node})
	if err != nil {
		n.book.doubt(node)
		return nil, dialError{fmt.Errorf("reach node %s at %s: %w", to.Name, to.Address, err)}
	}
	return n.track(conn), nil
}

// connect sends a preamble to an address. A refusal is returned as the error, beside the answer.
func (n *Node) connect(ctx context.Context, address string, p preamble) (_ *tls.Conn, a answer, err error) {
	ctx, cancel := within(ctx, n.life)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, greetWait)
	defer cancel()
	raw, err := (&net.Dialer{KeepAliveConfig: keepAlive}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, a, err
	}
	config := n.tls.Clone()
	config.ServerName = n.id + nameSuffix
	conn := tls.Client(raw, config)
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	if a, err = n.introduce(conn, p); !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = raw.Close()
		if errors.Is(err, removed) {
			n.retire()
		}
		return nil, a, err
	}
	return conn, a, nil
}

func (n *Node) introduce(conn *tls.Conn, p preamble) (a answer, err error) {
	if err := conn.Handshake(); err != nil {
		if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok &&
			untrusted.UnverifiedCertificates[0].VerifyHostname(n.id+nameSuffix) == nil {
			return a, errWrongToken
		} else if _, plain := errors.AsType[tls.RecordHeaderError](err); ok || plain {
			return a, errors.New("that is no node's --cluster-listen port")
		}
		return a, err
	}
	secret, err := challenge(conn)
	if err != nil {
		return a, err
	}
	self := n.identity()
	p.From, p.Cluster, p.contact, p.Proof = n.id, self.Cluster, contact{self.Name, n.config.Advertise}, n.config.Key.Seal(secret)
	if err := writeFrame(conn, p); err != nil {
		return a, err
	} else if err := readFrame(conn, &a); err != nil || a.Refusal == "" {
		return a, err
	}
	return a, a.Refusal
}

func (n *Node) accept() {
	for {
		if raw, err := n.listener.Accept(); err == nil {
			n.tasks.Go(func() { n.greet(raw) })
		} else if !pause(n.life, 50*time.Millisecond) {
			return
		}
	}
}

// greet reads a caller's preamble, and hands the connection to its handler.
func (n *Node) greet(raw net.Conn) {
	defer context.AfterFunc(n.life, func() { _ = raw.Close() })()
	conn := tls.Server(raw, n.tls)
	_ = conn.SetDeadline(time.Now().Add(greetWait))
	p, err := readPreamble(conn)
	if err != nil {
		if errors.Is(err, errWireVersion) {
			_ = writeFrame(conn, answer{}) // whose version tells the caller
		} else if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
			n.turnedAway(raw.RemoteAddr().String(), errWrongToken)
		}
		_ = raw.Close()
		return
	}
	a, serve := answer{Refusal: n.vet(conn, p)}, n.handler(p.Kind)
	if p.Kind == kindHello {
		if a.Refusal == "" && p.Ask != nil {
			_ = n.pledgeTo(p.Ask) // the card says whether it did
		}
		a.Card = n.card()
	} else if a.Refusal == "" && serve == nil {
		a.Refusal = notServed
	}
	if err := writeFrame(conn, a); err != nil || a.Refusal != "" || serve == nil {
		_ = conn.Close()
		return
	}
	_ = conn.SetDeadline(time.Time{})
	go serve(n.track(conn), p.From)
}

func (n *Node) vet(conn *tls.Conn, p preamble) refusal {
	if n.wasRemoved(p.From) {
		return removed
	}
	own := n.identity().Cluster
	foreign := own != "" && p.Cluster != "" && p.Cluster != own
	secret, err := challenge(conn)
	proof, wrong := n.config.Key.Open(p.Proof)
	proven := err == nil && wrong == nil && bytes.Equal(secret, proof)
	// A fresh node must hear of a cluster even by a call that it refuses.
	if own == "" || proven && !foreign {
		n.heard(p.From, p.Cluster, p.contact)
	}
	switch {
	case !proven:
		n.turnedAway(p.Address, otherKey)
		return otherKey
	case foreign:
		n.turnedAway(p.Address, otherCluster)
		return otherCluster
	case p.Kind == kindHello:
		return ""
	case p.To != n.id:
		return otherNode
	case own == "" || p.Cluster == "":
		return notServed
	}
	return ""
}

// turnedAway logs a refused caller, though not each of its tries.
func (n *Node) turnedAway(address string, why error) {
	b := &n.book
	b.mu.Lock()
	defer b.mu.Unlock()
	if errors.Is(why, errWrongToken) {
		b.stranger = time.Now()
	}
	if time.Since(b.warned) > 10*time.Second {
		b.warned = time.Now()
		n.log.Warn("refused a node", "from", address, "cause", why)
	}
}

// stream is a connection that ends with the node.
type stream struct {
	net.Conn
	untrack func() bool
}

func (n *Node) track(conn net.Conn) net.Conn {
	s := &stream{Conn: conn}
	s.untrack = context.AfterFunc(n.life, func() { _ = s.hangUp() })
	return s
}

func (s *stream) Close() error {
	s.untrack()
	return s.hangUp()
}

// hangUp sends no farewell, for which TLS would wait seconds on a peer that does not read.
func (s *stream) hangUp() error {
	if conn, ok := s.Conn.(*tls.Conn); ok {
		return conn.NetConn().Close()
	}
	return s.Conn.Close()
}

// CloseWrite tells the other end that no more will be sent.
func (s *stream) CloseWrite() error {
	if conn, ok := s.Conn.(*tls.Conn); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// inbox is a listener for the streams of one kind.
type inbox struct {
	id     string
	conns  chan net.Conn
	open   context.Context
	cancel context.CancelFunc
}

func (n *Node) inbox(kind string) *inbox {
	in := &inbox{id: n.id, conns: make(chan net.Conn)}
	in.open, in.cancel = context.WithCancel(context.Background())
	n.Handle(kind, func(conn net.Conn, _ string) {
		select {
		case in.conns <- conn:
		case <-in.open.Done():
			_ = conn.Close()
		}
	})
	return in
}

func (in *inbox) Accept() (net.Conn, error) {
	select {
	case conn := <-in.conns:
		return conn, nil
	case <-in.open.Done():
		return nil, net.ErrClosed
	}
}

func (in *inbox) Close() error {
	in.cancel()
	return nil
}

// Addr is the node's id, which is all that Raft knows of addresses.
func (in *inbox) Addr() net.Addr { return &net.UnixAddr{Net: "runnel", Name: in.id} }
