package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/conformance"
)

func testPluginCommand(asJSON *bool) *cobra.Command {
	var suite conformance.Suite
	var config string
	cmd := &cobra.Command{
		Use:   "test BINARY",
		Short: "Hold a plugin, in any language, to the conformance suite",
		Long: "Hold a plugin, in any language, to the conformance suite. It exits with 1 if a case fails.\n" +
			"Most cases need --config, which says how to seed the source's system and read the sink's back:\n\n" +
			"  source:\n    settings: {path: \"${DIR}/input.jsonl\"}\n    setup: touch \"$DIR/input.jsonl\"\n    seed: cat >> \"$DIR/input.jsonl\"\n" +
			"  sink:\n    settings: {dir: \"${DIR}\"}\n    read: find \"$DIR\" -name '*.jsonl' -exec cat {} +",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if suite.Binary, err = program(args[0]); err == nil && suite.Previous != "" {
				suite.Previous, err = program(suite.Previous)
			}
			if err == nil {
				err = readCommands(config, &suite)
			}
			if err != nil {
				return usageError{err}
			}
			// A frozen plugin must be ended, so an interrupt waits for that.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return testPlugin(ctx, suite, *asJSON)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config, "config", "", "a YAML or JSON `file` that says how to reach the plugin's system")
	flags.StringVar(&suite.Previous, "previous", "", "the `binary` of the last release, whose saved state this one must read")
	flags.StringVar(&suite.Run, "run", "", "run only the cases that match this `pattern`")
	flags.Uint64Var(&suite.Seed, "seed", 1, "the seed of records and choices")
	flags.DurationVar(&suite.Patience, "patience", time.Minute, "how long the plugin may take over one step")
	return cmd
}

func program(path string) (string, error) {
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("there is no plugin at %s: build it, or correct the path", path)
	}
	return filepath.Abs(path)
}

// readCommands does nothing without a path.
func readCommands(path string, into *conformance.Suite) error {
	if path == "" {
		return nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var commands conformance.Commands
	if err := yaml.UnmarshalWithOptions(text, &commands, yaml.Strict()); err != nil {
		// Without the lines around, which may hold a password.
		return fmt.Errorf("%s: %s. A source has settings, setup, seed and discard, and a sink settings, setup, read and ordered",
			path, strings.TrimSpace(yaml.FormatError(err, false, false)))
	}
	if err := commands.Fill(into, filepath.Dir(path)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func testPlugin(ctx context.Context, suite conformance.Suite, asJSON bool) error {
	const line = "%-32s %-12s %s\n"
	headed := asJSON
	report, err := conformance.Run(ctx, suite, func(r conformance.Result) {
		if !headed {
			fmt.Printf(line, "CASE", "RESULT", "PROMISE")
		}
		if headed = true; asJSON {
			return
		} else if r.Outcome == conformance.NotChecked {
			r.Promise = "(" + r.Detail + ")"
		}
		fmt.Printf(line, r.Case, r.Outcome, printable(r.Promise))
	})
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted")
	} else if err != nil {
		return usageError{err}
	}
	failed := report.With(conformance.Failed)
	if asJSON {
		err = printJSON(report)
	} else {
		for _, r := range report.Results {
			if r.Outcome == conformance.Failed {
				fmt.Print("\n", r.Explain())
			}
		}
		fmt.Printf("\n%s %s: %d passed, %d failed, %d not checked\n", printable(report.Plugin), printable(report.Version),
			len(report.With(conformance.Passed)), len(failed), len(report.With(conformance.NotChecked)))
	}
	if len(failed) > 0 {
		err = cmp.Or(err, fmt.Errorf("%s failed; to repeat one, add: --run %s --seed %d", counted(int64(len(failed)), "case"), failed[0], report.Seed))
	}
	return err
}
