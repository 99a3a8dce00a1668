package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/sdk/client"
)

func storageCommand(h *hub, asJSON *bool) *cobra.Command {
	var to client.StorageLocation
	var reset bool
	cmd := &cobra.Command{
		Use:   "storage",
		Short: "Show or change where the cluster keeps spools, rejects and logs",
		Example: "  runnel cluster storage --connection lake --s3-prefix s3://bucket/runnel\n" +
			"  runnel cluster storage --path /mnt/shared/runnel\n  runnel cluster storage --default",
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.StringVar(&to.ConnectionID, "connection", "", "the `id` of an S3 connection")
	flags.StringVar(&to.S3Prefix, "s3-prefix", "", "where in S3, as a `URL` such as s3://bucket/runnel")
	flags.StringVar(&to.Path, "path", "", "a shared `folder` that every node has at this path")
	flags.BoolVar(&reset, "default", false, "go back to each node's data directory")
	return h.command(cmd, func(ctx context.Context, c *client.Client, _ []string) (err error) {
		var now client.Storage
		switch set := to != (client.StorageLocation{}); {
		case set && reset:
			return usageError{errors.New("--default goes with no location")}
		case set:
			now, err = c.SetStorage(ctx, to)
		case reset:
			now, err = c.ResetStorage(ctx)
		default:
			now, err = c.Storage(ctx)
		}
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(now)
		}
		printStorage(now)
		return nil
	})
}

func printStorage(now client.Storage) {
	where := func(s client.Store) string {
		if s.ConnectionID != "" {
			return printable(s.Folder + ", through the connection " + s.ConnectionID)
		}
		return printable(s.Folder)
	}
	if now.Shared {
		fmt.Printf("Files go to %s.\n", where(now.Store))
	} else {
		fmt.Println("Files go to the data directory of the node that writes them, and are lost with it.")
	}
	if now.Problem != "" {
		fmt.Println("That cannot be used now:", printable(now.Problem))
	}
	for _, old := range now.Former {
		fmt.Printf("Earlier files are still in %s.\n", where(old))
	}
	for _, place := range slices.Sorted(maps.Keys(now.Unmoved)) {
		fmt.Printf("Files yet to move from %s: %d\n", printable(place), now.Unmoved[place])
	}
}
