package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/catalog"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/contents"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/replica"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/snapshot"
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
	for name, parts := range tables {
		group.Go(func() error {
			commit := &tableCommit{shared: s.shared, checkpoint: c, name: parts[0].sets[0].Table, parts: parts}
			var err error
			if commit.catalog, err = s.catalogOf(commit.name); err != nil {
				return err
			}
			if err := retry(ctx, func() error { return commit.attempt(ctx) }); err != nil {
				return fmt.Errorf("commit to %s: %w", name, err)
			}
			s.tending.committed(name)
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
// one lands. No file is removed after an error: the attempt that wrote it may
// have landed, or may yet.
type tableCommit struct {
	*shared
	checkpoint sdk.Checkpoint
	catalog    catalog.Catalog
	name       tableName
	parts      []part

	// The rest is decoded from the parts by the first attempt.
	prepared bool
	data     []iceberg.DataFile
	changes  []stagedChange
	// dropped holds the paths that the changes drop, and unused those that were only staged.
	dropped map[string]bool
	unused  []string
	// resolved holds the data files that an earlier attempt has searched for the changes' keys.
	resolved map[string]bool

	mu      sync.Mutex
	deletes []iceberg.DataFile
}

// load returns nil if the table already holds the checkpoint.
func (c *tableCommit) load(ctx context.Context) (*table.Table, error) {
	t, err := c.catalog.LoadTable(ctx, c.name.id())
	if errors.Is(err, catalog.ErrNoTable) {
		return nil, sdk.Fatalf("the table was dropped or renamed while rows were on their way to it: restore it, or start over with --fresh")
	} else if err != nil {
		return nil, err
	}
	marker, err := readMarker(t.Metadata(), c.env.Task.MarkerKey())
	if err != nil {
		return nil, err
	}
	if done, err := c.checkpoint.In(marker); done || err != nil {
		return nil, err
	}
	return t, snapshot.Writable(t.Metadata())
}

func (c *tableCommit) attempt(ctx context.Context) error {
	turn := c.turnAt(c.name)
	turn.Lock()
	defer turn.Unlock()
	t, err := c.load(ctx)
	if t == nil || err != nil {
		return err
	}
	if err = c.publish(ctx, t); err != nil {
		// The reply was lost, or another process has made this commit and removed what only that needed.
		if t, failed := c.load(ctx); t == nil && (failed == nil || errors.Is(failed, sdk.ErrAhead)) {
			return failed
		}
	}
	return err
}

func (c *tableCommit) publish(ctx context.Context, t *table.Table) error {
	meta := t.Metadata()
	files, err := storage.Of(ctx, t)
	if err != nil {
		return err
	}
	if !c.prepared || c.parts[0].sets[0].UUID != meta.TableUUID() {
		if err := c.prepare(files, meta); err != nil {
			return err
		}
	}
	e, err := snapshot.New(contents.Reader{Files: files, Meta: meta, Progress: c.progress}, c.lister(c.name), c.env.Log)
	if err != nil {
		return err
	}
	if e.Data = c.data; len(c.changes) > 0 {
		if err := c.fitToHead(ctx, e); err != nil {
			return err
		}
	}
	marker := iceberg.Properties{c.env.Task.MarkerKey(): markerForm.Text(sdk.Marker{Generation: c.checkpoint.Generation, N: c.checkpoint.N})}
	err = e.Commit(ctx, c.catalog, c.name.id(), marker, append(c.reloadUpdates(meta), table.NewSetPropertiesUpdate(marker))...)
	c.progress()
	if err == nil {
		c.cleanUp(ctx, e)
	}
	return err
}

func (c *tableCommit) prepare(files storage.FS, meta table.Metadata) error {
	c.data, c.deletes, c.changes, c.unused, c.dropped = nil, nil, nil, nil, map[string]bool{}
	for _, p := range c.parts {
		if err := c.decode(p, meta); err != nil {
			return err
		}
	}
	if task := c.env.Task; c.checkpoint.Epoch != task.Epoch || c.checkpoint.Generation != task.Generation {
		if err := stillThere(files, slices.Concat(c.data, c.deletes)); err != nil {
			return err
		}
	}
	c.prepared = true
	return nil
}

func (c *tableCommit) decode(p part, meta table.Metadata) error {
	if p.change != nil {
		for _, path := range p.change.Dropped {
			c.dropped[path] = true
		}
	}
	change := stagedChange{Change: p.change}
	for _, set := range p.sets {
		staged, err := set.decode(meta)
		if err != nil {
			return err
		}
		for _, f := range staged {
			switch {
			case c.dropped[f.FilePath()]:
				c.unused = append(c.unused, f.FilePath())
			case f.ContentType() == iceberg.EntryContentData:
				c.data, change.written = append(c.data, f), append(change.written, contents.Describe(f))
			default:
				c.deletes = append(c.deletes, f)
			}
		}
	}
	if p.change != nil {
		c.changes = append(c.changes, change)
	}
	return nil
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
				return replica.ErrStagedFileGone(file.FilePath())
			} else if err != nil {
				return err
			}
			return f.Close()
		})
	}
	return group.Wait()
}
