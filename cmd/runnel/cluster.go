package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/sdk/client"
)

func clusterCommand(h *hub) *cobra.Command {
	cmd, asJSON := group("cluster", "Show the cluster, and manage its nodes")
	nodeNames := h.completer(func(ctx context.Context, c *client.Client) (names []string, err error) {
		t, err := c.Topology(ctx)
		for _, n := range t.Nodes {
			names = append(names, n.Name)
		}
		return names, err
	})
	onNode := func(verb, short, done string, act func(context.Context, *client.Client, string) (client.Node, error)) *cobra.Command {
		return h.command(&cobra.Command{Use: verb + " NODE", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: nodeNames},
			func(ctx context.Context, c *client.Client, args []string) error {
				node, err := act(ctx, c, args[0])
				if err == nil && *asJSON {
					return printJSON(node)
				}
				return said(err, done, node.Name)
			})
	}
	var lines int
	log := h.command(&cobra.Command{Use: "log NODE", Short: "Show the end of a node's own log", Args: cobra.ExactArgs(1), ValidArgsFunction: nodeNames},
		func(ctx context.Context, c *client.Client, args []string) error {
			tail, err := c.NodeLog(ctx, args[0], lines)
			if err == nil && *asJSON {
				return printJSON(tail)
			}
			for _, line := range tail.Lines {
				fmt.Println(printable(line))
			}
			return err
		})
	log.Flags().IntVar(&lines, "lines", 200, "how many, up to 2000")
	cmd.AddCommand(clusterStatusCommand(h, asJSON), log, maintenanceCommand(h, asJSON), recoverCommand(h), storageCommand(h, asJSON),
		onNode("drain", "Move a node's work to others, and wait for that", "Node %s is drained. It takes no work until `runnel cluster undrain`.", drainNode),
		onNode("undrain", "Let a drained node take work again", "Node %s takes work again.",
			func(ctx context.Context, c *client.Client, name string) (client.Node, error) {
				return c.UndrainNode(ctx, name)
			}),
		onNode("leave", "Have a running node hand on its work, leave the cluster and exit", "Node %s has left the cluster.", leaveNode),
		onNode("remove", "Remove a dead node", "Node %s is removed.",
			func(ctx context.Context, c *client.Client, name string) (client.Node, error) {
				return c.RemoveNode(ctx, name)
			}))
	return cmd
}

func clusterStatusCommand(h *hub, asJSON *bool) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Aliases: []string{"topology", "nodes"}, Short: "Show the nodes, the leader and the quorum", Args: cobra.NoArgs}
	return h.command(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		t, err := c.Topology(ctx)
		if err == nil && *asJSON {
			return printJSON(t)
		}
		err = printList(t.Nodes, err, false, []string{"NODE", "ROLES", "STATUS", "JOBS", "LAG", "VERSION", "ADDRESS"}, func(n client.Node) []string {
			lag := "-"
			if n.RaftLag != nil {
				lag = strconv.FormatUint(*n.RaftLag, 10)
			}
			if n.Leader {
				n.Status += ", leader"
			}
			return []string{n.Name, strings.Join(n.Roles, ","), n.Status, strconv.Itoa(n.Jobs), lag, cmp.Or(n.Version, "-"), cmp.Or(n.Address, "-")}
		})
		if t.Maintenance {
			fmt.Println("\n" + maintenanceText[true])
		}
		if t.Warning != "" {
			fmt.Printf("\nWarning: %s.\n", printable(t.Warning))
		}
		return err
	})
}

var maintenanceText = map[bool]string{true: "Maintenance mode is on: new jobs are refused.", false: "Maintenance mode is off."}

func maintenanceCommand(h *hub, asJSON *bool) *cobra.Command {
	cmd := &cobra.Command{
		Use: "maintenance [on|off]", Short: "Show or set whether new jobs are refused",
		ValidArgs: []string{"on", "off"}, Args: cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
	}
	return h.command(cmd, func(ctx context.Context, c *client.Client, args []string) (err error) {
		var mode client.Maintenance
		if len(args) == 0 {
			mode, err = c.Maintenance(ctx)
		} else {
			mode, err = c.SetMaintenance(ctx, args[0] == "on")
		}
		if err == nil && *asJSON {
			return printJSON(mode)
		}
		return said(err, "%s", maintenanceText[mode.Enabled])
	})
}

func drainNode(ctx context.Context, c *client.Client, name string) (client.Node, error) {
	node, err := c.DrainNode(ctx, name)
	for err == nil && node.Status == client.NodeDraining {
		time.Sleep(250 * time.Millisecond)
		var t client.Topology
		t, err = c.Topology(ctx)
		i := slices.IndexFunc(t.Nodes, func(n client.Node) bool { return n.ID == node.ID })
		if i < 0 {
			break
		}
		node = t.Nodes[i]
	}
	return node, err
}

func leaveNode(ctx context.Context, c *client.Client, name string) (client.Node, error) {
	node, err := c.LeaveNode(ctx, name)
	if err == nil && node.Status != client.NodeRemoved {
		err = fmt.Errorf("node %s has not left yet: it is %s, with %s. Follow it with `runnel cluster status` and `runnel cluster log %[1]s`, "+
			"or call it off with `runnel cluster undrain %[1]s`", node.Name, node.Status, counted(int64(node.Jobs), "job"))
	}
	return node, err
}

func recoverCommand(h *hub) *cobra.Command {
	const effect = "The node in --data-dir, which must be stopped, becomes a cluster of its own. What the others decided without it is lost,\n" +
		"every flow is stopped, and the other nodes can come back only with empty data directories."
	var sure bool
	cmd := &cobra.Command{
		Use: "recover", Short: "Go on from one stopped node, after most masters are lost for good", Args: cobra.NoArgs,
		Long: "Go on from one stopped node, after most masters are lost for good.\n" + effect,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("server") {
				return usageError{errors.New("recover works on a stopped node's files: run it on that machine, with --data-dir and without --server")}
			} else if !sure {
				return usageError{errors.New("recover cannot be undone. " + effect + "\nStop every node, choose the one with the least lag, and pass --yes")}
			}
			log, err := h.logger(os.Stderr)
			if err != nil {
				return err
			}
			s, err := h.start(cmd.Context(), service.Options{Log: log})
			if err != nil {
				return err
			}
			dropped, err := s.Recover(cmd.Context())
			slices.Sort(dropped)
			return said(err, "This node is now a cluster of its own, without %s. Start it as a master, join new nodes to it, and start the flows again.",
				strings.Join(dropped, ", "))
		},
	}
	cmd.Flags().BoolVar(&sure, "yes", false, "do it")
	return cmd
}
