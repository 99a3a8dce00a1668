package iam

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/internal/suggest"
)

const (
	allow = "Allow"
	deny  = "Deny"

	maxPolicyBytes = 64 << 10
)

// resourceKinds are the ways in which a resource begins.
var resourceKinds = []string{Table(""), Connection(""), "plugin:", "job:"}

// Administrator is what the built-in policy says.
var Administrator = state.Policy{Statement: []state.Statement{{Effect: allow, Action: []string{"*"}, Resource: []string{"*"}}}}

// FieldError is a mistake in one field of a request.
type FieldError struct{ Field, Problem string }

func (e *FieldError) Error() string { return e.Field + ": " + e.Problem }

func fieldErrorf(field, format string, args ...any) error {
	return &FieldError{field, fmt.Sprintf(format, args...)}
}

// ParsePolicy checks a policy document. Its error is a *[FieldError] under "document".
func ParsePolicy(document []byte) (p state.Policy, err error) {
	if len(document) > maxPolicyBytes {
		return p, fieldErrorf("document", "is over %d KiB; split it into several policies", maxPolicyBytes>>10)
	}
	var root any
	if err := json.Unmarshal(document, &root); err != nil {
		return p, fieldErrorf("document", "is not JSON: %v", err)
	} else if err := refuseTwice(json.NewDecoder(bytes.NewReader(document))); err != nil {
		return p, err
	}
	fields, err := object("document", root, "Version", "Statement")
	if err != nil {
		return p, err
	}
	if p.Version, err = optionalText("document.Version", fields["Version"]); err != nil {
		return p, err
	}
	statements := list(fields["Statement"])
	if len(statements) == 0 {
		return p, fieldErrorf("document.Statement", "needs at least one statement")
	}
	for i, value := range statements {
		s, err := parseStatement(fmt.Sprintf("document.Statement[%d]", i), value)
		if err != nil {
			return p, err
		}
		p.Statement = append(p.Statement, s)
	}
	return p, nil
}

// refuseTwice reads one valid JSON value. Of a key that comes twice only the last
// would count, and a Deny in the first would be lost.
func refuseTwice(dec *json.Decoder) error {
	open, _ := dec.Token()
	if _, nested := open.(json.Delim); !nested {
		return nil
	}
	seen := map[json.Token]bool{}
	for dec.More() {
		if open == json.Delim('{') {
			key, _ := dec.Token()
			if seen[key] {
				return fieldErrorf("document", "has %.80q twice in one object", key)
			}
			seen[key] = true
		}
		if err := refuseTwice(dec); err != nil {
			return err
		}
	}
	_, _ = dec.Token()
	return nil
}

func parseStatement(path string, value any) (s state.Statement, err error) {
	fields, err := object(path, value, "Sid", "Effect", "Action", "Resource")
	if err != nil {
		return s, err
	}
	if s.Sid, err = optionalText(path+".Sid", fields["Sid"]); err != nil {
		return s, err
	}
	if s.Effect, _ = fields["Effect"].(string); s.Effect != allow && s.Effect != deny {
		return s, fieldErrorf(path+".Effect", "must be %q or %q", allow, deny)
	}
	if s.Action, err = patterns(path+".Action", fields["Action"], checkAction); err != nil {
		return s, err
	}
	if s.Resource, err = patterns(path+".Resource", fields["Resource"], checkResource); err != nil {
		return s, err
	}
	return s, checkPairs(path, s)
}

// checkPairs refuses a statement none of whose actions is ever asked of its resources.
func checkPairs(path string, s state.Statement) error {
	for _, action := range actions {
		if !slices.ContainsFunc(s.Action, func(pattern string) bool { return matchesAnyCase(pattern, action) }) {
			continue
		}
		kind, _, _ := strings.Cut(action, ":")
		if slices.ContainsFunc(s.Resource, func(pattern string) bool { return mayBegin(pattern, kind+":") }) {
			return nil
		}
	}
	return fieldErrorf(path+".Resource", "%.80q is not what %.80q acts on; data: actions take data:table:…, and connection:Use takes connection:ID", s.Resource[0], s.Action[0])
}

// mayBegin reports whether a pattern can match a text that has this prefix.
func mayBegin(pattern, prefix string) bool {
	wild := strings.IndexAny(pattern, "*?")
	return strings.HasPrefix(pattern, prefix) || wild >= 0 && strings.HasPrefix(prefix, pattern[:wild])
}

func checkAction(path, pattern string) error {
	if slices.ContainsFunc(actions, func(action string) bool { return matchesAnyCase(pattern, action) }) {
		return nil
	}
	return fieldErrorf(path, "unknown action %.80q (%s)", pattern, hint(pattern, actions))
}

// checkResource refuses a pattern that nothing can match: a Deny with it would deny nothing.
func checkResource(path, pattern string) error {
	_, name, _ := strings.Cut(strings.TrimPrefix(pattern, "data:"), ":")
	switch {
	case strings.TrimSpace(pattern) != pattern || strings.TrimSpace(name) != name || strings.ContainsAny(name, "`\""):
		return fieldErrorf(path, "%.80q matches no resource; write the name without quotes, and without spaces around it", pattern)
	case strings.HasPrefix(pattern, Table("")) && !strings.ContainsAny(name, "*?") && strings.Count(name, ".") < 2:
		return fieldErrorf(path, "%.80q matches no resource; write CATALOG.SCHEMA.TABLE, or CATALOG.SCHEMA.* for all of a schema's tables", pattern)
	case strings.HasPrefix(pattern, "plugin:") && pattern != AllPlugins:
		return fieldErrorf(path, "%.80q matches no resource; any plugin can do what all can, so write %s", pattern, AllPlugins)
	case slices.ContainsFunc(resourceKinds, func(kind string) bool { return pattern != kind && mayBegin(pattern, kind) }):
		return nil
	}
	return fieldErrorf(path, "%.80q matches no resource; write data:table:CATALOG.SCHEMA.TABLE, connection:ID or *", pattern)
}

func patterns(path string, value any, check func(path, pattern string) error) ([]string, error) {
	var all []string
	for _, item := range list(value) {
		pattern, ok := item.(string)
		if !ok {
			return nil, fieldErrorf(path, "must be a string or a list of strings")
		} else if err := check(path, pattern); err != nil {
			return nil, err
		}
		all = append(all, pattern)
	}
	if len(all) == 0 {
		return nil, fieldErrorf(path, "is required")
	}
	return all, nil
}

// list takes a lone value as a list of one.
func list(value any) []any {
	if items, ok := value.([]any); ok || value == nil {
		return items
	}
	return []any{value}
}

func optionalText(path string, value any) (string, error) {
	text, ok := value.(string)
	if !ok && value != nil {
		return "", fieldErrorf(path, "must be a string")
	}
	return text, nil
}

func object(path string, value any, known ...string) (map[string]any, error) {
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, fieldErrorf(path, "must be an object with %s", strings.Join(known, ", "))
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(known, key) {
			return nil, fieldErrorf(fmt.Sprintf("%s.%.80s", path, key), "unknown key (%s)", hint(key, known))
		}
	}
	return fields, nil
}

func hint(word string, known []string) string {
	if near := suggest.Nearest(word, known); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "there are: " + strings.Join(known, ", ")
}
