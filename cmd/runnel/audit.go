package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnelhq/runnel/sdk/client"
)

func auditCommand(h *hub) *cobra.Command {
	var filter client.AuditFilter
	var from, to string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show who did what, and who was refused, newest first",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if filter.From, err = epochMs("--from", from); err != nil {
				return err
			} else if filter.To, err = epochMs("--to", to); err != nil {
				return err
			}
			return h.connect(cmd.Context(), nil, func(c *client.Client) error {
				events, err := c.Audit(cmd.Context(), filter)
				if err != nil {
					return err
				} else if asJSON {
					return printJSON(events)
				}
				t := &table{out: os.Stdout}
				err = t.add("TIME", "USER", "DECISION", "ACTION", "RESOURCE", "REASON")
				for _, e := range events {
					err = errors.Join(err, t.add(time.UnixMilli(e.Timestamp).Format(time.DateTime), e.UserID, e.Decision, e.Action, e.Resource, e.Reason))
				}
				return errors.Join(err, t.flush())
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&filter.User, "user", "", "only this `user`'s events")
	flags.StringVar(&filter.Table, "table", "", "only events with this `table`, dataset or resource")
	flags.StringVar(&filter.Action, "action", "", "only this `action`, such as data:Write")
	flags.StringVar(&filter.Text, "search", "", "only events with this `text` in any field")
	flags.StringVar(&from, "from", "", "the earliest `time`: 2026-04-28, 2026-04-28T10:00:00Z, or an age such as 24h")
	flags.StringVar(&to, "to", "", "the latest `time`; a date means its start")
	flags.IntVar(&filter.Limit, "limit", 100, "how many events, up to 1000")
	flags.BoolVar(&asJSON, "json", false, "print JSON, with each event's tables and query")
	return cmd
}

// epochMs reads a flag's time. Without a zone it is local, as the times shown are.
func epochMs(flag, text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return time.Now().Add(-age).UnixMilli(), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at.UnixMilli(), nil
		}
	}
	return 0, usageError{fmt.Errorf("%s must be like 2026-04-28, 2026-04-28T10:00:00Z or 24h, not %q", flag, text)}
}
