package server

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/service"
)

func TestRequestsThatStartPluginsWaitForTheirUsersTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := hclog.NewNullLogger()
		a := api{Options: Options{Local: true, Log: log}, hub: service.New(service.Options{DataDir: t.TempDir(), Log: log}), turns: new(turns)}
		routes := a.routes()
		answered := func(ctx context.Context, method, path string) func() bool {
			ended := make(chan struct{}, 1)
			go func() {
				routes.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, method, path, nil))
				ended <- struct{}{}
			}()
			return func() bool { synctest.Wait(); return len(ended) > 0 }
		}
		var release func()
		for range turnsPerUser {
			release, _ = a.turns.take(t.Context(), iam.Local.User)
		}
		if _, err := a.turns.take(t.Context(), "another"); err != nil || !answered(t.Context(), http.MethodGet, "/admin/health")() {
			t.Fatalf("another user or route is held up: %v", err)
		}

		impatient, leave := context.WithCancel(t.Context())
		first, second := answered(impatient, http.MethodPost, "/v1/api/flows/preview"), answered(t.Context(), http.MethodPost, "/v1/api/sql")
		third := answered(t.Context(), http.MethodPost, "/v1/api/flows/validate")
		if first() || second() || third() {
			t.Error("a request is served without a turn")
		}
		if leave(); !first() || second() {
			t.Error("a caller who has left still waits, or has freed a turn")
		}
		if release(); !second() || !third() {
			t.Error("a free turn is not passed on")
		}

		document := httptest.NewRecorder()
		routes.ServeHTTP(document, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/openapi.json", nil))
		for _, id := range startsPlugins {
			if !strings.Contains(document.Body.String(), `"operationId":"`+id+`"`) {
				t.Errorf("no route is called %s", id)
			}
		}
	})
}
