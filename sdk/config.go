package sdk

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/invopop/jsonschema"
)

// DecodeConfig turns JSON settings into a config struct, with the defaults of
// its tags filled in. Empty settings give the defaults alone.
func DecodeConfig[C any](settings []byte) (C, error) {
	var config C
	defaults, err := json.Marshal(defaultsOf(configSchema(&config)))
	if err != nil {
		return config, fmt.Errorf("encode defaults: %w", err)
	}
	for _, layer := range [][]byte{defaults, settings} {
		if len(layer) == 0 {
			continue
		}
		dec := json.NewDecoder(bytes.NewReader(layer))
		dec.DisallowUnknownFields()
		dec.UseNumber()
		err := dec.Decode(&config)
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return config, FieldErrorf(wrong.Field, "must be a value that fits %s", wrong.Type)
		} else if err != nil {
			return config, Fatalf("decode config: %w", err)
		}
	}
	return config, nil
}

// ConfigFor returns the config for one dataset: its own if the flow gives it
// one, and otherwise base.
func ConfigFor[C any](env *Env, d Dataset, base C) (C, error) {
	for _, name := range []string{d.String(), d.Name} {
		if settings, ok := env.DatasetSettings[name]; ok {
			return DecodeConfig[C](settings)
		}
	}
	return base, nil
}

func configSchema(config any) *jsonschema.Schema {
	r := jsonschema.Reflector{DoNotReference: true, Anonymous: true}
	return r.Reflect(config)
}

func defaultsOf(s *jsonschema.Schema) map[string]any {
	defaults := map[string]any{}
	if s.Properties == nil {
		return defaults
	}
	for name, property := range s.Properties.FromOldest() {
		if property.Default != nil {
			defaults[name] = property.Default
		} else if nested := defaultsOf(property); len(nested) > 0 {
			defaults[name] = nested
		}
	}
	return defaults
}

// FieldErrorf reports a wrong setting, so that the user is shown its line. The
// field is its name, with "/" between nested keys: "write/mode".
func FieldErrorf(field, format string, args ...any) error {
	return &FieldError{Path: strings.Split(field, "/"), Err: fmt.Errorf(format, args...)}
}
