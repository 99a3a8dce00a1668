package conformance

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"github.com/runnelhq/runnel/sdk/host"
)

// marks are what the hub reads of a setting beside its type.
type marks struct {
	Aliases     any    `json:"x-alias"`
	Address     bool   `json:"x-address"`
	AddressKeys string `json:"x-address-keys"`
	Now         any    `json:"x-start-now"`
	Historical  any    `json:"x-start-historical"`
}

func (m marks) names(own string) []any {
	if list, ok := m.Aliases.([]any); ok {
		return append([]any{own}, list...)
	} else if m.Aliases != nil {
		return []any{own, m.Aliases}
	}
	return []any{own}
}

func (t *trial) marksOf(r *host.Role) map[string]marks {
	if r == nil {
		return nil
	}
	var schema struct{ Properties map[string]json.RawMessage }
	if err := json.Unmarshal(r.ConfigSchema, &schema); err != nil {
		t.failf("a config's schema does not describe an object")
	}
	all := map[string]marks{}
	for name, text := range schema.Properties {
		var m marks
		if err := json.Unmarshal(text, &m); err != nil && text[0] == '{' {
			t.failf("the marks of the setting %q: %v", name, err)
		}
		all[name] = m
	}
	return all
}

// checkMarks holds a source or sink to the marks by which the hub starts a flow, and guards a connection's secrets.
func checkMarks(t *trial) {
	t.step("read the settings' marks")
	starts := 0
	for name, m := range t.marksOf(t.declared()) {
		if _, err := regexp.Compile(m.AddressKeys); err != nil {
			t.failf("x-address-keys of the setting %q: %v", name, err)
		}
		if m.Now == nil && m.Historical == nil {
			continue
		}
		if starts++; starts > 1 || m.Now == nil || m.Historical == nil {
			t.failf("x-start-now and x-start-historical must be together, on one setting: see %q", name)
		}
	}
}

func connectionCase(d host.Description) testCase {
	const promise = "Its connection can be checked, and its source or sink takes each property, with the same marks for addresses."
	return testCase{name: "connection", promise: promise, run: func(t *trial) {
		t.step("compare the connection's properties with the settings")
		if !slices.Contains(d.Connection.Capabilities, "check") {
			t.failf("its connection lacks the capability check")
		}
		properties := t.marksOf(d.Connection)
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			for _, spelling := range properties[name].names(name) {
				if !takes(t.marksOf(d.Source), spelling, properties[name]) && !takes(t.marksOf(d.Sink), spelling, properties[name]) {
					t.failf("no source or sink has the connection's property %q, marked as it is there", spelling)
				}
			}
		}
	}}
}

func takes(settings map[string]marks, spelling any, as marks) bool {
	for name, m := range settings {
		if slices.Contains(m.names(name), spelling) {
			return m.Address == as.Address && m.AddressKeys == as.AddressKeys
		}
	}
	return false
}
