package flow

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a spec. Values are counted after YAML aliases are expanded.
const (
	MaxBytes  = 1 << 20
	maxValues = 200_000
	maxDepth  = 64
)

// reader builds values from a JSON or YAML document.
type reader struct {
	env     func(string) (string, bool)
	values  int
	anchors map[string]ast.Node
}

func readDocument(file string, data []byte, env func(string) (string, bool)) (*value, error) {
	top := Place{File: file, Line: 1}
	if len(data) > MaxBytes {
		return nil, top.Errorf("a flow spec may have at most %d bytes; is this a data file?", MaxBytes)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) {
		return nil, top.Errorf("the file is not UTF-8 text; save it as UTF-8")
	}
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	r := &reader{env: env, anchors: map[string]ast.Node{}}
	if strings.HasSuffix(strings.ToLower(file), ".json") || json.Valid(data) {
		return r.readJSON(top, data)
	}
	return r.readYAML(top, string(data))
}

func (r *reader) count(at Place, depth int) error {
	if r.values++; r.values > maxValues || depth > maxDepth {
		return Place{File: at.File, Line: at.Line}.Errorf("the spec has more than %d values or %d levels", maxValues, maxDepth)
	}
	return nil
}

var variable = regexp.MustCompile(`\$?\$\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)

// scalar expands variables after parsing, so that their values stay text.
func (r *reader) scalar(at Place, text string, quoted bool) (*value, error) {
	var err error
	if r.env != nil {
		text = variable.ReplaceAllStringFunc(text, func(use string) string {
			if strings.HasPrefix(use, "$$") {
				return use[1:]
			}
			quoted = true
			parts := variable.FindStringSubmatch(use)
			found, ok := r.env(parts[1])
			if fallback, has := strings.CutPrefix(parts[2], ":-"); has && found == "" {
				return fallback
			} else if !ok {
				err = at.Errorf("the environment variable %s is not set; set it, or write $%s for the text itself", parts[1], use)
			}
			return found
		})
	}
	return &value{Place: at, kind: scalar, text: text, quoted: quoted}, err
}

func addField(to *value, key string, field *value) error {
	if first, ok := to.fields[key]; ok {
		return field.Errorf("is set on line %d already; keep one", first.Line)
	}
	to.set(key, field)
	return nil
}

// jsonTokens is a JSON decoder that knows its line.
type jsonTokens struct {
	*json.Decoder
	data         []byte
	offset, line int
}

func (t *jsonTokens) lineAt(offset int64) int {
	if end := min(int(offset), len(t.data)); end > t.offset {
		t.line += bytes.Count(t.data[t.offset:end], []byte("\n"))
		t.offset = end
	}
	return t.line
}

func (r *reader) readJSON(top Place, data []byte) (*value, error) {
	t := &jsonTokens{Decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
	t.UseNumber()
	// Unmarshal tells where a mistake is, and tokens do not.
	if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return nil, Place{File: top.File, Line: t.lineAt(bad.Offset - 1)}.Errorf("not valid JSON: %v", bad)
	}
	return r.jsonValue(t, top, 0)
}

func (r *reader) jsonValue(t *jsonTokens, at Place, depth int) (*value, error) {
	next, err := t.Token()
	if err != nil {
		return nil, at.Errorf("not valid JSON: %v", err)
	}
	if at.Line == 0 {
		at.Line = t.lineAt(t.InputOffset())
	}
	if err := r.count(at, depth); err != nil {
		return nil, err
	}
	switch next := next.(type) {
	case nil:
		return &value{Place: at}, nil
	case string:
		return r.scalar(at, next, true)
	case json.Delim:
		v := newObject(at)
		if next == '[' {
			v = &value{Place: at, kind: list}
		}
		for t.More() {
			if err := r.jsonMember(t, v, depth+1); err != nil {
				return nil, err
			}
		}
		if _, err := t.Token(); err != nil && !errors.Is(err, io.EOF) {
			return nil, at.Errorf("not valid JSON: %v", err)
		}
		return v, nil
	default:
		return r.scalar(at, fmt.Sprint(next), false)
	}
}

func (r *reader) jsonMember(t *jsonTokens, of *value, depth int) error {
	if of.kind == list {
		item, err := r.jsonValue(t, of.item(len(of.items), 0), depth)
		of.items = append(of.items, item)
		return err
	}
	name, err := t.Token()
	if err != nil {
		return of.Errorf("not valid JSON: %v", err)
	}
	key := fmt.Sprint(name)
	field, err := r.jsonValue(t, of.child(key, t.lineAt(t.InputOffset())), depth)
	if err != nil {
		return err
	}
	return addField(of, key, field)
}

func (r *reader) readYAML(top Place, text string) (v *value, err error) {
	defer func() {
		if p := recover(); p != nil {
			v, err = nil, top.Errorf("not valid YAML")
		}
	}()
	tokens := lexer.Tokenize(text)
	if err := checkNesting(top, tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0)
	if bad, ok := errors.AsType[yaml.Error](err); ok {
		// The library's own text quotes the lines around, which may hold a password.
		return nil, Place{File: top.File, Line: bad.GetToken().Position.Line}.Errorf(
			"not valid YAML: %s. Indent with spaces, and quote a value that holds \": \" or \"{\"", withoutValues(bad.GetMessage()))
	} else if err != nil {
		return nil, top.Errorf("not valid YAML")
	}
	v = &value{Place: top}
	for _, doc := range file.Docs {
		if _, directive := doc.Body.(*ast.DirectiveNode); doc.Body == nil || directive {
			continue
		}
		if v.kind != null {
			return nil, Place{File: top.File, Line: lineOf(doc.Body)}.Errorf("a file holds one flow; move this document to a file of its own")
		}
		if v, err = r.yamlValue(doc.Body, top, 0); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// quotedValue is what the library's messages quote of a document, but for one character.
var quotedValue = regexp.MustCompile(`: .*| "[^"]{2,}"| '[^']{2,}'`)

