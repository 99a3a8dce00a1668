package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/sdk/client"
)

// lineageQuestion returns an answer, and that as a table under its header.
type lineageQuestion func(ctx context.Context, c *client.Client, dataset string) (answer any, rows [][]string, err error)

func lineageCommand(h *hub) *cobra.Command {
	var asJSON bool
	var scope client.LineageScope
	cmd := &cobra.Command{
		Use:   "lineage COMMAND",
		Short: "Show where tables and their columns come from, and where they go",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().BoolVar(&asJSON, "json", false, "print JSON")
	add := func(use, short string, args cobra.PositionalArgs, ask lineageQuestion) *cobra.Command {
		sub := &cobra.Command{Use: use, Short: short, Args: args, RunE: func(cmd *cobra.Command, args []string) error {
			return h.connect(cmd.Context(), nil, func(c *client.Client) error {
				answer, rows, err := ask(cmd.Context(), c, cmp.Or(args...))
				if err != nil {
					return err
				} else if asJSON {
					return printJSON(answer)
				}
				t := &table{out: os.Stdout}
				for _, row := range rows {
					err = errors.Join(err, t.add(row...))
				}
				if len(rows) == 1 && len(args) > 0 {
					defer fmt.Fprintln(os.Stderr, "Nothing is recorded; `runnel lineage graph` shows the datasets' ids.")
				}
				return errors.Join(err, t.flush())
			})
		}}
		cmd.AddCommand(sub)
		return sub
	}
	graph := add("graph [ROOT]", "List which datasets have been moved into which", cobra.MaximumNArgs(1),
		func(ctx context.Context, c *client.Client, root string) (any, [][]string, error) {
			scope.Root = root
			return askGraph(ctx, c, scope)
		})
	graph.Flags().IntVar(&scope.Depth, "depth", 0, "how many edges from the root; 0 has no limit")
	graph.Flags().StringVar(&scope.Direction, "direction", "both", "upstream, downstream or both")
	add("columns TABLE", "Show where a table's columns come from", cobra.ExactArgs(1), askColumns)
	add("impact TABLE", "List all that lies downstream of a table", cobra.ExactArgs(1), askImpact)
	return cmd
}

func askGraph(ctx context.Context, c *client.Client, scope client.LineageScope) (any, [][]string, error) {
	graph, err := c.Lineage(ctx, scope)
	rows := [][]string{{"SOURCE", "TARGET", "JOB", "OWNER"}}
	for _, e := range graph.Edges {
		if e.Rejects {
			e.Target += " (rejects)"
		}
		rows = append(rows, []string{e.Source, e.Target, e.Job, e.Owner})
	}
	return graph, rows, err
}

func askColumns(ctx context.Context, c *client.Client, table string) (any, [][]string, error) {
	lineage, err := c.ColumnLineage(ctx, table)
	rows := [][]string{{"COLUMN", "KIND", "FROM", "SOURCE", "JOB"}}
	for _, e := range lineage.Columns {
		rows = append(rows, []string{cmp.Or(e.Column, "-"), e.Kind, cmp.Or(e.SourceColumn, "-"), e.Source, e.Job})
	}
	if lineage.Partial {
		rows = append(rows, []string{"(and more than are kept)"})
	}
	return lineage, rows, err
}

func askImpact(ctx context.Context, c *client.Client, table string) (any, [][]string, error) {
	impact, err := c.Impact(ctx, table)
	rows := [][]string{{"DATASET", "DEPTH", "JOBS"}}
	for _, a := range impact.Affected {
		rows = append(rows, []string{a.ID, strconv.Itoa(a.Depth), strings.Join(a.Jobs, ", ")})
	}
	return impact, rows, err
}
