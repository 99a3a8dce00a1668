package testbed

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
)

// A Network stands between the nodes of a cluster, so that a test can cut one off. Each node
// advertises a gate. A gate tells who calls by the id in the name that TLS asks for.
type Network struct {
	t       testing.TB
	mu      sync.Mutex
	changed *sync.Cond
	gates   []*Gate
	cuts    map[string]Cut
	links   map[*link]bool
}

// A Cut is what becomes of the connections from and to a node.
type Cut int

const (
	// Silence holds back all data, and delivers it once the cut is healed.
	Silence Cut = iota + 1
	// Reset breaks connections, and new ones too.
	Reset
)

// A Gate is a loopback address that leads to a node.
type Gate struct {
	Address  string
	net      *Network
	node     string
	listener net.Listener
	target   string
	id       func() string
}

type link struct {
	from, to string
	ends     []net.Conn
	broken   bool
}

// NewNetwork returns a network that lasts as long as the test.
func NewNetwork(t testing.TB) *Network {
	n := &Network{t: t, cuts: map[string]Cut{}, links: map[*link]bool{}}
	n.changed = sync.NewCond(&n.mu)
	t.Cleanup(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, g := range n.gates {
			_ = g.listener.Close()
		}
		for l := range n.links {
			n.sever(l)
		}
	})
	return n
}

// Gate returns a new address for a node. It leads nowhere until it is opened.
func (n *Network) Gate(node string) *Gate {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		n.t.Fatal(err)
	}
	g := &Gate{Address: listener.Addr().String(), net: n, node: node, listener: listener}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.gates = append(n.gates, g)
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go g.relay(caller)
		}
	}()
	return g
}

// Open leads the gate to the node's own address, or nowhere if that is empty. id returns the node's id, once it has one.
func (g *Gate) Open(target string, id func() string) {
	g.net.mu.Lock()
	defer g.net.mu.Unlock()
	g.target, g.id = target, id
}

// Cut parts a node from all others, in both directions. Nodes that are cut at the same time are also parted from one another.
func (n *Network) Cut(node string, how Cut) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts[node] = how
	for l := range n.links {
		if n.cutOf(l) == Reset {
			n.sever(l)
		}
	}
	n.changed.Broadcast()
}

// Heal undoes Cut.
func (n *Network) Heal(node string) { n.Cut(node, 0) }

func (n *Network) cutOf(l *link) Cut { return max(n.cuts[l.from], n.cuts[l.to]) }

func (n *Network) sever(l *link) {
	for _, end := range l.ends {
		if n.cutOf(l) == Reset {
			_ = end.(*net.TCPConn).SetLinger(0)
		}
		_ = end.Close()
	}
	l.broken = true
	delete(n.links, l)
	n.changed.Broadcast()
}

// passable waits out a silence.
func (n *Network) passable(l *link) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for !l.broken && n.cutOf(l) == Silence {
		n.changed.Wait()
	}
	return !l.broken && n.cutOf(l) == 0
}

func (g *Gate) relay(caller net.Conn) {
	defer caller.Close()
	// The first TLS record has a head of five bytes, which ends in its length.
	hello := make([]byte, 5)
	if _, err := io.ReadFull(caller, hello); err != nil {
		return
	}
	hello = append(hello, make([]byte, binary.BigEndian.Uint16(hello[3:]))...)
	if _, err := io.ReadFull(caller, hello[5:]); err != nil {
		return
	}
	n, l := g.net, &link{to: g.node, ends: []net.Conn{caller}}
	n.mu.Lock()
	for _, other := range n.gates {
		if other.id != nil && bytes.Contains(hello, []byte(other.id()+".node.runnel")) && other.id() != "" {
			l.from = other.node
		}
	}
	target := g.target
	n.links[l] = true
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.sever(l)
	}()
	if !n.passable(l) || target == "" {
		return
	}
	callee, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer callee.Close()
	n.mu.Lock()
	l.ends = append(l.ends, callee)
	n.mu.Unlock()
	var both sync.WaitGroup
	both.Go(func() { n.carry(l, callee, io.MultiReader(bytes.NewReader(hello), caller)) })
	n.carry(l, caller, callee)
	both.Wait()
}

// carry copies one way. A silence also holds back the news that the sender is gone.
func (n *Network) carry(l *link, to net.Conn, from io.Reader) {
	for buffer := make([]byte, 64<<10); ; {
		size, err := from.Read(buffer)
		if !n.passable(l) {
			break
		} else if _, failed := to.Write(buffer[:size]); failed == nil && err == io.EOF {
			_ = to.(*net.TCPConn).CloseWrite()
			return
		} else if failed != nil || err != nil {
			break
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sever(l)
}
