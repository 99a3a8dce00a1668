// Package cluster keeps the hub's state in hashicorp/raft. Today a cluster is
// one node, which owns its data directory.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/internal/durable"
)

const (
	localID = "local"
	// A leader wakes this often to check its lease, even when it is alone and idle.
	loneTimeout = time.Second
	// snapshotEvery bounds both the log's size and the replay at a start.
	snapshotEvery = 256
)

// Node is a member of the cluster.
type Node struct {
	raft  *raft.Raft
	store *raftboltdb.BoltStore
	fsm   *fsm
	mux   *http.ServeMux
}

// Open starts the node that lives in dir, and returns once its state is current.
// The caller must hold the lock on the data directory.
func Open(ctx context.Context, dir string, log hclog.Logger) (*Node, error) {
	// Raft makes its snapshots readable by all, and they hold the hashes of passwords.
	if err := errors.Join(durable.MkdirAll(dir), os.Chmod(dir, 0o700)); err != nil {
		return nil, err
	}
	store, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(dir, "raft.db"), BoltOptions: &bbolt.Options{Timeout: time.Second}})
	if err != nil {
		return nil, fmt.Errorf("open the Raft log in %s: %w", dir, err)
	}
	n := &Node{store: store, fsm: &fsm{state: state.New(), changed: make(chan struct{})}, mux: http.NewServeMux()}
	if err := n.start(ctx, dir, log); err != nil {
		return nil, errors.Join(fmt.Errorf("open the state in %s: %w", dir, err), n.Close())
	}
	return n, nil
}

func (n *Node) start(ctx context.Context, dir string, log hclog.Logger) error {
	config := raft.DefaultConfig()
	config.LocalID = localID
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = 2*loneTimeout, 2*loneTimeout, loneTimeout
	config.SnapshotThreshold, config.TrailingLogs, config.SnapshotInterval = snapshotEvery, 0, 10*time.Second
	config.Logger = hclog.New(&hclog.LoggerOptions{
		Name: "raft", Level: hclog.Error, DisableTime: true, Output: log.StandardWriter(&hclog.StandardLoggerOptions{InferLevels: true}),
	})
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 2, config.Logger)
	if err != nil {
		return err
	}
	if err := durable.SyncDir(dir); err != nil {
		return err
	}
	address, transport := raft.NewInmemTransport(localID)
	if err := n.bootstrap(config, snapshots, transport, address); err != nil {
		return err
	}
	if n.raft, err = raft.NewRaft(config, n.fsm, n.store, n.store, snapshots, transport); err != nil {
		return err
	}
	// A lone voter hears from nobody, so it need not wait. A shortened timeout makes it stand for election at once.
	sooner := n.raft.ReloadableConfig()
	sooner.HeartbeatTimeout = loneTimeout
	if err := n.raft.ReloadConfig(sooner); err != nil {
		return err
	}
	for {
		err := n.raft.Barrier(0).Error()
		if err == nil {
			break
		} else if !errors.Is(err, raft.ErrNotLeader) && !errors.Is(err, raft.ErrLeadershipLost) {
			return err
		}
		select {
		case <-n.raft.LeaderCh():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := n.fsm.unreadable(); err != nil {
		return err
	}
	self := &state.Node{ID: localID, Name: localID, Level: state.Level, Master: true, Worker: true}
	if err := n.Apply(state.Command{Cluster: &state.ClusterCommand{Register: self}}); err != nil {
		return err
	}
	// Short runs end before Raft's own timer would compact the log.
	if first, _ := n.store.FirstIndex(); n.raft.LastIndex() > first+snapshotEvery {
		if err := n.raft.Snapshot().Error(); err != nil {
			log.Warn("cannot compact the Raft log", "error", err)
		}
	}
	return nil
}

// bootstrap makes a new node its own cluster. Raft writes the term before the
// first entry, and a crash between the two would leave a node without members
// for ever; so the entry, not the term, says whether this was done.
func (n *Node) bootstrap(config *raft.Config, snapshots raft.SnapshotStore, transport raft.Transport, address raft.ServerAddress) error {
	last, err := n.store.LastIndex()
	if err != nil {
		return err
	}
	saved, err := snapshots.List()
	if err != nil || last > 0 || len(saved) > 0 {
		return err
	}
	if term, _ := n.store.GetUint64([]byte("CurrentTerm")); term > 1 {
		return fmt.Errorf("its log and snapshots are gone: %w", os.ErrNotExist)
	} else if term == 1 {
		if err := n.store.SetUint64([]byte("CurrentTerm"), 0); err != nil {
			return err
		}
	}
	members := raft.Configuration{Servers: []raft.Server{{ID: localID, Address: address}}}
	return raft.BootstrapCluster(config, n.store, n.store, snapshots, transport, members)
}

// Apply makes a command durable and carries it out. A *[state.Refusal] means that the
// state machine said no; after any other error the outcome is unknown.
func (n *Node) Apply(c state.Command) error {
	c.From = n.ID()
	data, err := c.Encode()
	if err != nil {
		return err
	}
	future := n.raft.Apply(data, 0)
	if err := future.Error(); err != nil {
		return fmt.Errorf("write to the Raft log: %w", err)
	}
	if refused, ok := future.Response().(error); ok {
		return &state.Refusal{Cause: refused}
	}
	return nil
}

// View lets read see the state. It must keep no reference into it.
func (n *Node) View(read func(*state.State)) {
	n.fsm.mu.RLock()
	defer n.fsm.mu.RUnlock()
	read(n.fsm.state)
}

// Close stops the node.
func (n *Node) Close() error {
	var err error
	if n.raft != nil {
		err = n.raft.Shutdown().Error()
	}
	return errors.Join(err, n.store.Close())
}
