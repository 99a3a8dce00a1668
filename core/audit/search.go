package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A search returns DefaultLimit events unless told otherwise, and never more than MaxLimit.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// Filter picks the events that match all its set fields.
type Filter struct {
	User string
	// Table is one of the event's tables, or its resource. Table and Action match in any case.
	Table, Action string
	// Text is looked for in every field, in any case.
	Text string
	// From and To are epoch ms, and inclusive.
	From, To int64
	Limit    int
}

// Search returns the newest events that match, newest first. It sees what was recorded before it.
func (l *Log) Search(f Filter) ([]Event, error) {
	l.flush(reportEach)
	return f.search(l.folder)
}

// source is one node's events.
type source interface {
	// days lists those that have events, oldest first.
	days() ([]string, error)
	// scan passes a day's events in order.
	scan(day string, each func(Event)) error
}

func (f Filter) limit() int {
	if f.Limit <= 0 {
		return DefaultLimit
	}
	return min(f.Limit, MaxLimit)
}

func (f Filter) search(in source) ([]Event, error) {
	f.Limit, f.Text = f.limit(), strings.ToLower(f.Text)
	days, err := in.days()
	if err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	found := []Event{}
	for _, day := range slices.Backward(days) {
		start, _ := time.Parse(time.DateOnly, day)
		if len(found) == f.Limit || start.AddDate(0, 0, 1).UnixMilli() <= f.From {
			break
		}
		if f.To != 0 && start.UnixMilli() > f.To {
			continue
		}
		var last []Event
		err := in.scan(day, func(e Event) {
			if !f.matches(e) {
				return
			}
			if last = append(last, e); len(last) > f.Limit-len(found) {
				last = last[1:]
			}
		})
		if err != nil {
			return nil, fmt.Errorf("read the audit log: %w", err)
		}
		slices.Reverse(last)
		found = append(found, last...)
	}
	return found, nil
}

func (f Filter) matches(e Event) bool {
	isTable := func(s string) bool { return strings.EqualFold(s, f.Table) }
	hasText := func(s string) bool { return strings.Contains(strings.ToLower(s), f.Text) }
	switch {
	case e.Timestamp < f.From, f.To != 0 && e.Timestamp > f.To,
		f.User != "" && e.UserID != f.User,
		f.Action != "" && !strings.EqualFold(e.Action, f.Action),
		f.Table != "" && !isTable(e.Resource) && !slices.ContainsFunc(e.Tables, isTable):
		return false
	}
	return f.Text == "" || slices.ContainsFunc(e.Tables, hasText) ||
		slices.ContainsFunc([]string{e.UserID, e.Action, e.Resource, e.Decision, e.Query, e.Reason, e.Client}, hasText)
}
