package flow

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/internal/suggest"
)

// schema is the part of JSON Schema by which the hub types settings and points
// at mistakes. The plugin's Plan checks the rest.
type schema struct {
	Type                 words              `json:"type"`
	Properties           map[string]*schema `json:"properties"`
	AdditionalProperties *schema            `json:"additionalProperties"`
	Items                *schema            `json:"items"`
	Required             []string           `json:"required"`
	Enum                 []any              `json:"enum"`
	Minimum              *float64           `json:"minimum"`
	Maximum              *float64           `json:"maximum"`
	Secret               bool               `json:"x-secret"`
	Aliases              words              `json:"x-alias"`
	Rest                 bool               `json:"x-rest"`
	Address              bool               `json:"x-address"`
	AddressKeys          string             `json:"x-address-keys"`
	StartNow             string             `json:"x-start-now"`
	StartHistorical      string             `json:"x-start-historical"`
	// never is the schema `false`.
	never bool
}

func (s *schema) UnmarshalJSON(data []byte) error {
	var always bool
	if json.Unmarshal(data, &always) == nil {
		s.never = !always
		return nil
	}
	type plain schema
	return json.Unmarshal(data, (*plain)(s))
}

// words is a JSON string, or a list of them.
type words []string

func (w *words) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*w = words{one}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(w))
}

// binder turns values into the JSON that a schema asks for.
type binder struct {
	checker
	secrets []string
	reach   reach
}

// rename gives a node's settings their schema's names: aliases are replaced, and
// unknown dotted keys move into the block that they start with, or the map that takes them.
func (b *binder) rename(v *value, s *schema) *value {
	names, rest := map[string]string{}, ""
	for name, property := range s.Properties {
		if property == nil {
			continue
		}
		for _, alias := range property.Aliases {
			names[alias] = name
		}
		if property.Rest {
			rest = name
		}
	}
	out, others := newObject(v.Place), newObject(v.Place)
	blocks := newObject(v.Place)
	for _, key := range v.keys {
		field, name := v.fields[key], key
		if s.Properties[key] == nil && names[key] != "" {
			name = names[key]
		}
		if first := out.fields[name]; first != nil {
			b.addf(field.Place, "is the same setting as %s; keep one", first.Field)
		} else if s.Properties[name] == nil && s.nest(blocks, key, field) {
			continue
		} else if s.Properties[name] == nil && rest != "" && strings.Contains(key, ".") {
			others.set(key, field)
		} else {
			out.set(name, field)
		}
	}
	if given := out.get(rest); len(others.keys) > 0 && given == nil {
		out.set(rest, others)
	} else if len(others.keys) > 0 && given.kind == object {
		out.set(rest, given.over(others))
	}
	if len(blocks.keys) > 0 {
		return out.over(blocks)
	}
	return out
}

// nest puts a key such as "write.mode" into its block, if the schema has that.
func (s *schema) nest(into *value, key string, field *value) bool {
	head, tail, dotted := strings.Cut(key, ".")
	block := s.Properties[head]
	if !dotted || block == nil || !slices.Contains(block.Type, "object") {
		return false
	}
	if inner := into.get(head); inner == nil || inner.kind != object {
		into.set(head, newObject(into.child(head, field.Line)))
	}
	if !block.nest(into.get(head), tail, field) {
		into.get(head).set(tail, field)
	}
	return true
}

func (b *binder) typed(v *value, s *schema, secret bool) any {
	if s == nil {
		s = &schema{}
	}
	secret = secret || s.Secret || v.secret
	if v.kind == scalar {
		b.secrets = append(b.secrets, secretsIn(v.text, secret)...)
		v.secret = v.secret || secret
	}
	switch typeOf(v, s) {
	case "object":
		return b.typedObject(v, s, secret)
	case "array":
		items := v.items
		if v.kind != list {
			items = []*value{v}
		}
		out := []any{}
		for _, item := range items {
			out = append(out, b.typed(item, s.Items, secret))
		}
		return out
	case "boolean":
		return b.boolean(v)
	case "integer":
		least, most := int64(math.MinInt64), int64(math.MaxInt64)
		if s.Minimum != nil && math.Abs(*s.Minimum) < 1<<62 {
			least = int64(*s.Minimum)
		}
		if s.Maximum != nil && math.Abs(*s.Maximum) < 1<<62 {
			most = int64(*s.Maximum)
		}
		return b.integer(v, 0, least, most)
	case "number":
		if !isNumber(v.text) {
			b.addf(v.Place, "must be a number")
			return 0
		}
		return json.Number(v.text)
	case "null":
		return nil
	}
	var allowed []string
	for _, word := range s.Enum {
		if word, ok := word.(string); ok {
			allowed = append(allowed, word)
		}
	}
	if len(allowed) > 0 {
		return b.oneOf(v, allowed...)
	}
	return b.text(v)
}

// typeOf is the schema's one type, or else the type that the value was written in.
func typeOf(v *value, s *schema) string {
	switch {
	case len(s.Type) == 1:
		return s.Type[0]
	case v.kind == object:
		return "object"
	case v.kind == list:
		return "array"
	case v.kind == null:
		return "null"
	case !v.quoted && (v.text == "true" || v.text == "false"):
		return "boolean"
	case !v.quoted && isNumber(v.text):
		return "number"
	}
	return "string"
}

func isNumber(text string) bool {
	return text != "" && strings.ContainsAny(text[:1], "-0123456789") && json.Valid([]byte(text))
}

func (b *binder) typedObject(v *value, s *schema, secret bool) any {
	out := map[string]any{}
	if !b.object(v) {
		return out
	}
	known := slices.Sorted(maps.Keys(s.Properties))
	misspelt := map[string]bool{}
	for _, key := range v.keys {
		field, property := v.fields[key], s.Properties[key]
		free := property == nil
		if free {
			property = s.AdditionalProperties
		}
		if property != nil && property.never {
			b.addf(field.Place, "unknown key %s", Choices(key, known))
			misspelt[suggest.Nearest(key, known)] = true
		} else if field.kind != null {
			out[key] = b.typed(field, property, secret || free && secretKey.MatchString(key) && !strings.HasSuffix(v.Field, ".schema"))
		}
	}
	for _, key := range s.Required {
		if v.get(key) == nil && !misspelt[key] {
			b.addf(v.child(key, v.Line), "is missing; add it")
		}
	}
	return out
}