func withoutValues(message string) string {
	if strings.HasPrefix(message, "mapping key") {
		return message
	}
	return quotedValue.ReplaceAllString(message, "")
}

// checkNesting refuses deep nesting early: the parser's cost is its square.
func checkNesting(top Place, tokens token.Tokens) error {
	brackets, dashes := 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		default:
			dashes = 0
		}
		if brackets+dashes > maxDepth {
			return Place{File: top.File, Line: t.Position.Line}.Errorf("the spec has more than %d levels", maxDepth)
		}
	}
	return nil
}

func lineOf(n ast.Node) int {
	if m, ok := n.(*ast.MappingNode); ok && len(m.Values) > 0 && !m.IsFlowStyle {
		n = m.Values[0].Key
	}
	return n.GetToken().Position.Line
}

func (r *reader) yamlValue(n ast.Node, at Place, depth int) (*value, error) {
	if err := r.count(at, depth); err != nil {
		return nil, err
	}
	switch n := n.(type) {
	case nil, *ast.NullNode:
		return &value{Place: at}, nil
	case *ast.AnchorNode:
		v, err := r.yamlValue(n.Value, at, depth+1)
		r.anchors[n.Name.GetToken().Value] = n.Value
		return v, err
	case *ast.AliasNode:
		anchor, ok := r.anchors[n.Value.GetToken().Value]
		if !ok {
			return nil, at.Errorf("a value that starts with * must be quoted, or name an earlier &anchor")
		}
		return r.yamlValue(anchor, at, depth+1)
	case *ast.TagNode:
		if n.Start.Value != "!!str" {
			return nil, at.Errorf("a value that starts with ! must be quoted")
		}
		return r.yamlValue(n.Value, at, depth+1)
	case *ast.MappingValueNode:
		return r.yamlObject([]*ast.MappingValueNode{n}, at, depth)
	case *ast.MappingNode:
		return r.yamlObject(n.Values, at, depth)
	case *ast.SequenceNode:
		v := &value{Place: at, kind: list}
		for i, node := range n.Values {
			item, err := r.yamlValue(node, at.item(i, lineOf(node)), depth+1)
			if err != nil {
				return nil, err
			}
			v.items = append(v.items, item)
		}
		return v, nil
	case *ast.LiteralNode:
		return r.scalar(at, n.Value.Value, true)
	case *ast.StringNode:
		return r.scalar(at, n.Value, n.Token.Type != token.StringType)
	default:
		return r.scalar(at, n.GetToken().Value, false)
	}
}

func (r *reader) yamlObject(pairs []*ast.MappingValueNode, at Place, depth int) (*value, error) {
	v := newObject(at)
	var merged []*value
	for _, pair := range pairs {
		key := pair.Key.GetToken().Value
		place := at.child(key, lineOf(pair.Key))
		if pair.Key.IsMergeKey() {
			place.Field = at.Field
		}
		field, err := r.yamlValue(pair.Value, place, depth+1)
		switch {
		case err != nil:
		case !pair.Key.IsMergeKey():
			err = addField(v, key, field)
		case field.kind == list:
			merged = append(merged, field.items...)
		default:
			merged = append(merged, field)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, base := range merged {
		if base.kind != object {
			return nil, base.Errorf("%s takes a mapping", strconv.Quote("<<"))
		}
		for _, key := range base.keys {
			if _, ok := v.fields[key]; !ok {
				v.set(key, base.fields[key])
			}
		}
	}
	return v, nil
}
