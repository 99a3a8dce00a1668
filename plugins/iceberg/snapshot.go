package iceberg

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/storage"
)

// addition is the manifests that a commit adds, on whichever head it meets.
//
// Snapshots are made here rather than by iceberg-go's transactions, which
// URL-escape the locations of their manifests, and retry by themselves when a
// table's properties tell them to.
type addition struct {
	snapshotID        int64
	manifests         []iceberg.ManifestFile
	files, rows, size int64
}

func newAddition() *addition {
	return &addition{snapshotID: 1 + rand.Int64N(math.MaxInt64)} //nolint:gosec // unique, not secret
}

func (a *addition) writeManifest(files storage.FS, meta table.Metadata, staged decoded) error {
	entries := make([]iceberg.ManifestEntry, len(staged.files))
	for i, file := range staged.files {
		entries[i] = iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &a.snapshotID, nil, nil, file)
		a.files++
		a.rows += file.Count()
		a.size += file.FileSizeBytes()
	}
	location := storage.Join(storage.MetadataFolder(meta), fmt.Sprintf("%s-m%d.avro", uuid.New(), len(a.manifests)))
	var encoded bytes.Buffer
	manifest, err := iceberg.WriteManifest(location, &encoded, meta.Version(), staged.spec, staged.schema, a.snapshotID, entries)
	if err != nil {
		return fmt.Errorf("encode manifest: %w", err)
	}
	a.manifests = append(a.manifests, keepEmptyBounds(manifest))
	return files.WriteFile(location, encoded.Bytes())
}

// keepEmptyBounds mends a new manifest whose lowest partition value is "".
// iceberg-go would write that bound as null, which tells readers that all the
// values are null, and they would skip the manifest.
func keepEmptyBounds(m iceberg.ManifestFile) iceberg.ManifestFile {
	summaries := m.Partitions()
	for _, summary := range summaries {
		for _, bound := range []*[]byte{summary.LowerBound, summary.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).AddedFiles(m.AddedDataFiles()).AddedRows(m.AddedRows()).Partitions(summaries).Build()
}

// snapshot writes the manifest list for a child of the table's head.
func (a *addition) snapshot(files storage.FS, meta table.Metadata, extra iceberg.Properties) (*table.Snapshot, error) {
	parent := meta.CurrentSnapshot()
	s := &table.Snapshot{
		SnapshotID: a.snapshotID,
		// Engines refuse a snapshot that is older than the table, as after a clock is set back.
		TimestampMs: max(time.Now().UnixMilli(), meta.LastUpdatedMillis()),
		// Some stores refuse a manifest list that is not named as Iceberg's Java library names it.
		ManifestList: storage.Join(storage.MetadataFolder(meta), fmt.Sprintf("snap-%d-1-%s.avro", a.snapshotID, uuid.New())),
		Summary:      &table.Summary{Operation: table.OpAppend, Properties: a.summary(parent)},
		SchemaID:     new(meta.CurrentSchema().ID),
	}
	maps.Copy(s.Summary.Properties, extra)
	if meta.Version() > 1 {
		s.SequenceNumber = meta.LastSequenceNumber() + 1
	}
	manifests := a.manifests
	if parent != nil {
		s.ParentSnapshotID = &parent.SnapshotID
		inherited, err := parent.Manifests(files)
		if err != nil {
			return nil, err
		}
		manifests = slices.Concat(manifests, inherited)
	}
	var encoded bytes.Buffer
	if err := iceberg.WriteManifestList(meta.Version(), &encoded, s.SnapshotID, s.ParentSnapshotID, &s.SequenceNumber, 0, manifests); err != nil {
		return nil, fmt.Errorf("encode manifest list: %w", err)
	}
	return s, files.WriteFile(s.ManifestList, encoded.Bytes())
}

// summary leaves out a total that the parent does not know.
func (a *addition) summary(parent *table.Snapshot) iceberg.Properties {
	summary := iceberg.Properties{
		"engine-name":      "runnel",
		"added-data-files": strconv.FormatInt(a.files, 10),
		"added-records":    strconv.FormatInt(a.rows, 10),
		"added-files-size": strconv.FormatInt(a.size, 10),
	}
	for key, added := range map[string]int64{
		"total-data-files": a.files, "total-records": a.rows, "total-files-size": a.size,
		"total-delete-files": 0, "total-position-deletes": 0, "total-equality-deletes": 0,
	} {
		if parent == nil {
			summary[key] = strconv.FormatInt(added, 10)
		} else if parent.Summary != nil {
			if before, err := strconv.ParseInt(parent.Summary.Properties[key], 10, 64); err == nil {
				summary[key] = strconv.FormatInt(before+added, 10)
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
