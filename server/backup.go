package server

import (
	"context"
	"time"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk/client"
)

func (a api) backupRoutes() {
	config := func(ctx context.Context, who iam.Principal, err error) (client.BackupConfig, error) {
		if err != nil {
			return client.BackupConfig{}, err
		}
		return backupConfigOf(a.hub.BackupConfig(ctx, who))
	}
	handle(a, route{"GET /admin/backup/config", "getBackupConfig", "Show where and when backups are made", admin},
		func(ctx context.Context, who iam.Principal, _ *none) (client.BackupConfig, error) {
			return config(ctx, who, nil)
		})
	handle(a, route{"POST /admin/backup/configure", "configureBackup", "Say where backups go, how often, and how many are kept; {} turns them off", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[client.BackupSettings]) (client.BackupConfig, error) {
			to := state.Location{ConnectionID: in.Body.ConnectionID, S3Prefix: in.Body.S3Prefix, Path: in.Body.Path}
			return config(ctx, who, a.hub.ConfigureBackup(ctx, who, to, in.Body.IntervalHours, in.Body.Retention))
		})
	handle(a, route{"POST /admin/backup/cron", "setBackupCron", "Make backups at set times, besides any interval", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[client.BackupCron]) (client.BackupConfig, error) {
			return config(ctx, who, a.hub.SetBackupCron(ctx, who, in.Body.Cron))
		})
	handle(a, route{"POST /admin/backup/run", "runBackup", "Make a backup, and answer once it is whole", admin},
		func(ctx context.Context, who iam.Principal, _ *none) (client.BackupRun, error) {
			run, err := a.hub.RunBackup(ctx, who)
			return backupRunOf(run), err
		})
	handle(a, route{"POST /admin/backup/restore", "restoreBackup", "Replace the state by a backup's; meanwhile other requests get 503, and afterwards all sign in again", admin},
		func(ctx context.Context, who iam.Principal, in *withBody[client.RestoreRequest]) (client.BackupRun, error) {
			run, err := a.hub.Restore(ctx, who, restoreRequestOf(in.Body))
			return backupRunOf(run), err
		})
	handle(a, route{"GET /admin/backup/list", "listBackups", "List the backups in the store, newest first", admin},
		func(ctx context.Context, who iam.Principal, _ *none) ([]client.Backup, error) {
			all, err := a.hub.Backups(ctx, who)
			return showEach(all, backupOf), err
		})
	handle(a, route{"GET /admin/backup/history", "backupHistory", "List the last backups and restores that were tried, newest first", admin},
		func(ctx context.Context, who iam.Principal, _ *none) ([]client.BackupRun, error) {
			all, err := a.hub.BackupHistory(ctx, who)
			return showEach(all, backupRunOf), err
		})
}

func backupConfigOf(c service.BackupConfig, err error) (client.BackupConfig, error) {
	return client.BackupConfig{
		BackupSettings: client.BackupSettings{
			ConnectionID: c.To.ConnectionID, S3Prefix: c.To.S3Prefix, Path: c.To.Path,
			IntervalHours: float64(c.IntervalMs) / float64(time.Hour.Milliseconds()), Retention: c.Keep,
		},
		BackupCron: client.BackupCron{Cron: c.Cron}, Configured: c.Configured(), NextRunAt: c.Next, LastSuccessAt: c.LastSuccess,
	}, err
}

func backupOf(b service.Backup) client.Backup {
	out := client.Backup{BackupID: b.ID, CreatedAt: b.Created.UnixMilli(), Own: b.Own, Bytes: b.Bytes}
	if b.Problem != nil {
		out.Problem = b.Problem.Error()
	}
	return out
}

func backupRunOf(r state.BackupRun) client.BackupRun {
	out := client.BackupRun{
		Kind: "backup", BackupID: r.BackupID, Trigger: r.Trigger, User: r.User, Node: r.Node,
		Status: r.Status, StartTime: r.Start, EndTime: r.End, Bytes: r.Bytes, Error: r.Error, Notes: r.Notes,
	}
	if r.Restore {
		out.Kind = "restore"
	}
	return out
}

func restoreRequestOf(in client.RestoreRequest) service.RestoreRequest {
	r := service.RestoreRequest{BackupID: in.BackupID, From: in.From, MasterKey: in.MasterKey, Replace: in.Replace}
	if s3 := in.S3; s3 != nil {
		r.MachineRole, r.S3 = s3.UseMachineRole, service.S3Access{
			Endpoint: s3.Endpoint, Region: s3.Region, PathStyle: s3.PathStyle, CA: s3.CA,
			AccessKey: s3.AccessKey, SecretKey: s3.SecretKey, SessionToken: s3.SessionToken,
		}
	}
	return r
}
