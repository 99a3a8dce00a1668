package rest

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/runnelhq/runnel/conformance"
)

// The receiver drops a request whose key it has seen, so a key that came twice for different rows would lose some.
func TestConformance(t *testing.T) {
	var mu sync.Mutex
	dir, seen := t.TempDir(), map[string]bool{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var rows []json.RawMessage
		if err := json.NewDecoder(r.Body).Decode(&rows); err != nil || r.Header.Get("Authorization") != "Bearer let-me-in" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if key := r.Header.Get(keyHeader); !seen[key] {
			seen[key] = true
			f, err := os.OpenFile(filepath.Join(dir, filepath.Base(r.URL.Path)), os.O_APPEND|os.O_WRONLY, 0)
			if err != nil || json.NewEncoder(f).Encode(rows) != nil || f.Close() != nil {
				w.WriteHeader(http.StatusNotFound)
			}
		}
	}))
	t.Cleanup(server.Close)
	report := conformance.Test(t, conformance.Suite{
		Binary: conformance.Build(t, "github.com/runnelhq/runnel/cmd/runnel-plugin-rest"),
		Sink: &conformance.Sink{
			Ordered: true,
			Setup: func(_ context.Context, d conformance.Dataset) (conformance.Settings, error) {
				return conformance.Settings{"url": server.URL + "/{dataset}", "token": "let-me-in"}, os.WriteFile(filepath.Join(dir, d.Name), nil, 0o600)
			},
			Read: func(_ context.Context, d conformance.Dataset) (all []json.RawMessage, _ error) {
				mu.Lock()
				defer mu.Unlock()
				f, err := os.Open(filepath.Join(dir, d.Name))
				if err != nil {
					return nil, err
				}
				defer f.Close()
				for batches := json.NewDecoder(f); batches.More(); {
					var rows []json.RawMessage
					if err := batches.Decode(&rows); err != nil {
						return nil, err
					}
					all = slices.Concat(all, rows)
				}
				return all, nil
			},
		},
	})
	for _, name := range report.With(conformance.NotChecked) {
		t.Errorf("%s was not checked", name)
	}
}
