package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// node is a source or sink with its plugin and validated config.
type node struct {
	*flow.Node
	binary string
	log    hclog.Logger
	redact atomic.Pointer[func(string) string]

	bound        *flow.Bound
	config       host.Config
	plan         sdk.Plan
	stateVersion int
	// spare is the process that validated the node, kept for the first attempt.
	spare atomic.Pointer[host.Plugin]
}

func (s *Service) newNode(described *flow.Node) *node {
	return &node{Node: described, binary: s.opts.Plugins[described.Plugin], log: s.opts.Log}
}

func (n *node) close() {
	if p := n.spare.Swap(nil); p != nil {
		p.Close()
	}
}

func (n *node) launch(ctx context.Context) (*host.Plugin, error) {
	p, err := host.Launch(ctx, host.Options{Binary: n.binary, Log: n.log.Named(n.ID), Redact: func(text string) string {
		if redact := n.redact.Load(); redact != nil {
			return (*redact)(text)
		}
		return text
	}})
	if err == nil {
		n.log.Debug("plugin started", "node", n.ID, "plugin", p.Name, "pid", p.PID())
	}
	return p, err
}

// launchTries allows for a plugin that is killed while it validates.
const launchTries = 3

func (n *node) prepare(ctx context.Context, installed []string) (err error) {
	if n.binary == "" {
		return n.Unknown(installed)
	}
	for range launchTries {
		n.close()
		if err = n.validate(ctx); err == nil || engine.NeedsPerson(err) || ctx.Err() != nil {
			break
		}
	}
	return err
}

// validate has the plugin check the node's settings, and each dataset's.
func (n *node) validate(ctx context.Context) error {
	p, err := n.launch(ctx)
	if err != nil {
		return err
	}
	n.spare.Store(p)
	n.stateVersion = p.StateVersion
	role := p.RoleOf(n.IsSink())
	if role == nil && n.IsSink() {
		return n.Place.Errorf("the plugin %s has no sink", p.Name)
	} else if role == nil {
		return n.Place.Errorf("the plugin %s has no source", p.Name)
	}
	if n.bound, err = n.Bind(role.ConfigSchema); err != nil {
		return err
	}
	redact := flow.Redactor(n.bound.Secrets)
	n.redact.Store(&redact)

	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	plan := func(c flow.Config) (sdk.Plan, error) {
		plan, err := p.Plan(ctx, host.Config{Sink: n.IsSink(), Settings: c.JSON})
		if _, located := errors.AsType[*sdk.FieldError](err); !located && sdk.IsFatal(err) {
			return plan, n.Place.Errorf("%v", err)
		}
		return plan, c.Locate(err)
	}
	n.config = host.Config{Sink: n.IsSink(), Settings: n.bound.JSON, DatasetSettings: map[string][]byte{}}
	if n.plan, err = plan(n.bound.Config); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(n.bound.Datasets)) {
		c := n.bound.Datasets[name]
		if _, err := plan(c); err != nil {
			return err
		}
		n.config.DatasetSettings[name] = c.JSON
	}
	return nil
}

// planTimeout bounds the calls that do no I/O.
const planTimeout = 30 * time.Second

// open returns a process that plays the node.
func (n *node) open(ctx context.Context, env sdk.Env) (*host.Plugin, error) {
	p := n.spare.Swap(nil)
	if p == nil {
		var err error
		if p, err = n.launch(ctx); err != nil {
			return nil, err
		}
	}
	p.Locate = n.bound.Locate
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	if err := p.Open(ctx, n.config, env); err != nil {
		p.Close()
		return nil, fmt.Errorf("open the %s: %w", n.ID, err)
	}
	return p, nil
}
