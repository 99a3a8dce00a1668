// Lock prints the plugins.lock of the built-in plugins.
//
//	lock FOLDER [PLATFORM=FOLDER...]
//
// The first folder holds this machine's binaries, which say what they are. Alone, it gives the
// repository's lock, which has no checksums. With each platform's folder it gives a release's.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/runnelhq/runnel/catalog"
)

func main() {
	l, err := lockOf(os.Args[1:])
	if err == nil {
		_, err = os.Stdout.Write(l.Encode())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lock:", err)
		os.Exit(1)
	}
}

func lockOf(args []string) (l catalog.Lock, err error) {
	// Only what the checkout builds: a folder may hold other plugins too.
	programs, _ := filepath.Glob("cmd/runnel-plugin-*")
	if len(args) == 0 || len(programs) == 0 {
		return l, errors.New("usage, in the checkout: lock FOLDER [PLATFORM=FOLDER...]")
	}
	l.Defaults = map[string]string{}
	for _, program := range programs {
		file := filepath.Base(program)
		m, err := catalog.Describe(context.Background(), filepath.Join(args[0], file))
		if err != nil {
			return l, err
		}
		r, binaries := m.Release(), map[string]string{}
		for _, arg := range args[1:] {
			platform, dir, _ := strings.Cut(arg, "=")
			if binaries[platform], err = catalog.DigestOf(filepath.Join(dir, file)); err != nil {
				return l, err
			}
		}
		if r.Builtin = true; len(binaries) > 0 {
			r = r.Built(binaries)
		}
		if err := r.Check(); err != nil {
			return l, err
		}
		l.Defaults[r.Name], l.Releases = r.Version, append(l.Releases, r)
	}
	return l, nil
}
