package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/sdk/client"
)

func flowsCommand(h *hub) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "flows COMMAND",
		Short: "Validate flow files, and manage flows, whether or not they are running",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(&cobra.Command{
		Use:   "validate FILE...",
		Short: "Check flow files, without reaching their sources or targets",
		Args:  cobra.MinimumNArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return validateAll(cmd.Context(), h, args, asJSON) },
	}, &cobra.Command{
		Use:   "list",
		Short: "List the flows of the data directory",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return h.connect(cmd.Context(), nil, func(c *client.Client) error { return listFlows(cmd.Context(), c, asJSON) })
		},
	}, &cobra.Command{
		Use:   "show NAME",
		Short: "Show a flow and its current or last run",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return h.connect(cmd.Context(), nil, func(c *client.Client) error { return showFlow(cmd.Context(), c, args[0], asJSON) })
		},
	}, rejectsCommand(h, &asJSON), stopCommand(h), deleteCommand(h), resnapshotCommand(h), verifyCommand(h, &asJSON))
	return cmd
}

// validateAll reports the problems of every file, not only the first's.
func validateAll(ctx context.Context, h *hub, paths []string, asJSON bool) error {
	var all flow.Problems
	for _, path := range paths {
		err := validate(ctx, h, path)
		problems, invalid := errors.AsType[flow.Problems](err)
		if err != nil && !invalid {
			return err
		}
		all = append(all, problems...)
		if asJSON {
			listed := []map[string]any{}
			for _, p := range problems {
				listed = append(listed, map[string]any{"line": p.Line, "field": p.Field, "error": p.Message})
			}
			if err := printJSON(map[string]any{"file": path, "valid": !invalid, "problems": listed}); err != nil {
				return err
			}
		} else if !invalid {
			fmt.Printf("%s is valid\n", path)
		}
	}
	if len(all) == 0 {
		return nil
	}
	return all
}

func validate(ctx context.Context, h *hub, path string) error {
	log, err := h.logger(os.Stderr)
	if err != nil {
		return err
	}
	spec, err := h.readSpec(path)
	if err != nil {
		return err
	}
	s, err := h.start(ctx, service.Options{Spec: spec, Log: log, Console: io.Discard})
	if err != nil {
		return err
	}
	prepared, err := s.Prepare(ctx, spec)
	if err == nil {
		prepared.Close()
	}
	return err
}

func listFlows(ctx context.Context, c *client.Client, asJSON bool) error {
	flows, err := c.Flows(ctx)
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(flows)
	}
	t := &table{out: os.Stdout}
	err = t.add("NAME", "STATUS", "ROWS", "REJECTED", "LAG", "RETAINED", "PIPELINE")
	for _, f := range flows {
		retained := "-"
		if f.RetainedBytes != nil {
			retained = sizeOf(*f.RetainedBytes)
		} else if f.RetainedError != "" {
			retained = "unknown"
		}
		err = errors.Join(err, t.add(f.Name, statusOf(f), grouped(f.TotalProcessedRows), grouped(f.TotalRejectedRows),
			lagOf(f.JobStatus), retained, f.Source+" -> "+f.Sink))
	}
	return errors.Join(err, t.flush())
}

func statusOf(f client.Flow) string {
	notes := tablesOf(f.JobStatus)
	if f.Phase != "" {
		notes = append([]string{f.Phase}, notes...)
	}
	if len(notes) == 0 {
		return f.Status
	}
	return f.Status + " (" + strings.Join(notes, ", ") + ")"
}

func showFlow(ctx context.Context, c *client.Client, name string, asJSON bool) error {
	f, err := c.Flow(ctx, name)
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(f)
	}
	for _, line := range [][2]string{
		{"Name", f.Name}, {"Status", statusOf(f)}, {"Source", f.Source}, {"Sink", f.Sink},
		{"Started", timeOf(f.StartTime)}, {"Ended", timeOf(f.EndTime)}, {"This run", countsOf(f.JobStatus)},
		{"All runs", counted(f.TotalProcessedRows, "row") + ", " + grouped(f.TotalRejectedRows) + " rejected"},
		{"Kept rejects", grouped(f.KeptRejects)}, {"Lag", lagOf(f.JobStatus)},
		{"Checkpoint", strconv.FormatUint(f.LastCompletedCheckpointID, 10)}, {"Retries", grouped(f.RetryCount)},
		{"Retained", cmp.Or(retentionOf(f), f.RetainedError)}, {"Error", f.ErrorMessage}, {"Error sink", f.ErrorSinkError},
	} {
		if line[1] != "" {
			fmt.Printf("%-13s %s\n", line[0]+":", printable(line[1]))
		}
	}
	label := "Tables:"
	for _, d := range f.Datasets {
		line := d.Name + ": " + d.State
		if d.Diverged {
			line += ", diverged"
		}
		if d.Message != "" {
			line += ": " + d.Message
		}
		fmt.Printf("%-13s %s\n", label, printable(line))
		label = ""
	}
	return nil
}

func timeOf(ms int64) string {
	if ms == 0 {
		return ""
	}
	return time.UnixMilli(ms).Format(time.RFC3339)
}
