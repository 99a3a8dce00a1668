package flow

import (
	"slices"
	"strings"
)

// Unflatten makes a spec of a job's flat config, whose keys are such as
// "source.kafka.topic" and "sink.table", and of its operations, which may be nil.
// A node's own dotted keys stay as they are, for its plugin's schema to sort out.
func Unflatten(config Document, operations []byte) (Document, error) {
	c, top := &checker{}, newObject(config.top.Place)
	for _, key := range config.top.keys {
		v := config.top.fields[key]
		head, rest, dotted := strings.Cut(key, ".")
		if !dotted {
			head, rest = "", key
		}
		into := top
		if dotted {
			if top.get(head) == nil {
				top.set(head, newObject(top.child(head, v.Line)))
			}
			into = top.get(head)
		}
		if into.kind != object || into.get(rest) != nil {
			c.addf(v.Place, "is set by another key too; keep one")
			continue
		}
		into.set(rest, v)
	}
	for _, id := range []string{SourceID, SinkID, ErrorSinkID} {
		if node := top.get(id); node != nil && node.kind == object {
			top.set(id, c.withoutTypePrefix(node))
		}
	}
	if len(operations) > 0 {
		ops, err := readDocument(top.File, operations, nil)
		if err != nil {
			return Document{}, err
		} else if top.get("operations") != nil {
			c.addf(top.get("operations").Place, "is given beside the config too; keep one")
		}
		top.set("operations", ops)
	}
	return Document{top}, c.problems.Err()
}

// withoutTypePrefix turns "kafka.topic" into "topic". Without a type, the prefix says it.
func (c *checker) withoutTypePrefix(node *value) *value {
	out := newObject(node.Place)
	if node.get("type") != nil {
		out.set("type", node.get("type"))
	} else if i := slices.IndexFunc(node.keys, func(key string) bool { return strings.Contains(key, ".") }); i >= 0 && node.get("table") == nil {
		prefix, _, _ := strings.Cut(node.keys[i], ".")
		out.set("type", newText(node.fields[node.keys[i]].Place, prefix))
	}
	prefix := c.text(out.get("type")) + "."
	for _, key := range node.without("type").keys {
		name := strings.TrimPrefix(key, prefix)
		if out.get(name) != nil {
			c.addf(node.fields[key].Place, "is set by another key too; keep one")
		}
		out.set(name, node.fields[key])
	}
	return out
}
