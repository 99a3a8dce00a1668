package flow

import (
	"encoding/json"
	"slices"
	"strings"
)

// Document is a spec, or a connection's properties, as it was written: read, but not checked.
type Document struct{ top *value }

// ReadDocument reads a mapping in JSON or YAML. Of opts it uses File and Env.
func ReadDocument(data []byte, opts Options) (Document, error) {
	top, err := readDocument(opts.File, data, opts.Env)
	if err == nil && top.kind != object {
		err = top.Errorf("must be a mapping of keys to values")
	}
	return Document{top}, err
}

// Text returns a top-level setting, or "".
func (d Document) Text(key string) string {
	if v := d.top.get(key); v != nil {
		return v.text
	}
	return ""
}

// List returns the items of a top-level list.
func (d Document) List(key string) (items []Document) {
	if v := d.top.get(key); v != nil {
		for _, item := range v.items {
			items = append(items, Document{item})
		}
	}
	return items
}

// Without returns the document without some top-level keys.
func (d Document) Without(keys ...string) Document { return Document{d.top.without(keys...)} }

// CheckKeys refuses a document that is no mapping, or has other keys than these.
func (d Document) CheckKeys(known ...string) error {
	c := &checker{}
	c.object(d.top, known...)
	return c.problems.Err()
}

// Omit returns the document without those items of a top-level list that drop picks.
func (d Document) Omit(key string, drop func(Document) bool) Document {
	all := d.top.get(key)
	if all == nil || all.kind != list {
		return d
	}
	top, kept := d.top.without(), *all
	kept.items = slices.DeleteFunc(slices.Clone(all.items), func(item *value) bool { return drop(Document{item}) })
	top.set(key, &kept)
	return Document{top}
}

// PlaceOf returns where a field such as "sink.write.mode" is, or else what should hold it.
func (d Document) PlaceOf(field string) Place {
	at := d.top.Place
	d.top.walk(func(v *value) {
		if rest, ok := strings.CutPrefix(field, v.Field); ok && len(v.Field) > len(at.Field) && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			at = v.Place
		}
	})
	at.Field = field
	return at
}

// walk visits v and all that is in it.
func (v *value) walk(visit func(*value)) {
	visit(v)
	for _, item := range v.items {
		item.walk(visit)
	}
	for _, key := range v.keys {
		v.fields[key].walk(visit)
	}
}

// Change is one difference between two documents. A side that lacks the field is nil.
type Change struct {
	Field    string
	Old, New json.RawMessage
}

// Diff lists what d changes of old, with secrets masked. The order of keys is no change, nor is the name.
func (d Document) Diff(old Document) []Change {
	d, old = d.Without("name"), old.Without("name")
	return diff(nil, Place{}, sides{old.top, old.masked()}, sides{d.top, d.masked()})
}

// sides is a value and its masked twin.
type sides struct{ clear, shown *value }

func (s sides) field(key string) sides { return sides{s.clear.get(key), s.shown.get(key)} }

func (s sides) item(i int) sides {
	if i >= len(s.clear.items) {
		return sides{}
	}
	return sides{s.clear.items[i], s.shown.items[i]}
}

func (s sides) json() json.RawMessage {
	if s.shown == nil {
		return nil
	}
	return s.shown.appendJSON(nil)
}

func diff(changes []Change, at Place, old, now sides) []Change {
	a, b := old.clear, now.clear
	switch {
	case a == nil && b == nil:
	case a == nil || b == nil || a.kind != b.kind || a.text != b.text:
		changes = append(changes, Change{at.Field, old.json(), now.json()})
	case a.kind == list:
		for i := range max(len(a.items), len(b.items)) {
			changes = diff(changes, at.item(i, 0), old.item(i), now.item(i))
		}
	case a.kind == object:
		for _, key := range slices.Concat(b.keys, a.without(b.keys...).keys) {
			changes = diff(changes, at.child(key, 0), old.field(key), now.field(key))
		}
	}
	return changes
}
