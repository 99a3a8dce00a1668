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
	// Spec, if set, is the flow whose catalogs SQL may name.
	Spec *flow.Spec
}

// Service is a hub. It takes over its data directory only when a use case first
// needs the state, so that validating and querying never hold up a run.
type Service struct {
	opts Options

	mu     sync.Mutex
	node   *cluster.Node
	unlock func() error
	run    *engine.Run
}

// ErrNotFound marks a flow or table that does not exist.
var ErrNotFound = errors.New("not found")

type notFound struct{ error }

func (notFound) Is(target error) bool { return target == ErrNotFound }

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
	node, err := cluster.Open(ctx, filepath.Join(dir, "raft"), s.opts.Log)
	if err != nil {
		return nil, errors.Join(err, unlock())
	}
	s.node, s.unlock = node, unlock
	return node, nil
}

func (s *Service) flowsDir() string { return filepath.Join(s.opts.DataDir, "flows") }

// Close gives up the data directory.
func (s *Service) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.node == nil {
		return nil
	}
	return errors.Join(s.node.Close(), s.unlock())
}
