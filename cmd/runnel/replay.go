package main

import (
	"context"
	"fmt"
	"maps"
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
