package iceberg

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/runnelhq/runnel/sdk"
)

// model is what a keyed table should hold, in plain maps.
type model struct {
	deletes string
	history bool
	latest  map[int]object
	closed  []object
	// seen is nil unless a reload is in progress.
	seen    map[int]bool
	refused int
}

func (m *model) clone() *model {
	c := *m
	c.latest, c.closed, c.seen = maps.Clone(m.latest), slices.Clone(m.closed), maps.Clone(m.seen)
	return &c
}

func stampOf(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }

func with(row, changes object) object {
	row = maps.Clone(row)
	maps.Copy(row, changes)
	return row
}

func (m *model) end(id int, at int64) {
	if old := m.latest[id]; old != nil && m.history {
		m.closed = append(m.closed, with(old, object{"valid_to": stampOf(at), "is_current": false}))
	}
	delete(m.latest, id)
}

func (m *model) set(id int, row object, at int64) {
	m.end(id, at)
	if m.history {
		row = with(row, object{"valid_from": stampOf(at), "is_current": true})
	}
	m.latest[id] = row
}

func (m *model) remove(id int, at int64) {
	switch old := m.latest[id]; {
	case old == nil || old["is_deleted"] == true:
	case m.deletes == "soft":
		m.set(id, with(old, object{"is_deleted": true, "deleted_at": stampOf(at)}), at)
	case m.deletes == "hard":
		m.end(id, at)
	}
}

func (m *model) apply(changes []change) {
	var moved object
	for i, c := range changes {
		id := c.row["id"].(int)
		switch c.kind {
		case sdk.UpdateBefore:
			if changes[i+1].row["id"] != id {
				moved = m.latest[id]
				m.remove(id, c.time)
			}
		case sdk.Delete:
			m.remove(id, c.time)
		default:
			if moved == nil {
				moved = m.latest[id]
			}
			m.put(id, c, moved)
			moved = nil
		}
	}
}

func (m *model) put(id int, c change, earlier object) {
	row := maps.Clone(c.row)
	for name, value := range row {
		if text, _ := value.(string); text == absent && earlier == nil {
			m.refused++
			return
		} else if text == absent {
			row[name] = earlier[name]
		}
	}
	if m.deletes == "soft" {
		row["is_deleted"] = false
	}
	if m.seen != nil {
		m.seen[id] = true
	}
	if old := m.latest[id]; c.kind != sdk.Snapshot || old == nil || plain(with(old, row)) != plain(old) {
		m.set(id, row, c.time)
	}
}

func (m *model) event(e sdk.Event, at int64) {
	if e == sdk.ReloadBegin {
		m.seen = map[int]bool{}
		return
	}
	for _, id := range slices.Sorted(maps.Keys(m.latest)) {
		if e == sdk.Truncate || !m.seen[id] {
			m.remove(id, at)
		}
	}
	if e == sdk.ReloadEnd {
		m.seen = nil
	}
}

func (m *model) rows() []object {
	return slices.AppendSeq(slices.Clone(m.closed), maps.Values(m.latest))
}

// plain spells a row alike for the model and for every reader, without its nulls.
func plain(row object) string {
	var cells []string
	for name, value := range row {
		if value != nil {
			cells = append(cells, name+"="+strings.NewReplacer("+00:00", "Z", "T", " ").Replace(fmt.Sprint(value)))
		}
	}
	slices.Sort(cells)
	return strings.Join(cells, " ")
}

func listed(rows []object) string {
	var lines []string
	for _, row := range rows {
		lines = append(lines, plain(row))
	}
	slices.Sort(lines)
	return "\n" + strings.Join(lines, "\n")
}
