// Package service holds the hub's use cases. The command line and the HTTP routes
// only translate to and from these.
package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/catalog"
	"github.com/runnelhq/runnel/core/cluster"
	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/secret"
	"github.com/runnelhq/runnel/sdk/host"
)

// Options says where a hub lives.
type Options struct {
	// DataDir is an absolute path.
	DataDir string
	Plugins catalog.Plugins
	Log     hclog.Logger
	// Console takes what sinks print.
	Console io.Writer
	// MasterKey seals stored specs. If it is empty, a key file in DataDir does.
	MasterKey string
	// Spec, if set, is the flow whose catalogs SQL may name. It stands in for that flow's stored spec.
	Spec *flow.Spec
}

// Service is a hub. It takes over its data directory only when a use case first
// needs the state, so that validating and querying never hold up a run.
type Service struct {
	opts Options

	// requests keeps apart use cases that read the state and then add to it.
	requests sync.Mutex

	mu     sync.Mutex
	node   *cluster.Node
	key    *secret.Key
	unlock func() error
	run    *engine.Run
}

// ErrNotFound marks a flow or table that does not exist.
var ErrNotFound = errors.New("not found")

type notFound struct{ error }

func (notFound) Is(target error) bool { return target == ErrNotFound }

// ErrInvalid marks a request that cannot be served as it stands.
var ErrInvalid = errors.New("invalid")

type invalid struct{ error }

func (invalid) Is(target error) bool { return target == ErrInvalid }

// New returns a hub that has touched nothing yet.
func New(opts Options) *Service { return &Service{opts: opts} }

// AddPlugin makes a binary available under the name that it gives itself, in place
// of a built-in plugin of that name.
func (s *Service) AddPlugin(ctx context.Context, binary string) error {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return err
	}
	p, err := host.Launch(ctx, host.Options{Binary: binary, Log: s.opts.Log})
	if err != nil {
		return err
	}
	p.Close()
	s.opts.Plugins[p.Name] = binary
	return nil
}

// own returns the node, and starts it on first use.
func (s *Service) own(ctx context.Context, create bool) (*cluster.Node, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.node != nil {
		return s.node, nil
	}
	dir := s.opts.DataDir
	if !create && !cluster.IsDataDir(dir) {
		return nil, notFound{fmt.Errorf("no flow has run in %s; pass the --data-dir that `runnel run` was given", dir)}
	}
	unlock, err := cluster.LockDataDir(ctx, dir)
	if err != nil {
		return nil, err
	}
	if s.key, err = secret.Load(s.opts.MasterKey, dir); err != nil {
		return nil, errors.Join(err, unlock())
	}
	node, err := cluster.Open(ctx, filepath.Join(dir, "raft"), s.opts.Log)
	if err != nil {
		return nil, errors.Join(err, unlock())
	}
	s.node, s.unlock = node, unlock
	return node, nil
}

// Close gives up the data directory.
func (s *Service) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.node == nil {
		return nil
	}
	return errors.Join(s.node.Close(), s.unlock())
}
