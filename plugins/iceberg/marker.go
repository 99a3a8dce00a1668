package iceberg

import (
	"fmt"

	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/sdk"
)

// markerFormat holds a generation and a checkpoint's number.
const markerFormat = "%d:%d"

// readMarker prefers the table property, which outlives the expiry of
// snapshots. Their summaries serve if someone has removed it.
func readMarker(meta table.Metadata, key string) (m sdk.Marker, err error) {
	text, found := meta.Properties()[key]
	for snapshot := meta.CurrentSnapshot(); !found && snapshot != nil; snapshot = parentOf(meta, snapshot) {
		if snapshot.Summary != nil {
			text, found = snapshot.Summary.Properties[key]
		}
	}
	if !found {
		return m, nil
	}
	if _, err := fmt.Sscanf(text, markerFormat, &m.Generation, &m.N); err != nil {
		return m, sdk.Fatalf("the table property %s is %q, which is no checkpoint: restore it from the last snapshot's summary", key, text)
	}
	return m, nil
}

func parentOf(meta table.Metadata, snapshot *table.Snapshot) *table.Snapshot {
	if snapshot.ParentSnapshotID == nil {
		return nil
	}
	return meta.SnapshotByID(*snapshot.ParentSnapshotID)
}
