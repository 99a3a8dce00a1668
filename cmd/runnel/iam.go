package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/sdk/client"
)

// iamCommands makes the commands under `runnel iam`.
type iamCommands struct {
	*hub
	asJSON bool
}

func iamCommand(h *hub) *cobra.Command {
	m := &iamCommands{hub: h}
	cmd := parentOf("iam", "Manage users, groups, policies, access keys, and the keys for stored secrets",
		m.users(), m.groups(), m.policies(), m.accessKeys(), m.kms(), m.whoami(), m.changePassword(), m.resetPassword())
	cmd.PersistentFlags().BoolVar(&m.asJSON, "json", false, "print JSON")
	return cmd
}

func parentOf(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name + " COMMAND", Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(children...)
	return cmd
}

// command takes the arguments that use names.
func (m *iamCommands) command(use, short string, act func(ctx context.Context, c *client.Client, args []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " ")), RunE: func(cmd *cobra.Command, args []string) error {
		return m.connect(cmd.Context(), nil, func(c *client.Client) error { return act(cmd.Context(), c, args) })
	}}
}

// done says what a change did, unless it failed.
func (m *iamCommands) done(err error, format string, args ...any) error {
	if err == nil && !m.asJSON {
		fmt.Println(printable(fmt.Sprintf(format, args...)))
	}
	return err
}

// iamTable prints one kind of item, which is made from a New.
type iamTable[New, Item any] struct {
	*iamCommands
	directory func(*client.Client) client.Directory[New, Item]
	header    []string
	rows      func(Item) [][]string
}

func (t iamTable[New, Item]) all(items []Item, err error) error {
	if err != nil {
		return err
	} else if t.asJSON {
		return printJSON(items)
	}
	rows := [][]string{t.header}
	for _, item := range items {
		rows = append(rows, t.rows(item)...)
	}
	out := table{out: os.Stdout}
	for _, row := range rows {
		if err := out.add(row...); err != nil {
			return err
		}
	}
	return out.flush()
}

func (t iamTable[New, Item]) one(item Item, err error) error {
	if err == nil && t.asJSON {
		return printJSON(item)
	}
	return t.all([]Item{item}, err)
}

func (t iamTable[New, Item]) list(short string) *cobra.Command {
	return t.command("list", short, func(ctx context.Context, c *client.Client, _ []string) error {
		return t.all(t.directory(c).List(ctx))
	})
}

func (t iamTable[New, Item]) show(argument, short string) *cobra.Command {
	return t.command("show "+argument, short, func(ctx context.Context, c *client.Client, args []string) error {
		return t.one(t.directory(c).Get(ctx, args[0]))
	})
}

func (t iamTable[New, Item]) delete(argument, short string) *cobra.Command {
	return t.command("delete "+argument, short, func(ctx context.Context, c *client.Client, args []string) error {
		return t.done(t.directory(c).Delete(ctx, args[0]), "Deleted %s.", args[0])
	})
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
