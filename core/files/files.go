package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/internal/blob"
)

// Cluster is what files need of their node.
type Cluster interface {
	ID() string
	View(read func(*state.State))
	Sync(ctx context.Context) error
	Apply(state.Command) error
	Client() *http.Client
	Mux() *http.ServeMux
}

// Files is a node's way to the stores.
type Files struct {
	disk disk
	// cluster is nil if the disk is all there is.
	cluster Cluster
	reach   Reach

	mu     sync.Mutex
	opened map[string]opened
}

// Reach returns what is at a location, without a request to it.
type Reach func(context.Context, state.Location) (blob.Store, error)

// Local keeps all files in a data directory.
func Local(dataDir string) *Files { return &Files{disk: disk(dataDir)} }

// New keeps files where the cluster's state says, and serves this node's to the others.
func New(dataDir string, cluster Cluster, reach Reach) *Files {
	f := &Files{disk: disk(dataDir), cluster: cluster, reach: reach, opened: map[string]opened{}}
	f.serve(cluster.Mux())
	return f
}

// place is a node's disk, or a shared store.
type place interface {
	open(ctx context.Context, key string) (io.ReadCloser, error)
	remove(ctx context.Context, key string) error
	// names lists the files of a folder, without those of its folders.
	names(ctx context.Context, folder string) ([]string, error)
}

// onNode and a node's id make the id of that node's disk.
const onNode = "node:"

// NodeOf returns the id of the node whose disk a store is, if it is one.
func NodeOf(store string) (node string, ok bool) { return strings.CutPrefix(store, onNode) }

func (f *Files) self() string {
	if f.cluster == nil {
		return ""
	}
	return onNode + f.cluster.ID()
}

func (f *Files) storage() (s state.Storage) {
	if f.cluster != nil {
		f.cluster.View(func(all *state.State) { s = all.Storage })
	}
	return s
}

// peers lists the other nodes.
func (f *Files) peers() (peers []peer) {
	if f.cluster == nil {
		return nil
	}
	self := f.cluster.ID()
	f.cluster.View(func(all *state.State) {
		for id, n := range all.Cluster.Nodes {
			if id != self {
				peers = append(peers, peer{f.cluster, *n})
			}
		}
	})
	slices.SortFunc(peers, func(a, b peer) int { return strings.Compare(a.Name, b.Name) })
	return peers
}

// placesOf lists where a file that was sealed into a store can be. Files move only
// onwards in that order, so whoever keeps to it cannot miss one.
func (f *Files) placesOf(store string) (places []place) {
	stores := f.storage().Stores()
	if node, ok := NodeOf(store); ok || store == "" {
		peers := f.peers()
		if i := slices.IndexFunc(peers, func(p peer) bool { return p.ID == node }); i >= 0 {
			places = append(places, peers[i])
		} else {
			places = append(places, f.disk) // this may be a copy of a removed node's
		}
	}
	first := max(slices.IndexFunc(stores, func(s state.Store) bool { return s.ID == store }), 0)
	for _, s := range stores[first:] {
		places = append(places, shared{f, s})
	}
	return places
}

// elsewhere lists all places but this node's disk.
func (f *Files) elsewhere() (places []place) {
	for _, p := range f.peers() {
		places = append(places, p)
	}
	for _, s := range f.storage().Stores() {
		places = append(places, shared{f, s})
	}
	return places
}

// ErrOutage marks the failure of a shared store or of another node, which may pass.
var ErrOutage = errors.New("a store is out of reach")

type outageError struct{ error }

func (outageError) Is(target error) bool { return target == ErrOutage }

func (e outageError) Unwrap() error { return e.error }

// outage keeps an error from passing for a lost file, as the lack of a socket or a mount would.
func outage(err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, fs.ErrNotExist) {
		err = errors.New(err.Error())
	}
	return outageError{err}
}
