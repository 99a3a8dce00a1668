package client

import (
	"context"
	"net/http"
)

// BackupSettings say where backups go, how often, and how many are kept. With neither a
// connection nor a path, backups are turned off.
type BackupSettings struct {
	ConnectionID  string  `json:"connectionId,omitempty" doc:"An s3 connection"`
	S3Prefix      string  `json:"s3Prefix,omitempty" doc:"Such as s3://bucket/backups"`
	Path          string  `json:"path,omitempty" doc:"A folder that every node sees, in place of S3"`
	IntervalHours float64 `json:"intervalHours,omitempty" doc:"0 for no backups by interval"`
	Retention     int     `json:"retention,omitempty" doc:"How many of this cluster's backups are kept; 14 by default"`
}

// BackupCron sets the cron expression.
type BackupCron struct {
	Cron string `json:"cron" doc:"Five fields, in UTC unless CRON_TZ=ZONE comes first; empty for none"`
}

// BackupConfig is the settings, and what follows from them. Times are epoch ms.
type BackupConfig struct {
	BackupSettings
	BackupCron
	Configured    bool  `json:"configured"`
	NextRunAt     int64 `json:"nextRunAt,omitempty"`
	LastSuccessAt int64 `json:"lastSuccessAt,omitempty"`
}

// Backup is a backup in the store.
type Backup struct {
	BackupID  string `json:"backupId"`
	CreatedAt int64  `json:"createdAt"`
	Own       bool   `json:"own" doc:"This cluster made it, so its retention applies"`
	Bytes     int64  `json:"bytes"`
	Problem   string `json:"problem,omitempty" doc:"Why this cluster cannot read it"`
}

// BackupRun is one try at a backup, or at a restore.
type BackupRun struct {
	Kind      string   `json:"kind" enum:"backup,restore"`
	BackupID  string   `json:"backupId"`
	Trigger   string   `json:"trigger" enum:"manual,interval,cron,retry"`
	User      string   `json:"user,omitempty"`
	Node      string   `json:"node"`
	Status    string   `json:"status" enum:"RUNNING,COMPLETED,FAILED,INTERRUPTED"`
	StartTime int64    `json:"startTime"`
	EndTime   int64    `json:"endTime,omitempty"`
	Bytes     int64    `json:"bytes,omitempty"`
	Error     string   `json:"error,omitempty"`
	Notes     []string `json:"notes,omitempty"`
}

// RestoreRequest names a backup: by its id in the configured store, or by From.
type RestoreRequest struct {
	BackupID  string    `json:"backupId,omitempty" doc:"With from, the default is the newest"`
	From      string    `json:"from,omitempty" doc:"s3://bucket/prefix, or a folder of the node that answers; it may end in a backup's id"`
	S3        *S3Access `json:"s3,omitempty" doc:"How to reach from; it is not stored"`
	MasterKey string    `json:"masterKey,omitempty" doc:"The master key that the backup was made under, if this cluster has another; it is not stored"`
	Replace   bool      `json:"replace,omitempty" doc:"Lets from replace a cluster that has flows or connections"`
}

// S3Access is the way into an S3 store.
type S3Access struct {
	Endpoint       string `json:"endpoint,omitempty"`
	Region         string `json:"region,omitempty"`
	AccessKey      string `json:"accessKey,omitempty"`
	SecretKey      string `json:"secretKey,omitempty"`
	SessionToken   string `json:"sessionToken,omitempty"`
	PathStyle      bool   `json:"pathStyle,omitempty"`
	CA             string `json:"ca,omitempty" doc:"PEM text"`
	UseMachineRole bool   `json:"useMachineRole,omitempty"`
}

// BackupConfig returns the settings of backups.
func (c *Client) BackupConfig(ctx context.Context) (BackupConfig, error) {
	return ask[BackupConfig](ctx, c, http.MethodGet, "/admin/backup/config", nil)
}

// ConfigureBackup replaces all settings but the cron expression.
func (c *Client) ConfigureBackup(ctx context.Context, settings BackupSettings) (BackupConfig, error) {
	return ask[BackupConfig](ctx, c, http.MethodPost, "/admin/backup/configure", settings)
}

// SetBackupCron sets the cron expression, or with an empty one removes it.
func (c *Client) SetBackupCron(ctx context.Context, cron string) (BackupConfig, error) {
	return ask[BackupConfig](ctx, c, http.MethodPost, "/admin/backup/cron", BackupCron{cron})
}

// RunBackup makes a backup, and returns once it is whole.
func (c *Client) RunBackup(ctx context.Context) (BackupRun, error) {
	return ask[BackupRun](ctx, c, http.MethodPost, "/admin/backup/run", nil)
}

// Restore replaces the cluster's state by a backup's. It ends every session.
func (c *Client) Restore(ctx context.Context, request RestoreRequest) (BackupRun, error) {
	return ask[BackupRun](ctx, c, http.MethodPost, "/admin/backup/restore", request)
}

// Backups lists the backups in the store, newest first.
func (c *Client) Backups(ctx context.Context) ([]Backup, error) {
	return ask[[]Backup](ctx, c, http.MethodGet, "/admin/backup/list", nil)
}

// BackupHistory lists the last backups and restores that were tried, newest first.
func (c *Client) BackupHistory(ctx context.Context) ([]BackupRun, error) {
	return ask[[]BackupRun](ctx, c, http.MethodGet, "/admin/backup/history", nil)
}
