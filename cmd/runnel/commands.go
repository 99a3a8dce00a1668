package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/sdk/client"
)

// group returns a command that holds others, and whether those are to print JSON.
func group(name, short string) (cmd *cobra.Command, asJSON *bool) {
	cmd = subgroup(name, short)
	return cmd, cmd.PersistentFlags().Bool("json", false, "print JSON")
}

// subgroup returns a command that holds others, within a group.
func subgroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name + " COMMAND", Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// command makes cmd act through a client of its hub.
func (h *hub) command(cmd *cobra.Command, act func(ctx context.Context, c *client.Client, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return h.connect(cmd.Context(), nil, func(c *client.Client) error { return act(cmd.Context(), c, args) })
	}
	return cmd
}

// completer offers what list gives as a command's first argument.
func (h *hub) completer(list func(context.Context, *client.Client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) > 0 || flagsFromEnv(cmd.Flags()) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		h.chooseServer(cmd.Flags())
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		_ = h.connect(ctx, nil, func(c *client.Client) (err error) { // a shell has no place for an error
			names, err = list(ctx, c)
			return err
		})
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func completeWords(cmd *cobra.Command, flag string, words ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

func printJSON(v any) error {
	enc := json.NewEncoder(os.Stdout)
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

// printList prints the outcome of a listing, as JSON or as a table.
func printList[T any](list []T, err error, asJSON bool, header []string, row func(T) []string) error {
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(list)
	}
	t := &table{out: os.Stdout}
	err = t.add(header...)
	for _, item := range list {
		err = errors.Join(err, t.add(row(item)...))
	}
	return errors.Join(err, t.flush())
}

// printFields prints those of some labelled values that are set.
func printFields(fields [][2]string) {
	for _, field := range fields {
		if label := field[0]; field[1] != "" {
			if label != "" {
				label += ":"
			}
			fmt.Printf("%-13s %s\n", label, printable(field[1]))
		}
	}
}

// said prints what was done, unless that failed.
func said(err error, format string, args ...any) error {
	if err == nil {
		fmt.Println(printable(fmt.Sprintf(format, args...)))
	}
	return err
}
