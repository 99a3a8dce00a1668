package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/catalog"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/storage"
	"github.com/runnelhq/runnel/sdk"
)

// Commit adds one snapshot to each table that has staged files.
func (s *sink) Commit(ctx context.Context, c sdk.Checkpoint, staged []sdk.Token) error {
	tables, err := groupByTable(staged)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(parallelTables)
	for name, sets := range tables {
		group.Go(func() error {
			commit := tableCommit{task: s.env.Task, checkpoint: c, name: sets[0].Table, sets: sets}
			var err error
			if commit.catalog, err = s.catalogOf(commit.name); err != nil {
				return err
			}
			if err := retry(ctx, func() error { return commit.attempt(ctx) }); err != nil {
				return fmt.Errorf("commit to %s: %w", name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// tableCommit publishes one checkpoint in one table.
//
// Every attempt loads the table, looks for the marker, and commits on condition
// that the head is still the one it saw. Whoever sets the marker also moves the
// head, so of all attempts, in this process or another, early or late, at most
// one lands. No file is ever removed here: after an error, the attempt that
// wrote it may have landed, or may yet.
type tableCommit struct {
	task       sdk.Task
	checkpoint sdk.Checkpoint
	catalog    catalog.Catalog
	name       tableName
	sets       []fileSet
	// added is written once, and serves every attempt.
	added *addition
}

// load returns nil if the table already holds the checkpoint.
func (c *tableCommit) load(ctx context.Context) (*table.Table, error) {
	t, err := c.catalog.LoadTable(ctx, c.name.id())
	if errors.Is(err, catalog.ErrNoTable) {
		return nil, sdk.Fatalf("the table was dropped or renamed while rows were on their way to it: restore it, or start over with --fresh")
	} else if err != nil {
		return nil, err
	}
	marker, err := readMarker(t.Metadata(), c.task.MarkerKey())
	if err != nil {
		return nil, err
	}
	if done, err := c.checkpoint.In(marker); done || err != nil {
		return nil, err
	}
	return t, writable(t.Metadata())
}

func (c *tableCommit) attempt(ctx context.Context) error {
	t, err := c.load(ctx)
	if t == nil || err != nil {
		return err
	}
	meta := t.Metadata()
	files, err := storage.Of(ctx, t)
	if err != nil {
		return err
	}
	if c.added == nil || c.sets[0].UUID != meta.TableUUID() {
		if c.added, err = c.prepare(files, meta); err != nil {
			return err
		}
	}
	marker := iceberg.Properties{c.task.MarkerKey(): fmt.Sprintf(markerFormat, c.checkpoint.Generation, c.checkpoint.N)}
	snapshot, err := c.added.snapshot(files, meta, marker)
	if err != nil {
		return err
	}
	_, _, err = c.catalog.CommitTable(ctx, c.name.id(),
		[]table.Requirement{table.AssertTableUUID(meta.TableUUID()), table.AssertRefSnapshotID(table.MainBranch, snapshot.ParentSnapshotID)},
		[]table.Update{table.NewAddSnapshotUpdate(snapshot), moveMain(meta, snapshot.SnapshotID), table.NewSetPropertiesUpdate(marker)})
	if err != nil {
		if t, failed := c.load(ctx); t == nil && failed == nil {
			return nil
		}
	}
	return err
}

func (c *tableCommit) prepare(files storage.FS, meta table.Metadata) (*addition, error) {
	added := newAddition()
	for _, set := range c.sets {
		staged, err := set.decode(meta)
		if err != nil {
			return nil, err
		}
		if c.checkpoint.Epoch != c.task.Epoch {
			if err := stillThere(files, staged.files); err != nil {
				return nil, err
			}
		}
		if err := added.writeManifest(files, meta, staged); err != nil {
			return nil, err
		}
	}
	return added, nil
}

// stillThere guards a checkpoint that waited through a stop: to others its files
// are orphans, and committing a removed one would break the table for every reader.
func stillThere(files storage.FS, staged []iceberg.DataFile) error {
	var group errgroup.Group
	group.SetLimit(parallelFiles)
	for _, file := range staged {
		group.Go(func() error {
			f, err := files.Open(file.FilePath())
			if errors.Is(err, fs.ErrNotExist) {
				return sdk.Fatalf("staged file %s was removed before it was committed, perhaps as an orphan: restore it, or start over with --fresh", file.FilePath())
			} else if err != nil {
				return err
			}
			return f.Close()
		})
	}
	return group.Wait()
}
