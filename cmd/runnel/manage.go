package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/flow"
	"github.com/runnelhq/runnel/sdk/client"
)

// manage makes a command that acts on the flow that its first argument names.
func manage(h *hub, cmd *cobra.Command, act func(ctx context.Context, c *client.Client, name string, rest []string) error) *cobra.Command {
	cmd.ValidArgsFunction = h.flowNames()
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var spec *flow.Spec
		if file, _ := cmd.Flags().GetString("flow"); file != "" {
			if spec, err = h.readSpec(file); err != nil {
				return err
			}
		}
		return h.connect(cmd.Context(), spec, func(c *client.Client) error { return act(cmd.Context(), c, args[0], args[1:]) })
	}
	return cmd
}

func addFlowFlag(cmd *cobra.Command) {
	cmd.Flags().String("flow", "", "the flow's `file`, if its settings have changed since it last ran")
}

func startCommand(h *hub, asJSON *bool) *cobra.Command {
	var req client.StartRequest
	cmd := h.onFlow("start NAME", "Run a saved flow on the server, from where it stopped")
	cmd.Flags().BoolVar(&req.Fresh, "fresh", false, "forget the flow's positions and start over; the target keeps its rows")
	cmd.Flags().BoolVar(&req.AcceptDuplicates, "accept-duplicates", false, acceptDuplicatesUsage)
	cmd.Flags().BoolVar(&req.RejectUncommitted, "reject-uncommitted", false, rejectUncommittedUsage)
	cmd.Flags().StringVar(&req.From, "from", "", "now or historical: where a flow without positions begins, whatever its spec says")
	completeWords(cmd, "from", flow.FromNow, flow.FromHistorical)
	return h.command(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		f, err := c.Start(ctx, args[0], req)
		if err == nil {
			printWarnings(f.Name, f.Warnings)
			f, err = awaitStart(ctx, c, f, time.Now().Add(startWait))
		}
		if err == nil && *asJSON {
			err = printJSON(f)
		} else if err = said(err, "%s is %s, as job %s", f.Name, statusOf(f.JobStatus), f.JobID); f.Phase == engine.PhaseRetrying || f.Phase == engine.PhaseWaiting {
			fmt.Println(printable("Cause: " + f.ErrorMessage))
		}
		if f.Status == engine.Failed {
			return errors.New(printable(f.ErrorMessage))
		}
		return err
	})
}

const (
	acceptDuplicatesUsage  = "go on from the saved positions into a target that is ahead of them, as after a restore"
	rejectUncommittedUsage = "move the rows of a checkpoint that a transactional sink cannot commit to the rejects, and go on"
)

func printWarnings(subject string, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, printable("Warning: "+subject+": "+warning))
	}
}

const startWait = 5 * time.Second

// awaitStart follows a flow through its first moments, in which a wrong password or path shows.
func awaitStart(ctx context.Context, c *client.Client, f client.Flow, deadline time.Time) (_ client.Flow, err error) {
	for err == nil && f.Phase == engine.PhaseStarting && time.Now().Before(deadline) {
		time.Sleep(100 * time.Millisecond)
		f, err = c.Flow(ctx, f.Name)
	}
	return f, err
}

func stopCommand(h *hub) *cobra.Command {
	cmd := &cobra.Command{Use: "stop NAME", Short: "Stop a running flow after a last checkpoint", Args: cobra.ExactArgs(1)}
	return manage(h, cmd, func(ctx context.Context, c *client.Client, name string, _ []string) error {
		f, err := c.Stop(ctx, name)
		if err == nil {
			fmt.Printf("%s is %s\n", printable(name), f.Status)
			warnOfRetention(f, h.where())
		}
		return err
	})
}

// warnOfRetention tells the user of a flow that has stopped what that costs its source.
func warnOfRetention(f client.Flow, where string) {
	if kept := likelyRetention(f); kept != "" {
		fmt.Fprintf(os.Stderr, "Warning: %s, and more with every change until the flow runs again, which can fill the source's disk.\n"+
			"If it is not to run again: runnel flows delete %s %s\n", printable(kept), shellWord(f.Name), where)
	}
}

// likelyRetention supposes that a source which cannot be asked keeps something, unless the flow has never got to read it.
func likelyRetention(f client.Flow) string {
	if f.RetainedError != "" && (f.LastCompletedCheckpointID > 0 || f.ProcessedRows > 0 || len(f.Datasets) > 0) {
		return "the source may keep data for this flow"
	}
	return retentionOf(f)
}

func retentionOf(f client.Flow) string {
	if f.RetainedBytes == nil {
		return ""
	}
	return f.RetainedBy + " retains " + sizeOf(*f.RetainedBytes) + " of write-ahead log (WAL)"
}

