// Package catalog knows which connectors exist on this machine.
package catalog

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const prefix = "runnel-plugin-"

// Plugins maps plugins' names to their binaries.
type Plugins map[string]string

// Builtin finds the plugins that lie beside the running program.
func Builtin() (Plugins, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if program, err = filepath.EvalSymlinks(program); err != nil {
		return nil, err
	}
	return In(filepath.Dir(program))
}

// In finds the files named runnel-plugin-NAME in a folder.
func In(dir string) (Plugins, error) {
	entries, err := os.ReadDir(dir)
	found := Plugins{}
	for _, e := range entries {
		if name, ok := strings.CutPrefix(e.Name(), prefix); ok && !e.IsDir() {
			found[name] = filepath.Join(dir, e.Name())
		}
	}
	return found, err
}

// Names lists the plugins in order.
func (p Plugins) Names() []string { return slices.Sorted(maps.Keys(p)) }
