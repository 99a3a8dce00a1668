package iceberg

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/contents"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/replica"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/storage"
)

// stagedChange is one writer's change to a keyed table, with its data files.
type stagedChange struct {
	*replica.Change
	written []*contents.File
}

// fitToHead makes the writers' changes right for the head that the edit meets.
// Others may have replaced the files that their deletes aim at, and added rows of
// their keys.
func (c *tableCommit) fitToHead(ctx context.Context, e *edit) error {
	t := c.access(c.name, c.reader(e), nil)
	head, err := t.Lister.ListManifests(e.files, e.inherited)
	if err != nil {
		return err
	}
	truncated := slices.ContainsFunc(c.changes, func(change stagedChange) bool { return change.Truncate })
	e.dropped = map[string]*contents.File{}
	for _, f := range slices.Concat(head.Data, head.Deletes) {
		if truncated || c.dropped[f.Path] {
			e.dropped[f.Path] = f
		}
	}
	head.Data = slices.DeleteFunc(head.Data, func(f *contents.File) bool { return e.dropped[f.Path] != nil })
	live := map[string]bool{}
	for _, f := range head.Data {
		live[f.Path] = true
	}
	head.Data = slices.DeleteFunc(head.Data, func(f *contents.File) bool { return c.resolved[f.Path] })
	for _, change := range c.changes {
		t.Out = resolution{c, e, change.Share}
		if err := change.Resolve(ctx, t, head, change.written); err != nil {
			return err
		}
	}
	c.resolved = live
	for _, f := range e.data {
		live[f.FilePath()] = true
	}
	for _, f := range c.deletes {
		if target := contents.Describe(f).Target; target == "" || live[target] {
			e.deletes = append(e.deletes, f)
		}
	}
	return nil
}

func (c *tableCommit) reader(e *edit) contents.Reader {
	return contents.Reader{Files: e.files, Meta: e.meta, Progress: c.progress}
}

// reloadUpdates records how far a reload has come.
func (c *tableCommit) reloadUpdates(meta table.Metadata) (updates []table.Update) {
	_, recorded := meta.Properties()[replica.ReloadProperty]
	for _, change := range c.changes {
		switch {
		case change.Reload == nil:
		case *change.Reload != "":
			updates = append(updates, table.NewSetPropertiesUpdate(iceberg.Properties{replica.ReloadProperty: *change.Reload}))
		case recorded:
			updates = append(updates, table.NewRemovePropertiesUpdate([]string{replica.ReloadProperty}))
		}
	}
	return updates
}

// cleanUp removes the staged files that an edit, now committed, had no use for.
func (c *tableCommit) cleanUp(ctx context.Context, e *edit) {
	for _, change := range c.changes {
		change.CleanUp(ctx, c.reader(e))
	}
	for _, path := range c.unused {
		_ = e.files.Remove(path) // at worst an orphan
	}
	if len(e.deletes) < len(c.deletes) {
		for _, f := range c.deletes {
			if !slices.Contains(e.deletes, f) {
				_ = e.files.Remove(f.FilePath())
			}
		}
	}
}

// resolution takes the delete files that the committer writes.
type resolution struct {
	commit *tableCommit
	edit   *edit
	share  replica.Share
}

func (r resolution) Begin() (string, storage.Output, error) {
	return r.commit.journal.begin(r.edit.files, r.commit.name, r.commit.checkpoint.N, storage.DataFolder(r.edit.meta), r.share.Tag())
}

func (r resolution) Add(deletes iceberg.DataFile) error {
	r.commit.mu.Lock()
	defer r.commit.mu.Unlock()
	r.commit.deletes = append(r.commit.deletes, deletes)
	return nil
}
