package testbed

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// OpenLineage is a mock endpoint that keeps the events posted to it.
type OpenLineage struct {
	URL string

	mu     sync.Mutex
	events []map[string]any
}

// StartOpenLineage starts an endpoint that wants the standard path and, as a bearer token, the key.
func StartOpenLineage(t testing.TB, key string) *OpenLineage {
	o := &OpenLineage{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event map[string]any
		body, _ := io.ReadAll(r.Body)
		if r.Method != http.MethodPost || r.URL.Path != "/api/v1/lineage" || r.Header.Get("Authorization") != "Bearer "+key ||
			r.Header.Get("Content-Type") != "application/json" || json.Unmarshal(body, &event) != nil {
			t.Errorf("not an OpenLineage request: %s %s %v %s", r.Method, r.URL, r.Header, body)
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		o.events = append(o.events, event)
		w.WriteHeader(http.StatusCreated)
	}))
	t.Cleanup(server.Close)
	o.URL = server.URL
	return o
}

// Events returns the events so far.
func (o *OpenLineage) Events() []map[string]any {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.events)
}

// Validate holds each event, and each facet in it, to the published schema that it names.
// install.sh has no package to get those from, so this skips, in CI too, unless
// RUNNEL_OPENLINEAGE_SPEC names the spec folder of a release of OpenLineage.
func (o *OpenLineage) Validate(t *testing.T) {
	dir := os.Getenv("RUNNEL_OPENLINEAGE_SPEC")
	if dir == "" {
		t.Skip("set RUNNEL_OPENLINEAGE_SPEC to the spec folder of a release of OpenLineage")
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	facets, _ := filepath.Glob(filepath.Join(dir, "facets", "*.json"))
	for _, path := range append(facets, filepath.Join(dir, "OpenLineage.json")) {
		var schema map[string]any
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &schema)
		}
		if id, _ := schema["$id"].(string); err == nil {
			err = compiler.AddResource(id, schema)
		}
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
	}
	validate := func(value map[string]any, key string) {
		address, _ := value[key].(string)
		schema, err := compiler.Compile(address)
		if err == nil {
			err = schema.Validate(value)
		}
		if err != nil {
			t.Errorf("%v\nin %v", err, value)
		}
	}
	// An event's own schema does not look inside facets.
	var walk func(value any)
	walk = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				walk(item)
			}
		case map[string]any:
			if value["_schemaURL"] != nil {
				validate(value, "_schemaURL")
			}
			for _, item := range value {
				walk(item)
			}
		}
	}
	if len(o.Events()) == 0 {
		t.Error("no event came")
	}
	for _, event := range o.Events() {
		validate(event, "schemaURL")
		walk(event)
	}
}