func deleteCommand(h *hub) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Forget a stopped flow, and drop its replication slot",
		Long: "Forget a stopped flow's positions and rejected records, and drop what its source keeps for it,\n" +
			"such as a replication slot and a publication. The target keeps its rows.",
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().BoolVar(&force, "force", false, "delete the flow even if its source cannot be reached")
	addFlowFlag(cmd)
	return manage(h, cmd, func(ctx context.Context, c *client.Client, name string, _ []string) error {
		err := c.Delete(ctx, name, force)
		if err == nil {
			fmt.Printf("%s is deleted\n", printable(name))
		}
		return err
	})
}

func resnapshotCommand(h *hub) *cobra.Command {
	var tables []string
	cmd := &cobra.Command{
		Use:   "resnapshot NAME [TABLE...]",
		Short: "Load some or all of a flow's tables again, while the others go on",
		Long: "Load tables again, and remove from their replicas the rows that are gone. Without a table, all are loaded.\n" +
			"A running flow begins at once, and a stopped one when it next runs.",
		Args: cobra.MinimumNArgs(1),
	}
	cmd.Flags().StringArrayVar(&tables, "table", nil, "the same as naming a `table` after the flow")
	return manage(h, cmd, func(ctx context.Context, c *client.Client, name string, named []string) error {
		tables = append(tables, named...)
		f, err := c.Resnapshot(ctx, name, client.ResnapshotRequest{Tables: tables})
		if err != nil {
			return err
		}
		what, when := "every table", "when the flow next runs"
		if len(tables) > 0 {
			what = strings.Join(tables, ", ")
		}
		if f.Status == engine.Running {
			when = "now; `runnel flows show` tells how far that is"
		}
		fmt.Printf("%s reloads %s %s\n", printable(name), printable(what), when)
		return nil
	})
}

func verifyCommand(h *hub, asJSON *bool) *cobra.Command {
	var req client.VerifyRequest
	cmd := &cobra.Command{
		Use:   "verify NAME [TABLE...]",
		Short: "Compare a flow's replicas with its source",
		Long: "Compare a flow's replicas with what its operations make of the source, whether or not it is running.\n" +
			"It prints the keys that differ, and exits with 1 if there are any, or if a table could not be compared.",
		Args: cobra.MinimumNArgs(1),
	}
	cmd.Flags().StringArrayVar(&req.Tables, "table", nil, "the same as naming a `table` after the flow")
	cmd.Flags().IntVar(&req.Limit, "limit", client.DefaultVerifyLimit, "how many keys to print for each table")
	addFlowFlag(cmd)
	return manage(h, cmd, func(ctx context.Context, c *client.Client, name string, named []string) error {
		req.Tables = append(req.Tables, named...)
		v, err := c.Verify(ctx, name, req)
		if err != nil {
			return err
		} else if *asJSON {
			err = printJSON(v)
		} else {
			printVerification(v)
		}
		for _, t := range v.Tables {
			if t.Differing > 0 {
				return errors.Join(err, fmt.Errorf("the target differs from the source; to mend a table: runnel flows resnapshot %s %s %s",
					shellWord(name), shellWord(t.Table), h.where()))
			}
		}
		if !v.Equal {
			return errors.Join(err, errors.New("not every row could be compared"))
		}
		return err
	})
}

func printVerification(v client.Verification) {
	for _, t := range v.Tables {
		outcome := "equal, " + counted(t.SourceRows, "row")
		if t.Skipped != "" {
			outcome = "not compared, as " + t.Skipped
		} else if t.Differing == 0 && !t.Equal {
			outcome = "incomplete, with " + counted(t.SourceRows, "equal row")
		} else if !t.Equal {
			outcome = fmt.Sprintf("differs under %s (%s in the source, %s in the target)", counted(t.Differing, "key"), counted(t.SourceRows, "row"), grouped(t.TargetRows))
		}
		if t.InFlight > 0 {
			outcome += "; changes to " + counted(t.InFlight, "key") + " are in flight"
		}
		fmt.Println(printable(t.Table + ": " + outcome))
		for _, d := range t.Keys {
			line := fmt.Sprintf("  %-10s %s", d.Kind, d.Key)
			if len(d.Columns) > 0 {
				line += " in " + strings.Join(d.Columns, ", ")
			}
			fmt.Println(printable(line))
		}
		if more := t.Differing - int64(len(t.Keys)); more > 0 {
			fmt.Printf("  and %s more; --limit prints them\n", grouped(more))
		}
		if t.UnfitRows > 0 {
			fmt.Printf("  the flow rejects %s of the source, such as: %s\n", counted(t.UnfitRows, "row"), printable(t.UnfitError))
		}
	}
}
