package state

import (
	"bytes"
	"encoding/json"
	"slices"
)

// The kinds of resources.
const (
	Connection = "connection"
	Catalog    = "catalog"
)

// Resource is a registered connection or catalog.
type Resource struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Type is a connection's, in lower case.
	Type        string `json:"type,omitempty"`
	Description string `json:"description,omitempty"`
	// Sealed holds its properties, and Shown the same without secrets.
	Sealed []byte          `json:"sealed"`
	Shown  json.RawMessage `json:"shown"`
	// MachineRole lets it use the cloud identity of the machine.
	MachineRole bool `json:"machineRole,omitempty"`
	// Uses holds the keys of the resources that it names.
	Uses []string `json:"uses,omitempty"`
	// Revision is 1 when it is made, and rises with each edit. Updated is in epoch ms.
	Revision uint64 `json:"revision"`
	Updated  int64  `json:"updated"`
}

// ResourceKey is a resource's key in [State.Resources], and its name in policies and messages.
func ResourceKey(kind, name string) string { return kind + ":" + name }

func (s *State) putResource(r Resource) error {
	key := ResourceKey(r.Kind, r.Name)
	old := s.Resources[key]
	switch {
	case old != nil && old.Revision == r.Revision && old.Updated == r.Updated && bytes.Equal(old.Sealed, r.Sealed):
		return nil // sent again
	case old != nil && r.Revision == 1:
		return conflictf("the %s %q exists already", r.Kind, r.Name)
	case old == nil && r.Revision != 1, old != nil && old.Revision+1 != r.Revision:
		return conflictf("the %s %q was changed meanwhile; read it, and edit it again", r.Kind, r.Name)
	}
	for _, used := range r.Uses {
		if s.Resources[used] == nil {
			return conflictf("%s was deleted meanwhile", used)
		}
	}
	s.Resources[key] = &r
	return nil
}

func (s *State) dropResource(key string) error {
	if err := s.Storage.spares(key); err != nil {
		return err
	}
	if key == ResourceKey(Connection, s.Backup.To.ConnectionID) {
		return conflictf("%s is where backups go: configure another place first", key)
	}
	for _, name := range sortedKeys(s.Flows) {
		if f := s.Flows[name]; slices.Contains(f.Uses, key) && (!f.Job || f.LastRun.Resumes()) {
			return conflictf("%s is used by %s: change or delete that first", key, name)
		}
	}
	for _, other := range sortedKeys(s.Resources) {
		if slices.Contains(s.Resources[other].Uses, key) {
			return conflictf("%s is used by %s: change or delete that first", key, other)
		}
	}
	delete(s.Resources, key)
	return nil
}
