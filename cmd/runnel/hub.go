package main

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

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
	// server, if set, is used in place of a data directory.
	server, caCert string
	// remembered says that only the last login names the server.
	remembered bool
	// credentials, if set, is the Authorization header that a command's own flags give.
	credentials string
}

func (h *hub) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&h.dataDir, "data-dir", "runnel-data", "the folder for checkpoints, rejects and the embedded catalog")
	flags.StringVar(&h.server, "server", "", "a server's `URL`; the default is that of the last `runnel login`, unless --data-dir is given")
	flags.StringVar(&h.caCert, "ca-cert", "", "a PEM `file` of the CAs that the server's certificate is checked against")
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

// readSpec parses a flow file for a hub in this process, and expands ${VAR} in it.
func (h *hub) readSpec(path string) (*flow.Spec, error) {
	dataDir, err := filepath.Abs(h.dataDir)
	if err != nil {
		return nil, err
	}
	data, err := readSmall(path)
	if err != nil {
		return nil, err
	}
	return flow.Parse(data, flow.Options{File: path, Env: os.LookupEnv, DataDir: dataDir})
}

// where is the flag that leads a command which the user is shown to this hub.
func (h *hub) where() string {
	if h.server != "" {
		return "--server " + shellWord(h.server)
	}
	return "--data-dir " + shellWord(h.dataDir)
}

// start makes a hub in this process. It fills in the data directory, the plugins and the master key.
func (h *hub) start(ctx context.Context, opts service.Options) (_ *service.Service, err error) {
	if opts.DataDir, err = filepath.Abs(h.dataDir); err != nil {
		return nil, err
	} else if opts.Plugins, err = catalog.Builtin(); err != nil {
		return nil, fmt.Errorf("find the built-in plugins: %w", err)
	}
	opts.MasterKey = os.Getenv("RUNNEL_MASTER_KEY")
	s := service.New(opts)
	for _, binary := range h.plugins {
		if err := s.AddPlugin(ctx, binary); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// remote returns a client of the server, which signs in as authorization says.
func (h *hub) remote(authorization func(context.Context) (string, error)) (*client.Client, error) {
	config := client.Config{URL: h.server, Authorization: authorization}
	if h.caCert != "" {
		pem, err := os.ReadFile(h.caCert)
		if config.RootCAs = x509.NewCertPool(); err != nil {
			return nil, usageError{err}
		} else if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, usageError{fmt.Errorf("--ca-cert: %s holds no PEM certificate", h.caCert)}
		}
	}
	c, err := client.Connect(config)
	if err != nil {
		return nil, usageError{fmt.Errorf("--server: %w", err)}
	}
	return c, nil
}

// explainServer says why a command went to a server that is not there, if the user did not name it.
func (h *hub) explainServer(err error) error {
	if h.remembered && errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%w; that is the server of the last `runnel login`: start it, or pass --data-dir to work without one", err)
	}
	return err
}

// connect calls use with a client of the server, or else of the data directory's owner or, if
// there is none or a spec of the command's own is given, of a hub started for the one command.
func (h *hub) connect(ctx context.Context, spec *flow.Spec, use func(*client.Client) error) error {
	if h.server != "" && spec != nil {
		return usageError{errors.New("--flow is for a data directory; a server uses the spec that it has saved, so `runnel flows apply` the file first")}
	} else if h.server != "" {
		c, err := h.remote(h.authorization)
		if err != nil {
			return err
		}
		return h.explainServer(use(c))
	}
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
	s, err := h.start(ctx, service.Options{Spec: spec, Log: log, Console: io.Discard})
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	pipe := server.NewPipe()
	defer server.Serve(pipe, s, server.Options{Local: true, Log: log})()
	err = use(client.New(pipe.Dial))
	// A run may have taken the directory since the probe.
	if client.IsCode(err, client.CodeBusy) {
		if probe, gone := owner(ctx); gone == nil {
			_ = probe.Close()
			if spec != nil {
				return usageError{errors.New("--flow cannot change a flow in a data directory that is in use: " +
					"stop the run first or, on a server, apply the file and leave --flow out")}
			}
			return use(client.New(owner))
		}
	}
	return err
}
