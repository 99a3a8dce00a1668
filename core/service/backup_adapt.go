package service

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/secret"
	"github.com/runnelhq/runnel/core/state"
)

// remaster puts a backup's keys under this hub's master key, and reports whether they had another.
func (s *Service) remaster(v verified) (changed bool) {
	for _, versions := range v.state.Keys.Versions {
		for i, version := range versions {
			_, foreign := s.key.Open(version.Wrapped)
			if material, err := v.store.Master.Open(version.Wrapped); err == nil && foreign != nil {
				versions[i].Wrapped, changed = s.key.Seal(material), true
			}
		}
	}
	return changed
}

// adapt gives a backup's state what this cluster must not lose, and notes that in the run.
// It returns the new names of the connections that had to make way for the backup's.
func (s *Service) adapt(next *state.State, run *state.BackupRun) (renamed map[string]string, err error) {
	var snapshot []byte
	if s.node.View(func(all *state.State) { snapshot, err = all.Snapshot() }); err != nil {
		return nil, err
	}
	now, err := state.Restore(snapshot)
	if err != nil {
		return nil, err
	}
	note := func(format string, args ...any) { run.Notes = append(run.Notes, fmt.Sprintf(format, args...)) }
	if next.Keys.InUse == "" {
		next.Keys = now.Keys
	}
	if len(next.IAM.Users) == 0 && len(now.IAM.Users) > 0 {
		next.IAM = now.IAM
		note("the backup has no users, so the present ones are kept")
	}
	needed := now.Storage.Connections()
	if name := now.Backup.To.ConnectionID; name != "" && !slices.Contains(needed, name) {
		needed = append(needed, name)
	}
	renamed = map[string]string{}
	for _, name := range needed {
		kept, err := s.keepConnection(next, *now.Resources[state.ResourceKey(state.Connection, name)])
		if err != nil {
			return nil, fmt.Errorf("keep the connection %s: %w", name, err)
		} else if kept != name {
			renamed[name] = kept
			note("the backup has other settings for the connection %s; storage and backups go on with the present ones, as %s", name, kept)
		}
	}
	if now.Backup.Configured() {
		next.Backup.BackupSettings = now.Backup.BackupSettings
		next.Backup.To.Rename(renamed)
	} else if next.Backup.Configured() {
		note("backups go to %s, as they did; see `runnel backup config`", next.Backup.To)
	}
	if was := next.Storage.Present; was != nil && now.Storage.Present == nil {
		note("the backup's cluster kept its files in %s, and this one keeps them on its nodes; see `runnel storage`", was)
	}
	if next.Resources[state.ResourceKey(state.Catalog, flow.EmbeddedCatalog)] == nil && anyFlow(next, writesEmbedded) {
		note("flows write to the embedded catalog, whose tables are in no backup")
	}
	return renamed, nil
}

func anyFlow(all *state.State, is func(*state.Flow) bool) bool {
	for _, f := range all.Flows {
		if is(f) {
			return true
		}
	}
	return false
}

// keepConnection makes sure that next has a connection like r, and returns its name there.
func (s *Service) keepConnection(next *state.State, r state.Resource) (string, error) {
	properties, err := s.unseal(r.Sealed)
	if err != nil {
		return "", err
	}
	versionOf := func(ref secret.Ref) (secret.Version, error) {
		if versions := next.Keys.Versions[ref.Key]; ref.N >= 1 && ref.N <= len(versions) {
			return s.key.Version(ref, versions[ref.N-1].Wrapped)
		}
		return secret.Version{}, fmt.Errorf("the backup lacks version %d of the key %q", ref.N, ref.Key)
	}
	alike := func(other *state.Resource) bool {
		envelope, err := secret.Parse(other.Sealed)
		if err != nil || other.Type != r.Type || other.MachineRole != r.MachineRole {
			return false
		}
		version, err := versionOf(envelope.Ref)
		if err != nil {
			return false
		}
		theirs, err := version.Open(envelope)
		return err == nil && bytes.Equal(theirs, properties)
	}
	for ; next.Resources[state.ResourceKey(r.Kind, r.Name)] != nil; r.Name += "-kept" {
		if alike(next.Resources[state.ResourceKey(r.Kind, r.Name)]) {
			return r.Name, nil
		}
	}
	version, err := versionOf(secret.Ref{Key: next.Keys.InUse, N: len(next.Keys.Versions[next.Keys.InUse])})
	if err != nil {
		return "", err
	}
	r.Sealed, err = version.Seal(properties)
	next.Resources[state.ResourceKey(r.Kind, r.Name)] = &r
	return r.Name, err
}
