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
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// node is a source or sink with its plugin and validated config.
type node struct {
	*flow.Node
	hub *Service
	// pin is the spec's wish, and version the state's, if any. build is what prepare has made of them.
	pin     flow.Pin
	version string
	build   build
	log     hclog.Logger
	// from overrides where a source begins.
	from string
	// rebind, if set, gives the settings for each process but the first.
	rebind func(*node) (*flow.Bound, error)
	redact atomic.Pointer[func(string) string]

	bound *flow.Bound
	role  *host.Role
	plan  sdk.Plan
	// settings holds those of the datasets that have their own, and the others' under "".
	settings     map[string]settings
	stateVersion int
	// spare is the process that validated the node, kept for the first attempt.
	spare atomic.Pointer[host.Plugin]
}

// settings is a config with what the plugin has said of it.
type settings struct {
	config     flow.Config
	plan       sdk.Plan
	deleteWhen sql.Expr
}

func (n *node) settingsOf(d sdk.Dataset) settings {
	for _, name := range []string{d.String(), d.Name} {
		if own, ok := n.settings[name]; ok {
			return own
		}
	}
	return n.settings[""]
}

func (s *Service) newNode(described *flow.Node) *node {
	return &node{Node: described, hub: s, log: s.opts.Log}
}

// flowNode is newNode for a spec's. versions, if any, go before the defaults.
func (s *Service) flowNode(spec *flow.Spec, described *flow.Node, versions map[string]string) *node {
	n := s.newNode(described)
	n.pin, n.version = spec.Pins[n.Plugin], versions[n.Plugin]
	return n
}

func (n *node) close() {
	if p := n.spare.Swap(nil); p != nil {
		p.Close()
	}
}

func (n *node) launch(ctx context.Context) (*host.Plugin, error) {
	binary, err := n.binary(ctx)
	if err != nil {
		return nil, err
	}
	p, err := host.Launch(ctx, host.Options{Binary: binary, Log: n.log.Named(n.ID), Redact: func(text string) string {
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

func (n *node) prepare(ctx context.Context) (err error) {
	if err := n.find(); err != nil {
		return err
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
	if err := n.keepsPin(p.Version); err != nil {
		return err
	}
	n.stateVersion = p.StateVersion
	role := p.RoleOf(n.IsSink())
	if n.ID == flow.ConnectionID {
		if role = p.Connection; role == nil {
			n.MarkSecrets(schemasOf(p.Source, p.Sink)...)
			return nil
		}
	}
	if role == nil && n.IsSink() {
		return n.Place.Errorf("the plugin %s has no sink", p.Name)
	} else if role == nil {
		return n.Place.Errorf("the plugin %s has no source", p.Name)
	}
	if n.bound, err = n.Bind(role.ConfigSchema, n.from); err != nil {
		return err
	} else if err := n.hub.refuseEmbedded(n); err != nil {
		return err
	}
	n.hide(n.bound.Secrets)

	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	n.role, n.settings = role, map[string]settings{}
	if n.settings[""], err = n.planFor(ctx, p, n.bound.Config); err != nil {
		return err
	}
	n.plan = n.settings[""].plan
	for _, name := range slices.Sorted(maps.Keys(n.bound.Datasets)) {
		if n.settings[name], err = n.planFor(ctx, p, n.bound.Datasets[name]); err != nil {
			return err
		}
	}
	return nil
}

func schemasOf(roles ...*host.Role) (schemas [][]byte) {
	for _, role := range roles {
		if role != nil {
			schemas = append(schemas, role.ConfigSchema)
		}
	}
	return schemas
}

func (n *node) hide(secrets []string) { n.redact.Store(new(flow.Redactor(secrets))) }

func (n *node) config(settings []byte) host.Config {
	connection := n.ID == flow.ConnectionID
	return host.Config{Sink: n.IsSink() && !connection, Connection: connection, Settings: settings}
}

func (n *node) planFor(ctx context.Context, p *host.Plugin, c flow.Config) (s settings, err error) {
	s.config = c
	s.plan, err = p.Plan(ctx, n.config(c.JSON))
	if _, located := errors.AsType[*sdk.FieldError](err); !located && sdk.IsFatal(err) {
		return s, n.Place.Errorf("%v", err)
	} else if err != nil {
		return s, c.Locate(err)
	}
	if keyed := s.plan.Keyed; keyed != nil && keyed.DeleteWhen != "" {
		if s.deleteWhen, err = sql.ParseExpr(keyed.DeleteWhen); err != nil {
			return s, c.PlaceOf(operator.SettingDeleteWhen).Errorf("%v", err)
		}
	}
	return s, nil
}

// planTimeout bounds the calls that do no I/O.
const planTimeout = 30 * time.Second

// open returns a process that plays the node.
func (n *node) open(ctx context.Context, env sdk.Env) (_ *host.Plugin, err error) {
	p, bound := n.spare.Swap(nil), n.bound
	if p == nil && n.rebind != nil {
		if bound, err = n.rebind(n); err != nil {
			return nil, err
		}
		n.hide(slices.Concat(n.bound.Secrets, bound.Secrets))
	}
	if p == nil {
		if p, err = n.launch(ctx); err != nil {
			return nil, err
		}
	}
	config := n.config(bound.JSON)
	config.DatasetSettings = map[string][]byte{}
	for name, own := range bound.Datasets {
		config.DatasetSettings[name] = own.JSON
	}
	p.Locate, env.Trust = bound.Locate, n.hub.policyFor(bound.Reach)
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	if err := p.Open(ctx, config, env); err != nil {
		p.Close()
		return nil, fmt.Errorf("open the %s: %w", n.ID, err)
	}
	return p, nil
}
