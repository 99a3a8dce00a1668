package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// A sinkFolder is the target of the toys that are exactly once: files of
// changes, and numbered heads that say which of them count.
type sinkFolder string

type sinkHead struct {
	Version int
	Files   []string
	Markers map[string]sdk.Marker
}

// A sinkEntry is one line of a file of changes.
type sinkEntry struct {
	Event  sdk.Event                  `json:",omitempty"`
	Kind   sdk.RowKind                `json:",omitempty"`
	Row    map[string]json.RawMessage `json:",omitempty"`
	Absent []string                   `json:",omitempty"`
}

func (d sinkFolder) path(name ...any) string { return filepath.Join(string(d), fmt.Sprint(name...)) }

func (d sinkFolder) head() (sinkHead, error) {
	h := sinkHead{Markers: map[string]sdk.Marker{}}
	for {
		text, err := os.ReadFile(d.path("head", h.Version+1))
		if errors.Is(err, fs.ErrNotExist) {
			return h, nil
		} else if err = errors.Join(err, json.Unmarshal(text, &h)); err != nil {
			return h, err
		}
	}
}

// swap publishes the successor of the head that h was read from, unless another has.
func (d sinkFolder) swap(h *sinkHead) error {
	h.Version++
	text, _ := json.Marshal(h)
	draft := d.path("draft", newID())
	if err := os.WriteFile(draft, text, 0o600); err != nil {
		return err
	}
	return os.Link(draft, d.path("head", h.Version))
}

func (d sinkFolder) appendTo(name string, text []byte) error {
	file, err := os.OpenFile(d.path(name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

// sinkEntries spells a batch as lines of changes.
func sinkEntries(b sdk.SinkBatch) (text []byte) {
	if b.Event != sdk.NoEvent {
		text = fmt.Appendf(text, "{\"Event\":%d}\n", b.Event)
	}
	if b.Record == nil {
		return text
	}
	encoder := format.NewRowEncoder(b.Record.Schema())
	for row := range int(b.Record.NumRows()) {
		text = append(text, '{')
		if len(b.Kinds) > 0 {
			text = fmt.Appendf(text, `"Kind":%d,`, b.Kinds[row])
		}
		for column, cells := range b.Absent {
			if bitutil.BitIsSet(cells, row) {
				text = fmt.Appendf(text, `"Absent":[%q],`, column)
			}
		}
		text = append(encoder.AppendRow(append(text, `"Row":`...), b.Record, row), "}\n"...)
	}
	return text
}

func (d sinkFolder) entries() (entries []sinkEntry, err error) {
	h, err := d.head()
	for _, name := range h.Files {
		// A file that is gone shows as missing rows.
		text, _ := os.ReadFile(d.path(name))
		for line := range bytes.Lines(text) {
			var e sinkEntry
			err = errors.Join(err, json.Unmarshal(line, &e))
			entries = append(entries, e)
		}
	}
	return entries, err
}

func sinkReadAppended(_ context.Context, d Dataset) (rows []json.RawMessage, err error) {
	entries, err := sinkFolder(d.Dir).entries()
	for _, e := range entries {
		text, _ := json.Marshal(e.Row)
		rows = append(rows, text)
	}
	return rows, err
}

func sinkReadKeyed(_ context.Context, d Dataset) (rows []json.RawMessage, err error) {
	entries, err := sinkFolder(d.Dir).entries()
	type row = map[string]json.RawMessage
	byID, seen := map[string]row{}, map[string]bool{}
	for i, e := range entries {
		id := string(e.Row["id"])
		switch {
		case e.Event == sdk.Truncate:
			clear(byID)
		case e.Event == sdk.ReloadBegin:
			clear(seen)
		case e.Event == sdk.ReloadEnd:
			maps.DeleteFunc(byID, func(id string, _ row) bool { return !seen[id] })
		case e.Kind == sdk.Delete:
			delete(byID, id)
		case e.Kind != sdk.UpdateBefore:
			from := id
			if i > 0 && entries[i-1].Kind == sdk.UpdateBefore {
				from = string(entries[i-1].Row["id"])
			}
			for _, column := range e.Absent {
				e.Row[column] = byID[from][column]
			}
			delete(byID, from)
			byID[id], seen[id] = e.Row, true
		}
	}
	for _, r := range byID {
		text, _ := json.Marshal(r)
		rows = append(rows, text)
	}
	return rows, err
}

// sinkReadLines reads the plain toy's files, without the line that a kill has torn.
func sinkReadLines(_ context.Context, d Dataset) (rows []json.RawMessage, err error) {
	names, err := filepath.Glob(filepath.Join(d.Dir, "*.jsonl"))
	for _, name := range names {
		text, failed := os.ReadFile(name)
		err = errors.Join(err, failed)
		for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
			rows = append(rows, line)
		}
	}
	return rows, err
}
