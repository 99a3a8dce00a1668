// Package server is the hub's HTTP API. Handlers translate; they decide nothing.
package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/runnelhq/runnel/core/cluster"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/sdk/client"
)

// longestRequest bounds a request's body.
const longestRequest = 10 << 20

type api struct{ hub *service.Service }

// Serve answers requests on l until the function that it returns is called.
func Serve(l net.Listener, hub *service.Service) (stop func()) {
	gin.SetMode(gin.ReleaseMode)
	a, routes := api{hub}, gin.New()
	routes.GET("/v1/api/flows", a.flows)
	routes.GET("/v1/api/flows/:name", a.flow)
	routes.DELETE("/v1/api/flows/:name", a.deleteFlow)
	routes.POST("/v1/api/flows/:name/stop", a.stop)
	routes.POST("/v1/api/flows/:name/resnapshot", a.resnapshot)
	routes.POST("/v1/api/flows/:name/verify", a.verify)
	routes.GET("/v1/api/flows/:name/rejects", a.rejects)
	routes.DELETE("/v1/api/flows/:name/rejects", a.clearRejects)
	routes.POST("/v1/api/sql", a.sql)
	routes.NoRoute(func(c *gin.Context) {
		c.JSON(http.StatusNotFound, client.Error{Message: "no such route: " + c.Request.URL.Path, Code: client.CodeNotFound})
	})

	s := &http.Server{Handler: http.MaxBytesHandler(routes, longestRequest), ReadHeaderTimeout: time.Minute}
	go func() { _ = s.Serve(l) }()
	return func() {
		// A command that has just begun may finish; a long one is cut off, and says so.
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if s.Shutdown(ctx) != nil {
			_ = s.Close()
		}
	}
}

// ServeOwner serves on the socket of a data directory, which hub must own.
func ServeOwner(dataDir string, hub *service.Service) (stop func(), err error) {
	socket := client.SocketPath(dataDir)
	_ = os.Remove(socket) // of a killed owner
	if err := errors.Join(os.MkdirAll(filepath.Dir(socket), 0o700), os.Chmod(filepath.Dir(socket), 0o700)); err != nil {
		return nil, err
	}
	var l *net.UnixListener
	err = client.WithShortPath(socket, func(path string) (err error) {
		l, err = net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
		return err
	})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	stopServing := Serve(l, hub)
	return func() {
		_ = os.Remove(socket)
		stopServing()
	}, nil
}

// refusal gives an error its HTTP status and code.
func refusal(err error) (int, client.Error) {
	_, wrongSpec := errors.AsType[flow.Problems](err)
	_, wrongSQL := errors.AsType[*sql.Error](err)
	switch {
	case wrongSpec || wrongSQL || errors.Is(err, service.ErrInvalid):
		return http.StatusBadRequest, client.Error{Message: err.Error(), Code: client.CodeInvalid}
	case errors.Is(err, cluster.ErrBusy):
		return http.StatusConflict, client.Error{Message: err.Error(), Code: client.CodeBusy}
	case errors.Is(err, service.ErrNotFound):
		return http.StatusNotFound, client.Error{Message: err.Error(), Code: client.CodeNotFound}
	}
	return http.StatusInternalServerError, client.Error{Message: err.Error(), Code: client.CodeFailed}
}

func badRequest(c *gin.Context, err error) {
	c.JSON(http.StatusBadRequest, client.Error{Message: err.Error(), Code: client.CodeInvalid})
}
