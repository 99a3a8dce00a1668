package main

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/catalog"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/sdk"
)

//go:embed all:scaffold
var scaffold embed.FS

const (
	sdkModule = "github.com/runnelhq/runnel"
	// goVersion is the least that the SDK builds with.
	goVersion = "1.26.0"
)

func newPluginCommand() *cobra.Command {
	var dir, sdkPath string
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Write a Go module with a working source and sink, and their conformance test",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return newPlugin(args[0], cmp.Or(dir, "runnel-plugin-"+args[0]), sdkPath)
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "the `folder` to make (default runnel-plugin-NAME)")
	cmd.Flags().StringVar(&sdkPath, "sdk", "", "the `path` of a Runnel checkout to build against, in place of this release")
	return cmd
}

func newPlugin(name, dir, sdkPath string) error {
	builtin, _ := catalog.Builtin()
	if !sdk.ValidName(name) {
		return usageError{fmt.Errorf("%q cannot name a plugin: use lower-case letters, digits and \"-\", and begin with a letter", name)}
	} else if builtin[name] != "" || flow.IsSpelling(name) {
		return usageError{fmt.Errorf("flows already mean another connector by the type %q: choose another name", name)}
	}
	if entries, err := os.ReadDir(dir); len(entries) > 0 {
		return usageError{fmt.Errorf("%s is not empty: name another folder with --dir", dir)}
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return usageError{err}
	}
	files, err := moduleFiles(name, sdkPath)
	if err != nil {
		return err
	}
	templates, _ := scaffold.ReadDir("scaffold")
	for _, t := range templates {
		text, _ := scaffold.ReadFile("scaffold/" + t.Name())
		files[strings.TrimSuffix(t.Name(), ".tmpl")] = bytes.ReplaceAll(text, []byte("PLUGIN"), []byte(name))
	}
	err = os.MkdirAll(dir, 0o777)
	for file, text := range files {
		err = cmp.Or(err, os.WriteFile(filepath.Join(dir, file), text, 0o666)) //nolint:gosec // source code, under the user's umask
	}
	if err != nil {
		return err
	}
	build := "go build && go test"
	if files["go.sum"] == nil {
		build = "go mod tidy && " + build
	}
	fmt.Printf("Wrote %s. Next:\n  cd %s\n  %s\n  runnel run flow.yaml --plugin ./runnel-plugin-%s --until-idle\n", dir, shellWord(dir), build, name)
	return nil
}

// released matches the version of a tagged build, which Go can fetch.
var released = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[a-z]+\.?\d*)?$`)

// moduleFiles returns go.mod and, for a checkout, its go.sum.
func moduleFiles(name, sdkPath string) (map[string][]byte, error) {
	module := "module runnel-plugin-" + name + "\n"
	if sdkPath == "" && released.MatchString(version()) {
		return map[string][]byte{"go.mod": fmt.Appendf(nil, "%s\ngo %s\n\nrequire %s %s\n", module, goVersion, sdkModule, version())}, nil
	}
	fix := fmt.Errorf("--sdk %s is no checkout of Runnel", sdkPath)
	if sdkPath == "" {
		// `make build` puts the program in the checkout's bin.
		program, _ := os.Executable()
		sdkPath, fix = filepath.Dir(filepath.Dir(program)), errors.New("this build of Runnel is no release, so name its checkout with --sdk PATH")
	}
	sdkPath, _ = filepath.Abs(sdkPath)
	mod, _ := os.ReadFile(filepath.Join(sdkPath, "go.mod"))
	sums, err := os.ReadFile(filepath.Join(sdkPath, "go.sum"))
	requirements, ours := bytes.CutPrefix(mod, []byte("module "+sdkModule+"\n"))
	if err != nil || !ours {
		return nil, usageError{fix}
	}
	// With the checkout's own requirements it builds at once. `go mod tidy` drops those that it does not use.
	mod = fmt.Appendf(nil, "%s%s\nrequire %s v0.0.0\n\nreplace %[3]s => %q\n", module, requirements, sdkModule, sdkPath)
	return map[string][]byte{"go.mod": mod, "go.sum": sums}, nil
}
