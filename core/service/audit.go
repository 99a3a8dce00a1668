package service

import (
	"context"
	"errors"

	"github.com/runnelhq/runnel/core/audit"
	"github.com/runnelhq/runnel/core/iam"
)

type clientKey struct{}

// WithClient notes the caller's address, for the audit log.
func WithClient(ctx context.Context, address string) context.Context {
	return context.WithValue(ctx, clientKey{}, address)
}

// audit records what a caller did, or was refused. Other failures change nothing,
// and are not recorded. It returns err.
func (s *Service) audit(ctx context.Context, who iam.Principal, e audit.Event, err error) error {
	if errors.Is(err, ErrForbidden) || errors.Is(err, ErrUnauthorized) {
		e.Reason = err.Error()
		s.recordAs(ctx, who, audit.Deny, e)
	} else if err == nil {
		s.recordAs(ctx, who, audit.Allow, e)
	}
	return err
}

func (s *Service) recordAs(ctx context.Context, who iam.Principal, decision string, e audit.Event) {
	e.UserID, e.Decision = who.User, decision
	e.Client, _ = ctx.Value(clientKey{}).(string)
	if s.auditLog != nil {
		s.auditLog.Record(e)
	}
}

// RequireAdmin refuses all but admins, and records that.
func (s *Service) RequireAdmin(ctx context.Context, who iam.Principal, action, resource string) error {
	if who.Admin {
		return nil
	}
	return s.audit(ctx, who, audit.Event{Action: action, Resource: resource}, errorf(ErrForbidden, "only an admin may do this, and %s is none", who.User))
}

// Audit searches the audit logs of all nodes, for an admin.
func (s *Service) Audit(ctx context.Context, who iam.Principal, filter audit.Filter) ([]audit.Event, error) {
	if _, err := s.own(ctx, false); err != nil {
		return nil, err
	} else if err := s.RequireAdmin(ctx, who, "audit:Read", "audit"); err != nil {
		return nil, err
	}
	return s.auditLog.SearchAll(ctx, s.node, s.files.Shared(ctx), filter)
}
