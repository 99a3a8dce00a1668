package conformance

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/runnelhq/runnel/sdk"
)

type carelessConfig struct {
	Password string `json:"password,omitempty" jsonschema_extras:"x-secret=true"`
	Level    int    `json:"level,omitempty"`
}

// careless is a sink that has one fault outside its writing.
type careless struct {
	fault  string
	env    *sdk.Env
	config carelessConfig
}

func (*careless) Write(context.Context, sdk.SinkBatch) error { return nil }
func (*careless) Flush(context.Context) error                { return nil }

func (c *careless) Check(context.Context) error {
	switch c.fault {
	case "logs-a-secret":
		c.env.Log.Debug("connecting", "config", fmt.Sprint(c.config))
	case "reports-a-secret":
		if c.config.Password != "" {
			return errors.New("cannot log in with " + c.config.Password)
		}
	case "hangs-in-check":
		select {}
	case "outlives-the-hub":
		signal.Ignore(syscall.SIGHUP)
	}
	return nil
}

// anyConfig takes whatever it is given.
type anyConfig struct{}

func (*anyConfig) UnmarshalJSON([]byte) error { return nil }

func init() {
	for _, fault := range []string{"logs-a-secret", "reports-a-secret", "hangs-in-check", "outlives-the-hub"} {
		toys[fault] = func() sdk.Connector {
			return sdk.Connector{Name: "toy", Version: "1", Sink: sdk.SinkOf(func(env *sdk.Env, c carelessConfig) (*careless, error) {
				return &careless{fault, env, c}, nil
			})}
		}
	}
	toys["takes-any-config"] = func() sdk.Connector {
		return sdk.Connector{Name: "toy", Version: "1", Sink: sdk.SinkOf(func(*sdk.Env, anyConfig) (*careless, error) { return &careless{}, nil })}
	}
	toys["marks-no-secret"] = func() sdk.Connector {
		type config struct {
			APIKey string `json:"apiKey"`
		}
		return sdk.Connector{Name: "toy", Version: "1", Sink: sdk.SinkOf(func(*sdk.Env, config) (*careless, error) { return &careless{}, nil })}
	}
	toys["marks-no-address"] = func() sdk.Connector {
		type config struct {
			Host string `json:"host,omitempty"`
		}
		type properties struct {
			Host string `json:"host" jsonschema_extras:"x-address=true"`
		}
		return sdk.Connector{
			Name: "toy", Version: "1", Sink: sdk.SinkOf(func(*sdk.Env, config) (*careless, error) { return &careless{}, nil }),
			Connection: sdk.ConnectionOf(func(*sdk.Env, properties) (*careless, error) { return &careless{}, nil }),
		}
	}
	toys["marks-half-a-start"] = func() sdk.Connector {
		type config struct {
			From string `json:"from,omitempty" jsonschema_extras:"x-start-now=end"`
		}
		return sdk.Connector{Name: "toy", Version: "1", Sink: sdk.SinkOf(func(*sdk.Env, config) (*careless, error) { return &careless{}, nil })}
	}
	toys["has-no-role"] = func() sdk.Connector { return sdk.Connector{Name: "toy", Version: "1"} }
}

func TestCarelessPluginsFail(t *testing.T) {
	t.Parallel()
	noSettings := &Sink{Setup: func(context.Context, Dataset) (Settings, error) { return nil, nil }}
	for toy, want := range map[string][2]string{
		"logs-a-secret":      {"sink/secrets", "password is in its log"},
		"reports-a-secret":   {"sink/secrets", "password is in its error"},
		"hangs-in-check":     {"sink/check", "Check: no answer"},
		"outlives-the-hub":   {"sink/exit-with-hub", "the process to end"},
		"takes-any-config":   {"sink/bad-config", "takes a wrong noSuchSetting"},
		"marks-no-secret":    {"sink/config-schema", `"apiKey" is not marked`},
		"marks-no-address":   {"plugin/connection", `property "host"`},
		"marks-half-a-start": {"sink/config-schema", "must be together"},
		"has-no-role":        {"plugin/description", "neither a source nor a sink"},
	} {
		t.Run(toy, func(t *testing.T) {
			t.Parallel()
			wantFailure(t, Suite{Binary: toyBinary(t, toy), Sink: noSettings, Patience: 3 * time.Second}, want[0], want[1])
		})
	}
}

func TestWithoutItsSystemACaseIsNotChecked(t *testing.T) {
	t.Parallel()
	report, err := Run(t.Context(), Suite{Binary: toyBinary(t, "logs-a-secret")}, nil)
	if passed := fmt.Sprint(report.With(Passed)); err != nil || passed != "[plugin/description sink/config-schema]" || len(report.With(Failed)) > 0 || len(report.With(NotChecked)) < 4 {
		t.Errorf("%+v, %v", report, err)
	}
}
