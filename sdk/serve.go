package sdk

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/runnelhq/runnel/sdk/internal/wire"
	pb "github.com/runnelhq/runnel/sdk/proto/pluginv1"
)

// Serve runs a plugin's process until the hub ends it or dies. Call it from
// main, before anything is printed to standard output.
//
// When the hub ends the process, every call's context is cancelled. Once all
// calls have returned, a source or sink that is an io.Closer is closed. If one
// takes over a second to return, the process exits without that, as in a crash.
func Serve(c Connector) {
	if os.Getenv(wire.Handshake.MagicCookieKey) == "" {
		fmt.Fprintf(os.Stderr, "This is the Runnel plugin %q, version %s. It is started by: runnel run FLOW\n", c.Name, c.Version)
		os.Exit(2)
	}
	dieWithHub()
	log := hclog.New(&hclog.LoggerOptions{Level: hclog.Debug, Output: os.Stderr, JSONFormat: true})
	defer wire.Profile(c.Name, log)()

	s := &server{connector: c, log: log}
	var calls calls
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig:  wire.Handshake,
		VersionedPlugins: map[int]plugin.PluginSet{wire.Protocol: {wire.PluginName: &services{server: s}}},
		Logger:           log,
		GRPCServer: func(opts []grpc.ServerOption) *grpc.Server {
			opts = append(opts, grpc.UnaryInterceptor(calls.unary), grpc.StreamInterceptor(calls.stream))
			return grpc.NewServer(append(opts, wire.ServerOptions()...)...)
		},
	})
	if closer, err := opened[io.Closer](s); err == nil && calls.end(callsGrace) {
		if err := closer.Close(); err != nil {
			log.Debug("close", "error", err)
		}
	}
}

// services registers the protocol's services with go-plugin.
type services struct {
	plugin.NetRPCUnsupportedPlugin
	server *server
}

func (p *services) GRPCServer(_ *plugin.GRPCBroker, g *grpc.Server) error {
	pb.RegisterConnectorServiceServer(g, p.server)
	pb.RegisterSourceServiceServer(g, &sourceServer{server: p.server})
	pb.RegisterSinkServiceServer(g, &sinkServer{server: p.server})
	return nil
}

func (*services) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, fmt.Errorf("plugins are called through package host")
}
