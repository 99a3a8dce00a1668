package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

func describeCase(into *host.Description) testCase {
	return testCase{name: "description", promise: "It starts, and has a name, a version, and a source or a sink.", run: func(t *trial) {
		switch *into = t.launch(t.Binary).Description; {
		case !sdk.ValidName(into.Name):
			t.failf("its name is %q: use lower-case letters, digits and \"-\", and begin with a letter", into.Name)
		case into.Version == "":
			t.failf("it has no version")
		case into.Source == nil && into.Sink == nil:
			t.failf("it has neither a source nor a sink")
		}
	}}
}

// roleCases are for sources and sinks alike.
var roleCases = []testCase{
	{name: "config-schema", promise: "Its settings have a valid JSON Schema, which marks their secrets.", run: checkConfigSchema},
	{name: "bad-config", promise: "A wrong setting is refused by Plan, as an error that needs a person.", run: checkBadConfig},
	{name: "secrets", promise: "No secret reaches its log, its errors or its plan.", run: checkSecrets},
	{name: "check", promise: "Check passes on a sound system, as often as it is called.", applies: declares("check"), run: checkCheck},
	{name: "exit-with-hub", promise: "It ends at SIGHUP, which it gets when the hub dies.", run: checkExit},
}

// property is what the cases read of one setting's schema.
type property struct {
	Type   any  `json:"type"`
	Secret bool `json:"x-secret"`
}

func (t *trial) properties() map[string]property {
	t.step("read the config's schema")
	var schema struct {
		Type       any
		Properties map[string]json.RawMessage
	}
	if err := json.Unmarshal(t.declared().ConfigSchema, &schema); err != nil || schema.Type != "object" {
		t.failf("the config's schema does not describe an object")
	}
	all := map[string]property{}
	for name, text := range schema.Properties {
		var p property
		_ = json.Unmarshal(text, &p) // it may be `true`
		all[name] = p
	}
	return all
}

var secretName = regexp.MustCompile(`(?i)(password|passwd|secret(.?key)?|token|credential|api.?key)$`)

func checkConfigSchema(t *trial) {
	checkMarks(t)
	for name, p := range t.properties() {
		if p.Type == "string" && !p.Secret && secretName.MatchString(name) {
			t.failf("the setting %q is not marked x-secret, so the hub would show it", name)
		}
	}
	// Without a loader, a reference to another document is an error, as it is in the hub.
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(t.declared().ConfigSchema))
	if err == nil {
		err = compiler.AddResource("urn:config", document)
	}
	if err == nil {
		_, err = compiler.Compile("urn:config")
	}
	if err != nil {
		t.failf("the config's schema is invalid: %v", err)
	}
}

func withSetting(base Settings, name string, value any) Settings {
	settings := Settings{}
	maps.Copy(settings, base)
	settings[name] = value
	return settings
}

func checkBadConfig(t *trial) {
	_, good := t.setUp(plainSchema)
	wrong := Settings{"noSuchSetting": "x"}
	for name, p := range t.properties() {
		if p.Type == "object" {
			wrong[name] = 7
		} else if p.Type != nil {
			wrong[name] = Settings{"no": "object"}
		}
	}
	p := t.launch(t.Binary)
	before := p.plan(good)
	for _, name := range slices.Sorted(maps.Keys(wrong)) {
		config := t.config(withSetting(good, name, wrong[name]))
		err := t.attempt(fmt.Sprintf("Plan with %s set to %v", name, wrong[name]), func(ctx context.Context) error {
			_, err := p.Plan(ctx, config)
			return err
		})
		if err == nil {
			t.failf("it takes a wrong %s", name)
		} else if !sdk.IsFatal(err) {
			t.failf("the hub would retry this for ever: %v", err)
		}
	}
	if after := p.plan(good); !reflect.DeepEqual(before, after) {
		t.failf("the same settings gave the plan %+v, and then %+v", before, after)
	}
}

// canary could be no host's name, so a plugin that mistakes it for one reaches nothing.
const canary = "c4nary-s3cret !"

// planted returns a value with the canary as its secret.
func planted(value any) string {
	if u, err := url.Parse(fmt.Sprint(value)); err == nil && u.Host != "" {
		u.User = url.UserPassword(u.User.Username(), canary)
		return u.String()
	}
	return canary
}

func checkSecrets(t *trial) {
	_, good := t.setUp(plainSchema)
	tries := map[string]Settings{}
	for name, p := range t.properties() {
		if p.Secret && p.Type == "string" {
			tries[name] = withSetting(good, name, planted(good[name]))
		}
		// A schema cannot mark the keys of a free map, so the hub judges those by name.
		text, _ := json.Marshal(good[name])
		for key, value := range objectIn(text) {
			if secretName.MatchString(key) {
				tries[name+"."+key] = withSetting(good, name, withSetting(objectIn(text), key, planted(value)))
			}
		}
	}
	if len(tries) == 0 {
		t.notChecked("no setting is a secret")
	}
	for _, name := range slices.Sorted(maps.Keys(tries)) {
		t.forgetSteps()
		t.step("set %s to a made-up secret", name)
		p, config, env := t.launch(t.Binary), t.config(tries[name]), t.newEnv()
		var plan sdk.Plan
		planned := t.attempt("Plan", func(ctx context.Context) (err error) {
			plan, err = p.Plan(ctx, config)
			return err
		})
		opened := t.attempt("Open", func(ctx context.Context) error { return p.Open(ctx, config, env) })
		if opened == nil {
			opened = t.attempt("Check", p.Check)
		}
		p.Close()
		for place, text := range map[string]string{"plan": fmt.Sprint(plan.Resources), "error": fmt.Sprint(planned, opened), "log": t.logged()} {
			if strings.Contains(text, strings.TrimRight(canary, " !")) {
				t.failf("the secret %s is in its %s", name, place)
			}
		}
	}
}

func checkCheck(t *trial) {
	_, settings := t.setUp(plainSchema)
	t.must("Check again", t.open(t.Binary, settings, t.newEnv()).Check)
}

func checkExit(t *trial) {
	_, settings := t.setUp(plainSchema)
	p := t.open(t.Binary, settings, t.newEnv())
	t.step("SIGHUP")
	p.Signal(syscall.SIGHUP)
	t.Patience = min(t.Patience, 10*time.Second)
	t.eventually("the process to end", p.Exited)
}
