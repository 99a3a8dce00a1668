package flow

import (
	"cmp"
	"slices"

	"github.com/runnelhq/runnel/catalog"
)

// Pin is a version of a plugin that a flow keeps, whatever the default becomes.
type Pin struct {
	Version string
	Place   Place
}

func (c *checker) pins(all *value, s *Spec) {
	if !c.object(all) || s.Source == nil || s.Sink == nil {
		return
	}
	var used []string
	for _, n := range s.Nodes() {
		used = append(used, n.Plugin)
	}
	s.Pins = map[string]Pin{}
	for _, key := range all.keys {
		v, name := all.get(key), cmp.Or(pluginOfType[key], key)
		if v == nil {
			continue
		} else if !slices.Contains(used, name) {
			c.addf(v.Place, "the flow uses no such plugin %s", Choices(key, used))
		} else if err := catalog.CheckVersion(c.text(v)); err != nil {
			c.addf(v.Place, "%v: a pin is one whole version, as `runnel plugins list` shows it", err)
		}
		s.Pins[name] = Pin{v.text, v.Place}
	}
}
