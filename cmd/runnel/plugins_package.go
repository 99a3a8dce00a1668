package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/catalog"
	"github.com/runnelhq/runnel/conformance"
	"github.com/runnelhq/runnel/sdk/trust"
)

const keyPasswordVariable = "RUNNEL_KEY_PASSWORD"

func keygenCommand() *cobra.Command {
	var noPassword bool
	cmd := &cobra.Command{
		Use:   "keygen [NAME]",
		Short: "Make a minisign key to sign packages with",
		Long: "Make a minisign key to sign packages with, as NAME.key and NAME.pub. NAME is plugins unless given.\n" +
			"The secret one's password comes from " + keyPasswordVariable + ", a prompt or stdin.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return keygen(append(args, "plugins")[0], noPassword) },
	}
	cmd.Flags().BoolVar(&noPassword, "no-password", false, "leave the secret key unencrypted, for a store of secrets that guards it")
	return cmd
}

func keygen(name string, noPassword bool) (err error) {
	name = strings.TrimSuffix(name, ".key")
	for _, path := range []string{name + ".key", name + ".pub"} {
		if _, err := os.Lstat(path); err == nil {
			return usageError{fmt.Errorf("%s exists, and is left as it is: give another name", path)}
		}
	}
	password := os.Getenv(keyPasswordVariable)
	if noPassword {
		password = ""
	} else if password == "" {
		if password, err = askNewPassword("A password for the secret key"); err != nil {
			return err
		} else if password == "" {
			return usageError{errors.New("the password is empty; if you mean that, pass --no-password")}
		}
	}
	public, secret, id, err := catalog.NewKey(password)
	if err == nil {
		err = errors.Join(os.WriteFile(name+".key", secret, 0o600), os.WriteFile(name+".pub", public, 0o644))
	}
	return said(err, "Wrote the key %s. Keep %s.key to yourself, and give operators %[2]s.pub for `runnel plugins trust add`.", id, name)
}

type packaging struct {
	key, index, out, config, report string
	unsigned                        bool
}

func packageCommand() *cobra.Command {
	var p packaging
	cmd := &cobra.Command{
		Use:   "package [PLATFORM=]BINARY...",
		Short: "Make and sign a package of a plugin, and add it to an index",
		Long: "Make and sign a package of a plugin, and add it to an index. Give a binary for each platform; one must run here.\n" +
			"That one says the name, the version and the config schemas, and is held to the conformance suite, whose report\n" +
			"goes into the package. The key's password comes from " + keyPasswordVariable + ", a prompt or stdin.",
		Example: "  runnel plugins package runnel-plugin-acme --config conformance.yaml --key plugins.key --index index/",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return p.run(ctx, args)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&p.key, "key", "", "the `file` of the secret key that signs it")
	flags.BoolVar(&p.unsigned, "unsigned", false, "sign nothing; only an admin can install that, with --allow-unsigned")
	flags.StringVar(&p.index, "index", "", "the `folder` of an index to write it to, and to list it in; it is made if need be")
	flags.StringVar(&p.out, "out", "", "the `folder` to write it to, without an index (default .)")
	flags.StringVar(&p.config, "config", "", "a `file` as for the command test; without it, few cases are checked")
	flags.StringVar(&p.report, "report", "", "a `file` with what the command test printed with --json, in place of a new run")
	return cmd
}

func (p packaging) run(ctx context.Context, args []string) error {
	switch {
	case (p.key == "") != p.unsigned:
		return usageError{errors.New("give either --key FILE, which `runnel plugins keygen` makes, or --unsigned")}
	case p.index != "" && p.out != "", p.config != "" && p.report != "":
		return usageError{errors.New("--out goes with no --index, and --report with no --config")}
	case catalog.IsURL(p.index):
		return usageError{errors.New("--index is a folder here; copy that to the web server afterwards")}
	}
	binaries, err := binariesByPlatform(args)
	if err != nil {
		return usageError{err}
	}
	signer, err := p.signer()
	if err != nil {
		return usageError{err}
	}
	native := cmp.Or(binaries[catalog.Platform], binaries[catalog.AnyPlatform])
	m, err := catalog.Describe(ctx, native)
	if err != nil {
		return err
	} else if err := m.Release().Check(); err != nil {
		return usageError{fmt.Errorf("%w; set that in its sdk.Connector", err)}
	} else if m.Conformance, err = p.cases(ctx, native, m); err != nil {
		return err
	}
	path, err := p.write(ctx, m, binaries, signer)
	if err != nil {
		return err
	}
	signed := "unsigned"
	if signer != nil {
		signed = "signed by " + signer.ID()
	}
	fmt.Printf("Wrote %s: %s; conformance: %s.\n", path, signed, m.Release().Conformance)
	if p.index == "" {
		return nil
	}
	_, err = catalog.AddToIndex(p.index, filepath.Base(path))
	return said(err, "It is listed in %s.", filepath.Join(p.index, catalog.IndexFile))
}

