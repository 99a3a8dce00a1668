package service

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/runnelhq/runnel/core/cluster"
	"github.com/runnelhq/runnel/core/secret"
)

// raftFolder is the node's part of the data directory.
const raftFolder = "raft"

// openNode loads the master key, and starts the node. A member of a cluster is not current yet.
func (s *Service) openNode(ctx context.Context) (node *cluster.Node, err error) {
	dir, keyFile := s.opts.DataDir, filepath.Join(s.opts.DataDir, secret.KeyFile)
	_, absent := os.Stat(keyFile)
	newKey := s.opts.MasterKey == "" && absent != nil
	if c := s.opts.Cluster; newKey && c != nil && (len(c.Join) > 0 || c.Expect > 1) {
		return nil, errorf(ErrInvalid, "the nodes of a cluster share one master key: set RUNNEL_MASTER_KEY, or copy the first node's %s to %s", secret.KeyFile, keyFile)
	} else if s.key, err = secret.Load(s.opts.MasterKey, dir); err != nil {
		return nil, err
	} else if s.opts.Cluster == nil {
		if node, err = cluster.Open(ctx, filepath.Join(dir, raftFolder), s.opts.Log); errors.Is(err, cluster.ErrMember) && newKey {
			_ = os.Remove(keyFile) // it is not the cluster's
		}
		return node, err
	}
	config := *s.opts.Cluster
	config.Key = s.key
	if node, err = cluster.Listen(filepath.Join(dir, raftFolder), config, s.opts.Log); err == nil {
		node.Mux().HandleFunc("GET /node/log", s.serveNodeLog)
		node.Mux().HandleFunc("GET "+binariesPath+"{name}/{digest}", s.serveBinary)
		s.opts.Log.Info("the cluster port is open", "node", node.Name(), "id", node.ID(), "address", node.Address())
	}
	return node, err
}

// Open takes over the data directory. From then on a server can say what it waits for.
func (s *Service) Open(ctx context.Context) error {
	_, err := s.own(ctx, true)
	return err
}

// enter waits until this node is a member of its cluster, and its state is current.
func (s *Service) enter(ctx context.Context) error {
	node, err := s.own(ctx, true)
	if err != nil {
		return err
	}
	s.stockBuiltins(ctx)
	return node.Enter(ctx)
}

// withQuorum repeats a step of a server's start for as long as the cluster cannot take it.
func (s *Service) withQuorum(ctx context.Context, step func() error) error {
	for {
		err := step()
		if s.opts.Cluster == nil || !errors.Is(err, cluster.ErrUnavailable) {
			return err
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-s.node.Done():
			return s.node.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Sync comes before each request. It returns once this node knows of every change that any node has answered for.
func (s *Service) Sync(ctx context.Context) error {
	if s.opts.Cluster == nil {
		return nil
	} else if !s.serving.Load() {
		return errStarting
	}
	return s.node.Sync(ctx)
}

var errStarting = errorf(cluster.ErrUnavailable, "this node is waiting for its cluster's quorum; "+
	"on its machine, `runnel cluster status --data-dir DIR` shows what is missing")

// SyncIfAble is Sync for the requests that must be answered without a quorum too. But a node that has
// yet to catch up serves only its owner: it has the users of its last snapshot, who may be long gone.
func (s *Service) SyncIfAble(ctx context.Context, owner bool) error {
	if s.opts.Cluster == nil {
		return nil
	} else if !s.serving.Load() && !owner {
		return errStarting
	} else if s.serving.Load() && s.node.Leader() != "" {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = s.node.Sync(ctx)
	}
	return nil
}

// InService reports whether a load balancer should send requests here.
func (s *Service) InService() bool {
	return s.serving.Load() && s.Ready() == nil && s.node.Serves()
}

// Ended is closed once a server cannot go on, or has left its cluster. cause then says which.
func (s *Service) Ended() (ended <-chan struct{}, cause func() error) {
	return s.node.Done(), s.node.Err
}

// Recover makes a stopped member, whose cluster has lost its quorum for good, a cluster of its own.
// It returns the names of the members that it drops.
func (s *Service) Recover(ctx context.Context) (dropped []string, err error) {
	if !cluster.IsDataDir(s.opts.DataDir) {
		return nil, errorf(ErrNotFound, "%s is no data directory: pass the --data-dir of a stopped member", s.opts.DataDir)
	}
	unlock, err := cluster.LockDataDir(ctx, s.opts.DataDir)
	if err != nil {
		return nil, err
	}
	dropped, err = cluster.Recover(filepath.Join(s.opts.DataDir, raftFolder), s.opts.Log)
	return dropped, errors.Join(err, unlock())
}
