package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Config says how a member of a cluster meets the others.
type Config struct {
	// Listen is the address of the node's one port, and Advertise where the others reach that.
	Listen, Advertise string
	// Name defaults to the last one, and at first to the advertised address.
	Name string
	// Join lists other nodes' addresses, and may hold this node's.
	Join []string
	// Expect is how many fresh masters must meet to found a cluster. If it is 0, a node with Join
	// founds none, and a node without founds one alone.
	Expect         int
	Master, Worker bool
	Token          string
	// Key is the master key. Nodes prove to one another that they have the same.
	Key    Key
	Health Health

	// Tests set these.
	snapshotEvery uint64
	listenFirst   time.Duration
	wrapStore     func(*store)
}

// Key seals data that only an equal key opens.
type Key interface {
	Seal(data []byte) []byte
	Open(sealed []byte) ([]byte, error)
}

// Health says how the leader checks the other nodes. A node is down after Failures checks in a row have failed.
type Health struct {
	Interval, Timeout time.Duration
	Failures          int
}

// DefaultHealth is used for each field of a [Health] that is 0.
var DefaultHealth = Health{Interval: 10 * time.Second, Timeout: 5 * time.Second, Failures: 3}

const shortestToken = 16

var validName = regexp.MustCompile(`^[A-Za-z0-9\[][A-Za-z0-9._:\[\]-]{0,199}$`)

// Check finds what is wrong with a configuration, in the words of the flags.
func (c Config) Check() error {
	host, _, err := net.SplitHostPort(c.Listen)
	if err != nil {
		return fmt.Errorf("--cluster-listen takes HOST:PORT, not %q", c.Listen)
	} else if c.Advertise != "" {
		var port string
		if host, port, err = net.SplitHostPort(c.Advertise); err != nil || port == "" || port == "0" {
			return fmt.Errorf("--advertise takes HOST:PORT, not %q", c.Advertise)
		}
	}
	for _, address := range c.Join {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return fmt.Errorf("--join takes the HOST:PORT of other nodes' --cluster-listen, not %q", address)
		}
	}
	switch {
	case host == "" || net.ParseIP(host).IsUnspecified():
		return fmt.Errorf("other nodes cannot dial %s: pass --advertise with this node's own HOST:PORT", cmp.Or(c.Advertise, c.Listen))
	case len(c.Token) < shortestToken:
		return fmt.Errorf("set RUNNEL_JOIN_TOKEN to the cluster's token, of at least %d characters; make one with: openssl rand -base64 32", shortestToken)
	case c.Name != "" && !validName.MatchString(c.Name):
		return fmt.Errorf("--node-id takes letters, digits and . _ : -, not %q", c.Name)
	case !c.Master && !c.Worker:
		return errors.New("--roles takes master, worker or both")
	case c.Expect < 0:
		return errors.New("--bootstrap-expect must not be negative")
	case !c.Master && (c.Expect > 0 || len(c.Join) == 0):
		return errors.New("only a master can found a cluster: give a worker --join, and no --bootstrap-expect")
	case c.Health.Interval < 0 || c.Health.Timeout < 0 || c.Health.Failures < 0:
		return errors.New("--health-interval, --health-timeout and --health-failures must not be negative")
	}
	return nil
}

// Listen starts the member that lives in dir. It answers other nodes at once, but its state
// is not current before [Node.Enter]. The caller must hold the lock on the data directory.
func Listen(dir string, config Config, log hclog.Logger) (*Node, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	h := &config.Health
	h.Interval, h.Timeout, h.Failures = cmp.Or(h.Interval, DefaultHealth.Interval), cmp.Or(h.Timeout, DefaultHealth.Timeout), cmp.Or(h.Failures, DefaultHealth.Failures)
	if len(config.Join) == 0 {
		config.Expect = max(config.Expect, 1)
	}
	n, err := load(dir, config, log)
	if err != nil {
		return nil, err
	} else if err := n.listen(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) listen() (err error) {
	if n.tls, err = tlsFrom(n.config.Token); err != nil {
		return err
	}
	n.config.Token = ""
	if n.listener, err = (&net.ListenConfig{KeepAliveConfig: keepAlive}).Listen(n.life, "tcp", n.config.Listen); err != nil {
		return fmt.Errorf("%w; pass another --cluster-listen", err)
	}
	if n.config.Advertise == "" {
		host, _, _ := net.SplitHostPort(n.config.Listen)
		_, port, _ := net.SplitHostPort(n.listener.Addr().String())
		n.config.Advertise = net.JoinHostPort(host, port)
	}
	err = n.amend(func(i *identity) bool {
		before := *i
		i.ID, i.Name = n.id, cmp.Or(n.config.Name, i.Name, n.config.Advertise)
		if i.Cluster == "" && i.Pledge != nil && i.Pledge.Founders[0] == n.id {
			i.Pledge = nil // its own plan, which a crash cut short
		}
		return i.ID != before.ID || i.Name != before.Name || i.Pledge != before.Pledge
	})
	if err != nil {
		return err
	}
	n.openPort()
	n.serveCalls()
	n.Handle(kindHealth, n.answerChecks)
	if n.identity().Cluster != "" {
		if err := n.startMember(); err != nil {
			return fmt.Errorf("open the state in %s: %w", n.dir, err)
		}
	}
	n.tasks.Go(n.accept)
	return nil
}

// Address is where other nodes reach this one. A lone node has none.
func (n *Node) Address() string { return n.config.Advertise }

func (n *Node) lone() bool { return n.config.Listen == "" }
