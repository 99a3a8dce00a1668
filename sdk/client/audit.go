package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// AuditEvent is something that a user did, or was refused.
type AuditEvent struct {
	UserID   string `json:"userId"`
	Action   string `json:"action"`
	Resource string `json:"resource"`
	// Decision is ALLOW or DENY.
	Decision string   `json:"decision"`
	Tables   []string `json:"tables"`
	Query    string   `json:"query"`
	Reason   string   `json:"reason,omitempty"`
	// Client is the caller's address.
	Client string `json:"client,omitempty"`
	// Node took the request.
	Node      string `json:"node,omitempty"`
	Timestamp int64  `json:"timestamp"`
}

// AuditFilter picks the events that match all its set fields. Times are epoch ms.
type AuditFilter struct {
	User   string `query:"user"`
	Table  string `query:"table" doc:"One of an event's tables, or its resource."`
	Action string `query:"action"`
	Text   string `query:"q" doc:"Text in any field, in any case."`
	From   int64  `query:"from" minimum:"0" doc:"Epoch ms."`
	To     int64  `query:"to" minimum:"0" doc:"Epoch ms."`
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

// Audit returns the newest events that match, newest first. It is for admins. Ahead of
// them comes an audit:Unanswered for each node that could not be asked.
func (c *Client) Audit(ctx context.Context, f AuditFilter) ([]AuditEvent, error) {
	return ask[[]AuditEvent](ctx, c, http.MethodGet, "/admin/audit"+setFields(
		map[string]string{"user": f.User, "table": f.Table, "action": f.Action, "q": f.Text},
		map[string]int64{"from": f.From, "to": f.To, "limit": int64(f.Limit)}), nil)
}

// setFields makes a query string of the values that are not zero.
func setFields(texts map[string]string, numbers map[string]int64) string {
	query := url.Values{}
	for key, text := range texts {
		if text != "" {
			query.Set(key, text)
		}
	}
	for key, n := range numbers {
		if n != 0 {
			query.Set(key, strconv.FormatInt(n, 10))
		}
	}
	return "?" + query.Encode()
}
