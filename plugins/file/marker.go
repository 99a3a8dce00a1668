package file

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/runnelhq/runnel/plugins/internal/marker"
	"github.com/runnelhq/runnel/sdk"
)

// The marker is the name of an empty file: .marker-VERSION-GENERATION-N. So a rename is a
// compare-and-swap, which fails once another process has moved it, and no lock is left
// with a process that hangs. A stale process may yet make a first marker a second time;
// that is harmless, because the highest counts.
const markerPrefix = ".marker-"

var markerForm = marker.Form{Layout: markerPrefix + "%d-%d-%d", Cure: "remove that file"}

func (t *target) markerPath(m sdk.Marker) string {
	return path.Join(t.hidden, markerForm.Text(m))
}

func (t *target) marker() (highest sdk.Marker, err error) {
	entries, err := fs.ReadDir(t.root.FS(), t.hidden)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), markerPrefix) {
			continue
		}
		m, err := markerForm.Parse("a marker's file in "+path.Join(t.root.Name(), t.hidden), entry.Name())
		if err != nil {
			return m, err
		}
		if cmp.Or(cmp.Compare(m.Generation, highest.Generation), cmp.Compare(m.N, highest.N)) > 0 {
			highest = m
		}
	}
	return highest, err
}

// swapMarker may lose to another process without an error, so read the marker again after it.
func (t *target) swapMarker(from, to sdk.Marker) error {
	err := t.root.Rename(t.markerPath(from), t.markerPath(to))
	if !errors.Is(err, fs.ErrNotExist) || from != (sdk.Marker{}) {
		return unlessMissing(err)
	}
	first, err := t.root.OpenFile(t.markerPath(from), os.O_WRONLY|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	return first.Close()
}
