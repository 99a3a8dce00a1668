package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/sdk/client"
)

func replayCommand(h *hub, asJSON *bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay NAME",
		Short: "Send a flow's rejected records through it again",
		Long: "Send the kept rejects through the flow as it is now, whether or not it is running. Each arrives once,\n" +
			"and never over a newer value of its key. Those that are rejected again stay in the log.",
		Args: cobra.ExactArgs(1),
	}
	addFlowFlag(cmd)
	// The directory's owner would use the spec that it has, and reject everything again.
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("flow") || h.server != "" {
			return nil
		}
		dataDir, err := filepath.Abs(h.dataDir)
		if err != nil {
			return err
		} else if owner, gone := client.DialOwner(cmd.Context(), dataDir); gone == nil {
			_ = owner.Close()
			return usageError{errors.New("--flow cannot change a flow in a data directory that is in use: " +
				"stop the run first or, on a server, apply the file and leave --flow out")}
		}
		return nil
	}
	return manage(h, cmd, func(ctx context.Context, c *client.Client, name string, _ []string) error {
		r, err := c.Replay(ctx, name)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(r)
		}
		printReplay(r)
		return nil
	})
}

func printReplay(r client.Replay) {
	fmt.Printf("%s replayed\n", counted(r.Replayed, "record"))
	line := func(n int64, text string) {
		if n > 0 {
			fmt.Println(grouped(n), printable(text))
		}
	}
	line(r.Filtered, "dropped by a filter")
	line(r.Superseded, "superseded by a newer value or delete")
	tables := "their tables"
	if len(r.ReloadTables) > 0 {
		tables = strings.Join(r.ReloadTables, ", ")
	}
	line(r.Reloading, "left to a reload of "+tables+", which a stopped flow begins when it next runs")
	for _, reason := range slices.Sorted(maps.Keys(r.RejectsByReason)) {
		line(r.RejectsByReason[reason], "still rejected, for "+reason)
	}
	for _, why := range slices.Sorted(maps.Keys(r.HeldBecause)) {
		line(r.HeldBecause[why], "held in the log, as "+why)
	}
}
