package flow

import (
	"bytes"
	"maps"
)

// Origin is all that it takes to parse a spec again, in another process. It holds secrets.
type Origin struct {
	File string `json:"file"`
	Name string `json:"name,omitempty"`
	Text []byte `json:"text"`
	// Env holds the variables that the text names, where they were set. It is nil if none is expanded.
	Env map[string]string `json:"env"`
}

// record returns an origin, and a lookup that fills its Env.
func record(data []byte, opts Options) (Origin, func(string) (string, bool)) {
	o := Origin{File: opts.File, Name: opts.Name, Text: data}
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

// Parse reads the spec again, in the surroundings that opts gives. It keeps its own
// connections and catalogs, even if their names have been registered since.
func (o Origin) Parse(opts Options) (*Spec, error) {
	opts.accepted = true
	return Parse(o.Text, o.options(opts))
}

// Document reads the spec again, and does not check it.
func (o Origin) Document() (Document, error) { return ReadDocument(o.Text, o.options(Options{})) }

func (o Origin) options(opts Options) Options {
	opts.File, opts.Name, opts.Env = o.File, o.Name, nil
	if o.Env != nil {
		opts.Env = func(name string) (string, bool) {
			value, ok := o.Env[name]
			return value, ok
		}
	}
	return opts
}

// SameButForName reports whether two specs differ at most in their files' names.
func (o Origin) SameButForName(other Origin) bool {
	return bytes.Equal(o.Text, other.Text) && maps.Equal(o.Env, other.Env)
}
