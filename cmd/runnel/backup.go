package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/core/secret"
	"github.com/runnelhq/runnel/sdk/client"
)

type backupCommands struct {
	*hub
	asJSON *bool
}

func backupCommand(h *hub) *cobra.Command {
	cmd, asJSON := group("backup", "Back the hub up, and restore it")
	b := backupCommands{h, asJSON}
	plain := func(use, short string, act func(context.Context, *client.Client) error) *cobra.Command {
		return h.command(&cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}, func(ctx context.Context, c *client.Client, _ []string) error { return act(ctx, c) })
	}
	cmd.AddCommand(b.configure(), b.restore(),
		plain("config", "Show where and when backups are made", func(ctx context.Context, c *client.Client) error {
			return b.printConfig(c.BackupConfig(ctx))
		}),
		plain("off", "Make no more backups; those that exist stay", func(ctx context.Context, c *client.Client) error {
			return b.printConfig(c.ConfigureBackup(ctx, client.BackupSettings{}))
		}),
		h.command(&cobra.Command{
			Use: "cron EXPRESSION", Short: `Make backups at set times, such as "0 2 * * *" in UTC; "" for none`, Args: cobra.ExactArgs(1),
		}, func(ctx context.Context, c *client.Client, args []string) error {
			return b.printConfig(c.SetBackupCron(ctx, args[0]))
		}),
		plain("run", "Make a backup now", func(ctx context.Context, c *client.Client) error {
			run, err := c.RunBackup(ctx)
			return b.printRun(run, err, "Made the backup %s (%s).", run.BackupID, sizeOf(run.Bytes))
		}),
		plain("list", "List the backups in the store, newest first", func(ctx context.Context, c *client.Client) error {
			all, err := c.Backups(ctx)
			return printList(all, err, *asJSON, []string{"ID", "CREATED", "SIZE", "OWN", "PROBLEM"}, func(b client.Backup) []string {
				return []string{b.BackupID, timeOf(b.CreatedAt), sizeOf(b.Bytes), yesOrNo(b.Own), b.Problem}
			})
		}),
		plain("history", "List the backups and restores that were tried, newest first", func(ctx context.Context, c *client.Client) error {
			all, err := c.BackupHistory(ctx)
			return printList(all, err, *asJSON, []string{"STARTED", "KIND", "TRIGGER", "NODE", "STATUS", "ID", "MESSAGE"}, func(r client.BackupRun) []string {
				return []string{timeOf(r.StartTime), r.Kind, r.Trigger, r.Node, r.Status, r.BackupID, cmp.Or(r.Error, strings.Join(r.Notes, "; "))}
			})
		}))
	return cmd
}

func (b backupCommands) configure() *cobra.Command {
	var given client.BackupSettings
	cmd := &cobra.Command{
		Use:     "configure [s3://BUCKET/PREFIX | FOLDER]",
		Short:   "Say where backups go, how often, and how many are kept",
		Long:    "Say where backups go, how often, and how many are kept. What is not given stays as it is.",
		Example: "  runnel backup configure s3://bucket/backups --connection lake --interval-hours 6",
		Args:    cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVar(&given.ConnectionID, "connection", "", "the `id` of the s3 connection that leads to the bucket")
	flags.Float64Var(&given.IntervalHours, "interval-hours", 0, "the `hours` between backups; 0 for none by interval")
	flags.IntVar(&given.Retention, "retention", 0, "how many backups are kept (at first 14)")
	return b.command(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		config, err := c.BackupConfig(ctx)
		if err != nil {
			return err
		}
		next := config.BackupSettings
		switch to := cmp.Or(args...); {
		case to == "" && !config.Configured:
			return usageError{errors.New("say where backups go: s3://BUCKET/PREFIX with --connection, or a folder")}
		case strings.Contains(to, "://"):
			next.S3Prefix, next.Path = to, ""
		case to != "":
			next.ConnectionID, next.S3Prefix, next.Path = "", "", b.folder(to)
		}
		next.ConnectionID, next.Retention = cmp.Or(given.ConnectionID, next.ConnectionID), cmp.Or(given.Retention, next.Retention)
		if flags.Changed("interval-hours") || given.IntervalHours != 0 {
			next.IntervalHours = given.IntervalHours
		}
		return b.printConfig(c.ConfigureBackup(ctx, next))
	})
}

// folder makes a path absolute, unless it is a server's.
func (b backupCommands) folder(path string) string {
	if absolute, err := filepath.Abs(path); err == nil && b.server == "" {
		return absolute
	}
	return path
}

