package server

import (
	"context"

	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/sdk/client"
)

func (a api) auditRoutes() {
	handle(a, route{"GET /admin/audit", "searchAudit", "Search the audit log, newest first", admin}, a.searchAudit)
}

func (a api) searchAudit(ctx context.Context, who iam.Principal, in *client.AuditFilter) ([]client.AuditEvent, error) {
	events, err := a.hub.Audit(ctx, who, audit.Filter(*in))
	out := make([]client.AuditEvent, len(events))
	for i, e := range events {
		out[i] = client.AuditEvent(e)
	}
	return out, err
}
