package server

import (
	"context"
	"net/http"
	"path"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/server/ui"
)

type api struct {
	Options
	hub   *service.Service
	huma  huma.API
	turns *turns
}

// configure sets what the libraries keep in globals.
var configure = sync.OnceFunc(func() {
	gin.SetMode(gin.ReleaseMode)
	huma.NewError = func(status int, message string, details ...error) huma.StatusError {
		return malformed(nil, status, message, details...)
	}
	huma.NewErrorWithContext = malformed
	huma.DefaultArrayNullable = false
})

// Handler returns the API. Its routes are built at the first request, since most
// foreground runs get none.
func Handler(hub *service.Service, opts Options) http.Handler {
	routes := sync.OnceValue(api{Options: opts, hub: hub, turns: new(turns)}.routes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { routes().ServeHTTP(w, r) })
}

func (a api) routes() *gin.Engine {
	configure()
	router := gin.New()
	router.RedirectTrailingSlash, router.HandleMethodNotAllowed = false, true
	requests := newRequestMetrics()
	router.Use(requests.observe, a.guard, dropProviderExtras)
	router.NoRoute(func(c *gin.Context) {
		advice := "/openapi.json lists them"
		if strings.Contains(c.Request.URL.Path, "/driver") {
			advice = "driver upload is not built, since each connector has its own driver: add one with `runnel plugins install`"
		}
		c.JSON(http.StatusNotFound, client.Error{Message: "no such route: " + c.Request.URL.Path + "; " + advice, Code: client.CodeNotFound})
	})
	router.NoMethod(func(c *gin.Context) {
		c.JSON(http.StatusMethodNotAllowed, client.Error{Message: "this route takes " + c.Writer.Header().Get("Allow"), Code: client.CodeInvalid})
	})

	config := huma.DefaultConfig("Runnel", a.Version)
	config.CreateHooks, config.OpenAPIPath, config.DocsPath, config.SchemasPath = nil, "", "", ""
	config.OnAddOperation = append(config.OnAddOperation, noteBodyKeys)
	config.RejectUnknownQueryParameters = true
	config.Info.Description = accessRules
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"bearer": {Type: "http", Scheme: "bearer", BearerFormat: "JWT"},
		"basic":  {Type: "http", Scheme: "basic"},
		"key":    {Type: "apiKey", In: "header", Name: "Authorization", Description: "`AccessKey ID:SECRET`, or `Token T`"},
	}
	a.huma = humagin.New(router, config)

	a.statusRoutes()
	a.flowRoutes()
	a.manageRoutes()
	a.previewRoutes()
	a.onboardRoutes()
	a.rejectRoutes()
	a.jobRoutes()
	a.depRoutes()
	a.auditRoutes()
	a.storageRoutes()
	a.backupRoutes()
	a.upkeepRoutes()
	a.lineageRoutes()
	a.metricRoutes(requests)
	a.sqlRoutes()
	a.resourceRoutes()
	a.iamRoutes()
	a.clusterRoutes()
	a.pluginRoutes()
	a.connectorRoutes()

	pages := gin.WrapH(ui.Handler())
	toPages := func(c *gin.Context) { redirect(c.Writer, ui.Root) }
	for at, serve := range map[string]gin.HandlerFunc{"/": toPages, path.Clean(ui.Root): toPages, ui.Root + "*place": pages} {
		router.Match([]string{http.MethodGet, http.MethodHead}, at, serve)
	}
	return router
}

// guard keeps replies from being taken for pages or cached, and a fault in one request from others.
func (a api) guard(c *gin.Context) {
	c.Header("X-Content-Type-Options", "nosniff")
	c.Header("Cache-Control", "no-store")
	defer func() {
		if p := recover(); p != nil && c.Request.Context().Err() == nil {
			a.Log.Error("a request failed", "route", c.FullPath(), "panic", p, "stack", string(debug.Stack()))
			c.AbortWithStatusJSON(http.StatusInternalServerError, client.Error{Message: "an internal error; the server's log has it", Code: client.CodeFailed})
		}
	}()
	c.Next()
}

// Health is the answer of a server that is up.
type Health struct {
	Status  string `json:"status"`
	Version string `json:"version"`
}

func (a api) statusRoutes() {
	handle(a, route{"GET /admin/health", "health", "Say that the process is up", open}, func(context.Context, iam.Principal, *none) (Health, error) {
		return Health{"UP", a.Version}, nil
	})
	handle(a, route{"GET /admin/ready", "ready", "Say whether the server takes work; 503 if not", open}, func(context.Context, iam.Principal, *none) (Health, error) {
		if !a.hub.InService() {
			return Health{}, &Error{status: http.StatusServiceUnavailable, failure: failure{Message: "the server is not taking work", Code: client.CodeBusy}}
		}
		return Health{"READY", a.Version}, nil
	})
	document := sync.OnceValues(a.huma.OpenAPI().MarshalJSON)
	stream(a, route{"GET /openapi.json", "openapi", "Describe this API", open}, "application/json", nil, func(context.Context, iam.Principal, *none) (reply, error) {
		text, err := document()
		return func(w http.ResponseWriter) { _, _ = w.Write(text) }, err
	})
}