func binariesByPlatform(args []string) (map[string]string, error) {
	binaries := map[string]string{}
	for _, arg := range args {
		platform, path, named := strings.Cut(arg, "=")
		if _, err := os.Stat(arg); err == nil || !named {
			platform, path = "", arg
		}
		path, err := program(path)
		if err != nil {
			return nil, err
		}
		found, err := catalog.PlatformOf(path)
		if platform = strings.Replace(cmp.Or(platform, found), "/", "-", 1); platform == "" {
			return nil, err
		} else if found != "" && found != catalog.AnyPlatform && found != platform {
			return nil, fmt.Errorf("%s is built for %s, not %s", path, found, platform)
		} else if binaries[platform] != "" {
			return nil, fmt.Errorf("%s and %s are both for %s", binaries[platform], path, platform)
		}
		binaries[platform] = path
	}
	if binaries[catalog.Platform]+binaries[catalog.AnyPlatform] == "" {
		return nil, fmt.Errorf("add the binary for this machine, %s, which is asked what the plugin is", catalog.Platform)
	}
	return binaries, nil
}

func (p packaging) signer() (*catalog.Signer, error) {
	if p.unsigned {
		return nil, nil
	}
	file, err := readSmall(p.key)
	if err != nil {
		return nil, err
	}
	signer, err := catalog.OpenKey(file, func() (string, error) {
		if password := os.Getenv(keyPasswordVariable); password != "" {
			return password, nil
		}
		return askPassword("The password of " + p.key)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.key, err)
	}
	return signer, nil
}

// cases keeps only outcomes: a report's details may show the author's own systems.
func (p packaging) cases(ctx context.Context, binary string, m catalog.Manifest) (cases []catalog.Case, err error) {
	var report conformance.Report
	if suite := (conformance.Suite{Binary: binary, Seed: 1}); p.report != "" {
		var text []byte
		if text, err = readSmall(p.report); err == nil && json.Unmarshal(catalog.PlainText(text), &report) != nil {
			err = fmt.Errorf("%s is no report of `runnel plugins test --json`", p.report)
		}
	} else if err = readCommands(p.config, &suite); err == nil {
		report, err = conformance.Run(ctx, suite, func(conformance.Result) {})
	}
	if err != nil {
		return nil, usageError{err}
	} else if report.Plugin != m.Name || report.Version != m.Version || len(report.Results) == 0 {
		return nil, usageError{fmt.Errorf("the report is of %q %q, not of %s", report.Plugin, report.Version, m.Release())}
	} else if failed := report.With(conformance.Failed); len(failed) > 0 {
		return nil, fmt.Errorf("no package was made, as these cases fail: %s. `runnel plugins test` says why", strings.Join(failed, ", "))
	}
	for _, r := range report.Results {
		cases = append(cases, catalog.Case{Case: r.Case, Outcome: string(r.Outcome)})
	}
	return cases, nil
}

// write puts the package in its place in one step, unless that would change a version which an index lists.
func (p packaging) write(ctx context.Context, m catalog.Manifest, binaries map[string]string, signer *catalog.Signer) (path string, err error) {
	dir := cmp.Or(p.index, p.out, ".")
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	listed, err := catalog.ReadIndex(ctx, dir, trust.Policy{})
	if err != nil && p.index != "" && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	draft, err := os.CreateTemp(dir, ".package-")
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	made, err := catalog.Pack(draft, m, binaries, signer)
	if err := errors.Join(err, draft.Chmod(0o644), draft.Sync(), draft.Close()); err != nil {
		return "", err
	} else if _, err := catalog.Listed(listed, made); err != nil {
		return "", err
	}
	path = filepath.Join(dir, made.FileName())
	return path, os.Rename(draft.Name(), path)
}