func (b backupCommands) restore() *cobra.Command {
	var request client.RestoreRequest
	var s3 client.S3Access
	var keyFile, caFile string
	cmd := &cobra.Command{
		Use:   "restore [ID]",
		Short: "Replace flows, users and secrets by those of a backup",
		Long: "Replace flows, users and secrets by those of a backup. Flows come back stopped.\n" +
			"Give the id of a backup in the configured store, or --from, which also works into an empty data directory.\n" +
			"S3's keys come from AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and are not stored.",
		Example: "  RUNNEL_MASTER_KEY=... runnel backup restore --from s3://bucket/backups --data-dir /var/lib/runnel",
		Args:    cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.From, "from", "", "a folder or an s3:// `URL`; its newest backup is taken, unless it ends in an id")
	flags.BoolVar(&request.Replace, "replace", false, "let --from replace a hub that is not empty")
	flags.StringVar(&keyFile, "key-file", "", "a `file` with the backup's master key, if the hub has another")
	flags.StringVar(&s3.Endpoint, "s3-endpoint", "", "the `URL` of a store other than Amazon's; else AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL")
	flags.StringVar(&s3.Region, "s3-region", "", "the bucket's `region`; else AWS_REGION")
	flags.StringVar(&s3.AccessKey, "s3-access-key", "", "the access key's `id`")
	flags.StringVar(&s3.SecretKey, "s3-secret-key", "", "its `secret`, which a variable keeps out of process listings")
	flags.StringVar(&caFile, "s3-ca", "", "a PEM `file` of the CAs that the store's certificate is checked against")
	flags.BoolVar(&s3.PathStyle, "s3-path-style", true, "with an endpoint, name the bucket in the path and not in the host")
	flags.BoolVar(&s3.UseMachineRole, "use-machine-role", false, "without keys, use the AWS profile or role of the hub's machine")
	return b.command(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		for file, text := range map[*string]*string{&keyFile: &request.MasterKey, &caFile: &s3.CA} {
			if *file != "" {
				data, err := readSmall(*file)
				if *text = string(data); err != nil {
					return err
				}
			}
		}
		switch request.BackupID = cmp.Or(args...); {
		case strings.Contains(request.From, "://"):
			if request.S3 = s3FromEnv(s3); request.S3.AccessKey == "" && !s3.UseMachineRole {
				return usageError{errors.New("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or pass --use-machine-role")}
			}
		case request.From != "":
			request.From = b.folder(request.From)
		case request.BackupID == "":
			return usageError{errors.New("give an id from `runnel backup list`, or --from")}
		}
		run, err := c.Restore(ctx, request)
		if file := b.otherKeyFile(request.MasterKey); err == nil && file != "" {
			run.Notes = append(run.Notes, "this hub has another master key than the backup, and its own backups will need that: save a copy of "+file)
		}
		return b.printRun(run, err, "Restored the backup %s. Its flows are stopped, and everybody must sign in again.", run.BackupID)
	})
}

// otherKeyFile names the data directory's key file, if that is in use and is not the key that was given.
// An empty directory makes its own, of which the user has no copy.
func (h *hub) otherKeyFile(given string) string {
	if given == "" || h.server != "" || os.Getenv("RUNNEL_MASTER_KEY") != "" {
		return ""
	}
	file := filepath.Join(h.dataDir, secret.KeyFile)
	if own, err := os.ReadFile(file); err != nil || strings.TrimSpace(string(own)) == strings.TrimSpace(given) {
		return ""
	}
	return file
}

// s3FromEnv fills in what no flag has given from Amazon's usual variables.
func s3FromEnv(s3 client.S3Access) *client.S3Access {
	s3.Endpoint = cmp.Or(s3.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	s3.Region = cmp.Or(s3.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
	s3.PathStyle = s3.PathStyle && s3.Endpoint != ""
	if s3.AccessKey == "" {
		s3.AccessKey, s3.SessionToken = os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SESSION_TOKEN")
	}
	s3.SecretKey = cmp.Or(s3.SecretKey, os.Getenv("AWS_SECRET_ACCESS_KEY"))
	return &s3
}

func (b backupCommands) printRun(run client.BackupRun, err error, format string, args ...any) error {
	if err == nil && *b.asJSON {
		return printJSON(run)
	}
	for _, note := range run.Notes {
		fmt.Fprintln(os.Stderr, "Note:", printable(note))
	}
	return said(err, format, args...)
}

func (b backupCommands) printConfig(c client.BackupConfig, err error) error {
	if err == nil && *b.asJSON {
		return printJSON(c)
	} else if err != nil || !c.Configured {
		return said(err, "Backups are off. Turn them on with `runnel backup configure`.")
	}
	interval := ""
	if c.IntervalHours > 0 {
		interval = strconv.FormatFloat(c.IntervalHours, 'g', 4, 64) + " h"
	}
	printFields([][2]string{
		{"Store", cmp.Or(c.Path, c.S3Prefix)}, {"Connection", c.ConnectionID}, {"Interval", interval}, {"Cron", c.Cron},
		{"Retention", counted(int64(c.Retention), "backup")}, {"Next", cmp.Or(timeOf(c.NextRunAt), "by hand only")}, {"Last success", timeOf(c.LastSuccessAt)},
	})
	return nil
}
