package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/secret"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/test/testbed"
)

const testToken = "a-token-for-the-tests"

// A member is a node in this process, which can be stopped and started again. The others reach it through its gate.
type member struct {
	*Node
	t      *testing.T
	dir    string
	config Config
	net    *testbed.Network
	gate   *testbed.Gate
}

func keyOf(t testing.TB, master string) Key {
	key, err := secret.Load(master, "")
	must(t, err)
	return key
}

func newMember(t *testing.T, net *testbed.Network, name string) *member {
	m := &member{t: t, dir: t.TempDir(), net: net, gate: net.Gate(name), config: Config{
		Listen: "127.0.0.1:0", Name: name, Master: true, Worker: true, Token: testToken, Key: keyOf(t, "a-master-key-for-the-tests"),
		Health: Health{Interval: 300 * time.Millisecond, Timeout: time.Second}, listenFirst: 50 * time.Millisecond,
	}}
	t.Cleanup(m.kill)
	return m
}

// joiner returns a new member that has not started, and knows where m is.
func (m *member) joiner(name string) *member {
	j := newMember(m.t, m.net, name)
	j.config.Join = []string{m.gate.Address}
	return j
}

func (m *member) listen() {
	m.t.Helper()
	m.config.Advertise = m.gate.Address
	n, err := Listen(m.dir, m.config, hclog.New(&hclog.LoggerOptions{Name: m.config.Name, Output: m.t.Output()}))
	must(m.t, err)
	m.Node = n
	m.gate.Open(n.listener.Addr().String(), n.ID)
}

func (m *member) enter() error {
	ctx, cancel := context.WithTimeout(m.t.Context(), testbed.Patience)
	defer cancel()
	return m.Enter(ctx)
}

// kill stops the node without handing anything on.
func (m *member) kill() {
	if m.Node != nil {
		m.end(errClosed)
		m.stop()
	}
}

func (m *member) stop() {
	must(m.t, m.Close())
	m.gate.Open("", nil)
	m.Node = nil
}

func start(members ...*member) {
	errs := make([]error, len(members))
	var group sync.WaitGroup
	for i, m := range members {
		if m.Node == nil {
			m.listen()
		}
		group.Go(func() { errs[i] = m.enter() })
	}
	group.Wait()
	members[0].t.Helper()
	must(members[0].t, errors.Join(errs...))
}

// plan returns members that list one another, and have not started.
func plan(t *testing.T, size int) (members []*member) {
	t.Parallel()
	net := testbed.NewNetwork(t)
	var addresses []string
	for i := range size {
		members = append(members, newMember(t, net, fmt.Sprint("n", i+1)))
		addresses = append(addresses, members[i].gate.Address)
	}
	for _, m := range members {
		m.config.Join, m.config.Expect = addresses, size
	}
	return members
}

func three(t *testing.T) []*member {
	members := plan(t, 3)
	start(members...)
	return members
}

// split waits for a leader among members, and returns it and the rest.
func split(members ...*member) (leader *member, rest []*member) {
	testbed.Eventually(members[0].t, "a leader", func() bool {
		leader, rest = nil, nil
		for _, m := range members {
			if m.Node != nil && m.Leads() && leader == nil {
				leader = m
			} else {
				rest = append(rest, m)
			}
		}
		return leader != nil
	})
	return leader, rest
}

// persist repeats what fails for want of a quorum, which a busy machine may cause at any time.
func (m *member) persist(try func() error) (err error) {
	m.t.Helper()
	testbed.Eventually(m.t, "a quorum", func() bool {
		err = try()
		return !errors.Is(err, ErrUnavailable)
	})
	return err
}

func (m *member) apply(c state.Command) error {
	m.t.Helper()
	return m.persist(func() error { return m.Apply(c) })
}

// count returns the counter after a Sync.
func (m *member) count() int {
	m.t.Helper()
	must(m.t, m.persist(func() error { return m.Sync(m.t.Context()) }))
	return count(m.Node)
}

// add raises the counter, which must be at from.
func (m *member) add(from int) {
	m.t.Helper()
	must(m.t, m.apply(counter(from+1)))
}

// sees waits until m's record of a node is as wanted.
func (m *member) sees(name, what string, ok func(state.Node) bool) {
	m.t.Helper()
	testbed.Eventually(m.t, name+" to be "+what, func() bool {
		node, err := m.Find(name)
		return err == nil && ok(node)
	})
}
