package iceberg

import (
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/runnelhq/runnel/plugins/internal/marker"
	"github.com/runnelhq/runnel/sdk"
)

var markerForm = marker.Form{Layout: "%d:%d:%d", Cure: "restore it from the last snapshot's summary"}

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
	return markerForm.Parse("the table property "+key, text)
}

// reached reports whether a table with marker m has come as far as c, or further.
func reached(m sdk.Marker, c sdk.Checkpoint) bool {
	return m.Generation > c.Generation || m.Generation == c.Generation && m.N >= c.N
}

// rolledBack reports whether the table's head is known not to descend from the flow's last
// commit. The property outlives a rollback, and would vouch for rows that are gone.
func rolledBack(meta table.Metadata, key string) bool {
	last, ok := meta.Properties()[key]
	if !ok {
		return false
	}
	for snapshot := meta.CurrentSnapshot(); snapshot != nil; snapshot = parentOf(meta, snapshot) {
		if snapshot.Summary != nil && snapshot.Summary.Properties[key] != "" {
			return snapshot.Summary.Properties[key] != last
		} else if snapshot.ParentSnapshotID == nil {
			// Some engines forget a parent as they expire it, so the commit must be seen elsewhere.
			return slices.ContainsFunc(meta.Snapshots(), func(s table.Snapshot) bool { return s.Summary != nil && s.Summary.Properties[key] == last })
		}
	}
	return false
}

func parentOf(meta table.Metadata, snapshot *table.Snapshot) *table.Snapshot {
	if snapshot.ParentSnapshotID == nil {
		return nil
	}
	return meta.SnapshotByID(*snapshot.ParentSnapshotID)
}
