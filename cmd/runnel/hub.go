package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/test/bufconn"

	"github.com/runnelhq/runnel/catalog"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/server"
)

// hub is what every command needs to find or start its hub.
type hub struct {
	dataDir  string
	logLevel string
	plugins  []string
}

func (h *hub) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&h.dataDir, "data-dir", "runnel-data", "the folder for checkpoints, rejects and the embedded catalog")
	flags.StringVar(&h.logLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringArrayVar(&h.plugins, "plugin", nil, "a plugin's `binary`, to use beside the built-in ones; may be repeated")
}

func (h *hub) logger(out io.Writer) (hclog.Logger, error) {
	level := hclog.LevelFromString(h.logLevel)
	if level == hclog.NoLevel {
		return nil, usageError{fmt.Errorf("--log-level must be debug, info, warn or error, not %q", h.logLevel)}
	}
	return hclog.New(&hclog.LoggerOptions{Level: level, Output: out}), nil
}

// readSpec parses a flow file. Only here, never on a server, is ${VAR} expanded.
func (h *hub) readSpec(path string) (*flow.Spec, error) {
	dataDir, err := filepath.Abs(h.dataDir)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, usageError{err}
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, flow.MaxBytes+1))
	if err != nil {
		return nil, usageError{err}
	}
	return flow.Parse(data, flow.Options{File: path, Env: os.LookupEnv, DataDir: dataDir})
}

// start makes a hub in this process. spec may be nil.
func (h *hub) start(ctx context.Context, spec *flow.Spec, log hclog.Logger, console io.Writer) (*service.Service, error) {
	dataDir, err := filepath.Abs(h.dataDir)
	if err != nil {
		return nil, err
	}
	builtin, err := catalog.Builtin()
	if err != nil {
		return nil, fmt.Errorf("find the built-in plugins: %w", err)
	}
	s := service.New(service.Options{DataDir: dataDir, Plugins: builtin, Log: log, Console: console, Spec: spec, MasterKey: os.Getenv("RUNNEL_MASTER_KEY")})
	for _, binary := range h.plugins {
		if err := s.AddPlugin(ctx, binary); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// connect calls use with a client of the data directory's owner or, if there is none
// or a spec of the command's own is given, of a hub started for the one command.
func (h *hub) connect(ctx context.Context, spec *flow.Spec, use func(*client.Client) error) error {
	log, err := h.logger(os.Stderr)
	if err != nil {
		return err
	}
	dataDir, err := filepath.Abs(h.dataDir)
	if err != nil {
		return err
	}
	owner := func(ctx context.Context) (net.Conn, error) { return client.DialOwner(ctx, dataDir) }
	if spec == nil {
		if probe, err := owner(ctx); err == nil {
			_ = probe.Close()
			return use(client.New(owner))
		}
	}
	s, err := h.start(ctx, spec, log, io.Discard)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	pipe := bufconn.Listen(256 << 10)
	defer server.Serve(pipe, s)()
	err = use(client.New(pipe.DialContext))
	// A run may have taken the directory since the probe.
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Code == client.CodeBusy {
		if probe, gone := owner(ctx); gone == nil {
			_ = probe.Close()
			return use(client.New(owner))
		}
	}
	return err
}
