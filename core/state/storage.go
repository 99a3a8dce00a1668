package state

import (
	"cmp"
	"errors"
	"slices"
)

// Location is a folder, or a prefix in S3 that a registered connection leads to.
type Location struct {
	ConnectionID string `json:"connectionId,omitempty"`
	S3Prefix     string `json:"s3Prefix,omitempty"`
	Path         string `json:"path,omitempty"`
}

func (l Location) String() string { return cmp.Or(l.Path, l.S3Prefix) }

// Store is a place for files that all nodes reach.
type Store struct {
	// ID is random, and names the folder at the location that holds the files. So
	// clusters that share a location never meet each other's.
	ID string `json:"id"`
	Location
	// Retired is when the cluster stopped writing to it, in epoch ms.
	Retired int64 `json:"retired,omitempty"`
}

// Storage says where the cluster keeps its files. Commands do not change it in place.
type Storage struct {
	// Present takes new files. Without it, each node's data directory does.
	Present *Store `json:"present,omitempty"`
	// Former holds those that may still have files, oldest first.
	Former []Store `json:"former,omitempty"`
	// Revision rises with each switch.
	Revision uint64 `json:"revision,omitempty"`
}

// Stores lists the shared stores, in the direction in which files move.
func (s Storage) Stores() []Store {
	if s.Present == nil {
		return s.Former
	}
	return append(slices.Clip(s.Former), *s.Present)
}

// Connections names those that lead to the stores.
func (s Storage) Connections() (names []string) {
	for _, store := range s.Stores() {
		if store.ConnectionID != "" && !slices.Contains(names, store.ConnectionID) {
			names = append(names, store.ConnectionID)
		}
	}
	return names
}

func (s Storage) spares(resource string) error {
	for _, store := range s.Stores() {
		if store.ConnectionID != "" && ResourceKey(Connection, store.ConnectionID) == resource {
			return conflictf("%s leads to the cluster's files in %s: choose another storage, and wait until they have moved", resource, store)
		}
	}
	return nil
}

// StorageCommand is one change to where files are.
type StorageCommand struct {
	Switch *SwitchStorage `json:"switch,omitempty"`
	// Forget is the id of a former store.
	Forget string   `json:"forget,omitempty"`
	Log    *OpenLog `json:"log,omitempty"`
}

// SwitchStorage makes a store the present one, or none.
type SwitchStorage struct {
	To *Store `json:"to,omitempty"`
	// Revision is that of the storage until now, and Connection that of the connection as it was tried.
	Revision   uint64 `json:"revision"`
	Connection uint64 `json:"connection,omitempty"`
	At         int64  `json:"at"`
}

func (s *State) applyStorage(c *StorageCommand) error {
	switch {
	case c.Switch != nil:
		return s.switchStorage(c.Switch)
	case c.Forget != "":
		s.Storage.Former = slices.DeleteFunc(slices.Clone(s.Storage.Former), func(old Store) bool { return old.ID == c.Forget })
		return nil
	case c.Log != nil:
		return s.openLog(c.Log)
	}
	return errors.New("an empty command")
}

func (s *State) switchStorage(c *SwitchStorage) error {
	now := s.Storage.Present
	switch {
	case now == nil && c.To == nil, now != nil && c.To != nil && now.ID == c.To.ID:
		return nil // sent again
	case c.Revision != s.Storage.Revision:
		return conflictf("the storage was changed meanwhile; look at it, and try again")
	case c.To != nil && c.To.ConnectionID != "":
		if r := s.Resources[ResourceKey(Connection, c.To.ConnectionID)]; r == nil || r.Revision != c.Connection {
			return conflictf("the connection %s was changed meanwhile; try again", c.To.ConnectionID)
		}
	}
	if now != nil {
		s.Storage.Former = append(slices.Clip(s.Storage.Former), Store{now.ID, now.Location, c.At})
	}
	s.Storage.Present, s.Storage.Revision = c.To, c.Revision+1
	return nil
}

// logParts is how many parts of a job's log are kept.
const logParts = 20

// LogPart is the stretch of a job's log that one node has written. N counts from 0.
type LogPart struct {
	N    int64  `json:"n"`
	Node string `json:"node"`
	Term uint64 `json:"term,omitempty"`
}

// OpenLog adds the next part to a job's log.
type OpenLog struct {
	JobID string  `json:"jobId"`
	Part  LogPart `json:"part"`
}

// NextLogPart returns the part in which a node is to write now. known says that the log has that already.
// A node that may have been out of reach meanwhile begins another, as readers have then moved on.
func (s *State) NextLogPart(run Run, node string) (part LogPart, known bool) {
	stored, _ := s.Job(run.JobID)
	if len(stored.Log) == 0 {
		return LogPart{0, node, run.Term}, false
	}
	last := stored.Log[len(stored.Log)-1]
	if last.Node == node && (last.Term == run.Term || len(s.Cluster.Nodes) == 1) {
		return last, true
	}
	return LogPart{last.N + 1, node, run.Term}, false
}

func (s *State) openLog(c *OpenLog) error {
	run, found := s.Job(c.JobID)
	switch n := len(run.Log); {
	case slices.Contains(run.Log, c.Part):
		return nil // sent again
	case !found || run.Term != c.Part.Term || n > 0 && run.Log[n-1].N >= c.Part.N:
		return conflictf("another node has taken over the log of job %s", c.JobID)
	}
	parts := slices.Concat(run.Log[max(len(run.Log)+1-logParts, 0):], []LogPart{c.Part})
	for _, f := range s.Flows {
		if f.LastRun.JobID == c.JobID {
			f.LastRun.Log = parts
		}
	}
	if i := slices.IndexFunc(s.History, func(r Run) bool { return r.JobID == c.JobID }); i >= 0 {
		s.History[i].Log = parts
	}
	return nil
}
