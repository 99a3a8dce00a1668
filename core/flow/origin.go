package flow

import (
	"bytes"
	"maps"
)

// Origin is all that it takes to parse a spec again, in another process. It holds secrets.
type Origin struct {
	File string `json:"file"`
	Text []byte `json:"text"`
	// Env holds the variables that the text names, where they were set. It is nil if none is expanded.
	Env map[string]string `json:"env"`
}

// record returns an origin, and a lookup that fills its Env.
func record(data []byte, opts Options) (Origin, func(string) (string, bool)) {
	o := Origin{File: opts.File, Text: data}
	if opts.Env == nil {
		return o, nil
	}
	o.Env = map[string]string{}
	return o, func(name string) (string, bool) {
		value, ok := opts.Env(name)
		if ok {
			o.Env[name] = value
		}
		return value, ok
	}
}

// Parse reads the spec again.
func (o Origin) Parse(dataDir string) (*Spec, error) {
	opts := Options{File: o.File, DataDir: dataDir}
	if o.Env != nil {
		opts.Env = func(name string) (string, bool) {
			value, ok := o.Env[name]
			return value, ok
		}
	}
	return Parse(o.Text, opts)
}

// SameButForName reports whether two specs differ at most in their files' names.
func (o Origin) SameButForName(other Origin) bool {
	return bytes.Equal(o.Text, other.Text) && maps.Equal(o.Env, other.Env)
}
