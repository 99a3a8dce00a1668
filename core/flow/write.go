package flow

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
)

// JSON writes the document with its secrets. It reads back as the same document.
func (d Document) JSON() []byte { return d.top.appendJSON(nil) }

func (v *value) appendJSON(out []byte) []byte {
	switch {
	case v.kind == null:
		return append(out, "null"...)
	case v.kind == list:
		out = append(out, '[')
		for _, item := range v.items {
			out = append(item.appendJSON(out), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case v.kind == object:
		out = append(out, '{')
		for _, key := range v.keys {
			out = append(v.fields[key].appendJSON(append(appendText(out, key), ':')), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	case typeOf(v, &schema{}) == "string":
		return appendText(out, v.text)
	}
	return append(out, v.text...)
}

func appendText(out []byte, text string) []byte {
	buffer := bytes.NewBuffer(out)
	enc := json.NewEncoder(buffer)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(text) // text cannot fail
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}

// YAML is JSON for people. A YAML library would retype numbers, and this keeps each value's text.
func (d Document) YAML() []byte {
	return append(bytes.TrimLeft(d.top.appendYAML(nil, "\n"), "\n "), '\n')
}

var (
	plainText = regexp.MustCompile(`^[A-Za-z_/]([\w./-]|[: ][\w./]){0,200}$`)
	yamlWord  = regexp.MustCompile(`(?i)^(true|false|null|yes|no|on|off|y|n)$`)
)

func yamlText(text string) string {
	if plainText.MatchString(text) && !yamlWord.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// appendYAML writes v after its key or dash. newline begins each of its own lines.
func (v *value) appendYAML(out []byte, newline string) []byte {
	for _, key := range v.keys {
		out = v.fields[key].appendYAML(append(out, newline+yamlText(key)+":"...), newline+"  ")
	}
	for _, item := range v.items {
		text := item.appendYAML(nil, newline+"  ")
		out = append(append(out, newline+"- "...), bytes.TrimLeft(text, "\n ")...)
	}
	switch {
	case len(v.keys)+len(v.items) > 0:
		return out
	case typeOf(v, &schema{}) == "string":
		return append(out, " "+yamlText(v.text)...)
	}
	return v.appendJSON(append(out, ' '))
}

// Named returns the document with a name as its first key.
func (d Document) Named(name string) Document {
	first := newObject(d.top.Place)
	first.set("name", newText(d.top.Place, name))
	return Document{d.top.without("name").over(first)}
}

// Escaped changes the document so that expanding its variables gives what it was, and returns it.
func (d Document) Escaped() Document {
	d.top.walk(func(v *value) {
		v.text = variable.ReplaceAllStringFunc(v.text, func(use string) string { return strings.Replace(use, "${", "$${", 1) })
	})
	return d
}
