package iceberg

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/contents"
	"github.com/runnelhq/runnel/plugins/iceberg/internal/storage"
)

// parallelManifests is how many of a table's manifests are written at once.
const parallelManifests = 4

// edit is what a commit does to the head that it meets.
//
// Snapshots are made here rather than by iceberg-go's transactions, which
// URL-escape the locations of their manifests, and retry by themselves when a
// table's properties tell them to.
type edit struct {
	manifestWriter
	log hclog.Logger
	// inherited are the head's manifests.
	inherited     []iceberg.ManifestFile
	data, deletes []iceberg.DataFile
	dropped       map[string]*contents.File
}

// manifests writes the new snapshot's own, and returns them with those that it keeps.
func (e *edit) manifests() ([]iceberg.ManifestFile, error) {
	bins := planRewrites(e.inherited, e.dropped, e.meta.Properties().GetBool(table.ManifestMergeEnabledKey, true))
	written, kept := make([][]iceberg.ManifestFile, 2+len(bins)), slices.Clone(e.inherited)
	var group errgroup.Group
	group.SetLimit(parallelManifests)
	for i, added := range [][]iceberg.DataFile{iceberg.ManifestContentData: e.data, iceberg.ManifestContentDeletes: e.deletes} {
		group.Go(func() (err error) {
			written[i], err = e.add(iceberg.ManifestContent(i), added)
			return err
		})
	}
	for i, bin := range bins {
		kept = slices.DeleteFunc(kept, func(m iceberg.ManifestFile) bool { return slices.Contains(bin, m) })
		group.Go(func() error {
			manifest, err := e.rewrite(bin, e.dropped)
			if written[2+i] = []iceberg.ManifestFile{manifest}; err != nil && len(e.dropped) == 0 {
				// A merge only saves time, and must not keep rows from the table.
				e.log.Warn("cannot merge manifests", "table", e.meta.Location(), "error", err)
				written[2+i], err = bin, nil
			}
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(append(written, kept)...), err
}

// snapshot writes the manifest list for a child of the table's head.
func (e *edit) snapshot(extra iceberg.Properties) (*table.Snapshot, error) {
	manifests, err := e.manifests()
	if err != nil {
		return nil, err
	}
	parent := e.meta.CurrentSnapshot()
	s := &table.Snapshot{
		SnapshotID: e.snapshotID,
		// Engines refuse a snapshot that is older than the table, as after a clock is set back.
		TimestampMs: max(time.Now().UnixMilli(), e.meta.LastUpdatedMillis()),
		// Some stores refuse a manifest list that is not named as Iceberg's Java library names it.
		ManifestList: storage.Join(storage.MetadataFolder(e.meta), fmt.Sprintf("snap-%d-1-%s.avro", e.snapshotID, uuid.New())),
		Summary:      &table.Summary{Operation: e.operation(), Properties: e.summary(parent)},
		SchemaID:     new(e.meta.CurrentSchema().ID),
	}
	maps.Copy(s.Summary.Properties, extra)
	if e.meta.Version() > 1 {
		s.SequenceNumber = e.meta.LastSequenceNumber() + 1
	}
	if parent != nil {
		s.ParentSnapshotID = &parent.SnapshotID
	}
	var encoded bytes.Buffer
	if err := iceberg.WriteManifestList(e.meta.Version(), &encoded, s.SnapshotID, s.ParentSnapshotID, &s.SequenceNumber, 0, manifests); err != nil {
		return nil, fmt.Errorf("encode manifest list: %w", err)
	}
	data, err := repack(encoded.Bytes())
	if err != nil {
		return nil, fmt.Errorf("compress manifest list: %w", err)
	}
	return s, e.files.WriteFile(s.ManifestList, data)
}

func (e *edit) operation() table.Operation {
	switch {
	case len(e.deletes)+len(e.dropped) == 0:
		return table.OpAppend
	case len(e.data) == 0:
		return table.OpDelete
	}
	return table.OpOverwrite
}

// counts adds up files under the endings of a summary's keys.
type counts map[string]int64

func (c counts) add(content iceberg.ManifestEntryContent, rows, size int64) {
	c["files-size"] += size
	if content == iceberg.EntryContentData {
		c["data-files"]++
		c["records"] += rows
		return
	}
	kind := "position"
	if content == iceberg.EntryContentEqDeletes {
		kind = "equality"
	}
	c["delete-files"]++
	c[kind+"-delete-files"]++
	c[kind+"-deletes"] += rows
}

// summary leaves out a total that the parent does not know.
func (e *edit) summary(parent *table.Snapshot) iceberg.Properties {
	added, removed := counts{}, counts{}
	for _, f := range slices.Concat(e.data, e.deletes) {
		added.add(f.ContentType(), f.Count(), f.FileSizeBytes())
	}
	for _, f := range e.dropped {
		removed.add(f.Content, f.Rows, f.Size)
	}
	summary := iceberg.Properties{"engine-name": "runnel"}
	for key, n := range added {
		summary["added-"+key] = strconv.FormatInt(n, 10)
	}
	for key, n := range removed {
		verb := "removed-"
		if key == "data-files" || key == "records" {
			verb = "deleted-"
		}
		summary[verb+key] = strconv.FormatInt(n, 10)
	}
	for _, key := range []string{"data-files", "records", "files-size", "delete-files", "position-deletes", "equality-deletes"} {
		if total := added[key] - removed[key]; parent == nil {
			summary["total-"+key] = strconv.FormatInt(total, 10)
		} else if parent.Summary != nil {
			if before, err := strconv.ParseInt(parent.Summary.Properties["total-"+key], 10, 64); err == nil {
				summary["total-"+key] = strconv.FormatInt(before+total, 10)
			}
		}
	}
	return summary
}

// moveMain keeps the branch's own retention settings.
func moveMain(meta table.Metadata, to int64) table.Update {
	main := maps.Collect(meta.Refs())[table.MainBranch]
	return table.NewSetSnapshotRefUpdate(table.MainBranch, to, table.BranchRef,
		orZero(main.MaxRefAgeMs), orZero(main.MaxSnapshotAgeMs), orZero(main.MinSnapshotsToKeep))
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
