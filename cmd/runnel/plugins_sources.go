package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/catalog"
	"github.com/runnelhq/runnel/sdk/client"
)

func (p pluginCommands) trust() *cobra.Command {
	var key client.PluginKey
	add := &cobra.Command{Use: "add FILE | KEY", Short: "Trust a minisign public key; for admins", Args: cobra.ExactArgs(1)}
	add.Flags().StringVar(&key.Name, "name", "", "whose key it is")
	return subgroup("trust", "Say whose packages may be installed",
		p.command(add, func(ctx context.Context, c *client.Client, args []string) error {
			text, err := readSmall(args[0])
			if errors.Is(err, fs.ErrNotExist) && strings.HasPrefix(args[0], "RW") {
				text, err = []byte(args[0]), nil
			}
			// Read here, so that a secret key which is given by mistake goes nowhere.
			if err == nil {
				_, key.Key, err = catalog.ParsePublicKey(text)
			}
			if err != nil {
				return usageError{err}
			}
			trusted, err := c.TrustPluginKey(ctx, key)
			return said(err, "Packages that the key %s has signed can be installed.", trusted.ID)
		}),
		p.command(&cobra.Command{Use: "list", Short: "List the trusted keys", Args: cobra.NoArgs}, func(ctx context.Context, c *client.Client, _ []string) error {
			all, err := c.PluginKeys(ctx)
			return printList(all, err, *p.asJSON, []string{"ID", "NAME", "KEY"}, func(k client.PluginKey) []string { return []string{k.ID, k.Name, k.Key} })
		}),
		p.command(&cobra.Command{Use: "remove ID", Short: "Trust a key no more; for admins", Args: cobra.ExactArgs(1)}, func(ctx context.Context, c *client.Client, args []string) error {
			gone, err := c.DistrustPluginKey(ctx, args[0])
			if len(gone.Signed) > 0 {
				printNotes([]string{"what it has signed stays installed: " + strings.Join(gone.Signed, ", ")})
			}
			return said(err, "The key %s is trusted no more.", args[0])
		}))
}

func (p pluginCommands) index() *cobra.Command {
	return subgroup("index", "Say where packages are looked for, or make such a place",
		p.command(&cobra.Command{Use: "add URL | FOLDER", Short: "Look in an index from now on; for admins", Args: cobra.ExactArgs(1)}, func(ctx context.Context, c *client.Client, args []string) error {
			added, err := c.AddPluginIndex(ctx, absolute(args[0]))
			return said(err, "Added %s, which has %s.", added.Location, counted(int64(added.Packages), "package"))
		}),
		p.command(&cobra.Command{Use: "list", Short: "List the indexes", Args: cobra.NoArgs}, func(ctx context.Context, c *client.Client, _ []string) error {
			all, err := c.PluginIndexes(ctx)
			return printList(all, err, *p.asJSON, []string{"LOCATION"}, func(i client.PluginIndex) []string { return []string{i.Location} })
		}),
		p.command(&cobra.Command{Use: "remove URL | FOLDER", Short: "Look in an index no more; for admins", Args: cobra.ExactArgs(1)}, func(ctx context.Context, c *client.Client, args []string) error {
			return said(c.RemovePluginIndex(ctx, absolute(args[0])), "Removed %s.", args[0])
		}),
		&cobra.Command{
			Use: "build FOLDER", Short: "List the packages that are in a folder in its " + catalog.IndexFile, Args: cobra.ExactArgs(1),
			RunE: func(_ *cobra.Command, args []string) error { return buildIndex(args[0]) },
		})
}

func buildIndex(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return usageError{err}
	}
	var files []string
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ".tar.gz") && !strings.HasPrefix(e.Name(), ".") {
			files = append(files, e.Name())
		}
	}
	added, err := catalog.AddToIndex(dir, files...)
	if err != nil {
		return fmt.Errorf("the index is as it was: %w", err)
	}
	return said(nil, "%s has %s, of which %d are new in its %s.", dir, counted(int64(len(files)), "package"), len(added), catalog.IndexFile)
}
