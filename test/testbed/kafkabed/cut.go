package kafkabed

import (
	"math/rand/v2"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kfake"
)

// A Cutter closes a broker's connections at random, in place of an answer. So
// the request has been carried out, and its client cannot know.
type Cutter struct {
	mu     sync.Mutex
	random *rand.Rand
	share  float64
	cuts   int
}

// NewCutter returns a cutter that cuts nothing yet, and the option that gives it a broker.
func NewCutter(seed uint64) (*Cutter, kfake.Opt) {
	c := &Cutter{random: rand.New(rand.NewPCG(seed, 0))}
	return c, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		l, err := net.Listen(network, address)
		return cutListener{l, c}, err
	})
}

// Lose sets the share of answers that are lost, and returns how many have been.
func (c *Cutter) Lose(share float64) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.share = share
	return c.cuts
}

func (c *Cutter) strikes() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.random.Float64() >= c.share {
		return false
	}
	c.cuts++
	return true
}

type cutListener struct {
	net.Listener
	cutter *Cutter
}

func (l cutListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return cutConn{conn, l.cutter}, err
}

type cutConn struct {
	net.Conn
	cutter *Cutter
}

func (c cutConn) Write(p []byte) (int, error) {
	if c.cutter.strikes() {
		_ = c.Close()
	}
	return c.Conn.Write(p)
}
