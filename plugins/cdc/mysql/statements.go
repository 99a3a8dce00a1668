package mysql

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/plugins/cdc/internal/selection"
	"github.com/runnelhq/runnel/plugins/cdc/mysql/internal/binlog"
	"github.com/runnelhq/runnel/plugins/cdc/mysql/internal/statement"
	"github.com/runnelhq/runnel/plugins/cdc/mysql/internal/values"
	"github.com/runnelhq/runnel/sdk"
)

// takeQuery takes a statement. The server writes those that steer a transaction itself, and always alike.
func (s *stream) takeQuery(ctx context.Context, e *binlog.Event) error {
	q, err := e.Query()
	if err != nil {
		return err
	}
	starts := func(words string) bool { return bytes.HasPrefix(q.Text, []byte(words)) }
	switch {
	case string(q.Text) == "BEGIN" || starts("XA START "):
		s.txn.Open, s.txn.XA = true, starts("XA")
		return nil
	case string(q.Text) == "COMMIT":
		return s.commit()
	case starts("XA END "):
		s.txn.xid = string(q.Text[len("XA END "):])
		return nil
	case starts("XA COMMIT ") || starts("XA ROLLBACK "):
		err = s.complete(ctx, string(bytes.SplitN(q.Text, []byte(" "), 3)[2]), starts("XA COMMIT "))
		s.txn.Open = false
	case starts("ROLLBACK"):
		// The log keeps rows that were rolled back only if their transaction wrote to a table that cannot undo.
		for _, d := range s.selected(s.txn.touched) {
			err = errors.Join(err, s.alter(d, "a transaction that also wrote to a table without transactions was rolled back, in whole or in part"))
		}
		s.txn.Open = starts("ROLLBACK TO")
	case !s.txn.Void:
		err = s.apply(ctx, q)
	}
	if err != nil || s.txn.Open {
		return err
	}
	return s.commit()
}

func (s *stream) apply(ctx context.Context, q binlog.Query) error {
	effects, err := s.effectsOf(ctx, q)
	if err != nil {
		return err
	}
	for _, effect := range effects {
		if effect.Hides {
			s.at.Hidden = selection.Remember(s.at.Hidden, effect.Table)
			continue
		} else if q.Private && s.doubts(effect) {
			effect.Truncates, effect.Edits = false, statement.Edits{}
			effect.Cause = cmp.Or(effect.Cause, "it or a temporary table of its name was truncated or altered")
		}
		effect.Cause = cmp.Or(effect.Cause, effect.Edits.Rewrites(s.at.Tables[effect.Table.Namespace][effect.Table.Name]))
		if err = s.begin(); err != nil {
			return err
		} else if effect.Truncates {
			err = s.feed.Truncate(effect.Table)
		} else if err = s.feed.Alter(effect.Table, effect.Cause); err == nil && effect.Redefines {
			err = s.redefine(ctx, effect.Table, effect.Edits)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// doubts reports whether a private statement is taken to be perhaps about a temporary table. Its event is the same as one about
// the real table, in a procedure that uses any. One may be older than the flow, and a replica that is reloaded is right either way.
func (s *stream) doubts(e statement.Effect) bool {
	if slices.Contains(s.at.Hidden, e.Table) {
		return e.Truncates || e.Redefines
	}
	return e.Truncates && s.loads && s.env.Keyed(e.Table)
}

// effectsOf returns those on selected tables, under the catalog's names.
func (s *stream) effectsOf(ctx context.Context, q binlog.Query) ([]statement.Effect, error) {
	if q.Collation != 0 && bytes.ContainsFunc(q.Text, func(r rune) bool { return r >= 0x80 }) {
		name, err := s.charsets.Name(ctx, q.Collation)
		var charset values.Charset
		if err == nil {
			charset, err = s.charsets.Get(ctx, name)
		}
		// Text that cannot be decoded still has its ASCII names.
		if _, unreadable := errors.AsType[values.UnreadableError](err); err != nil && !unreadable {
			return nil, err
		} else if charset != nil {
			if text, ok := charset(nil, q.Text); ok {
				q.Text = text
			}
		}
	}
	effects := statement.Effects(strings.ToValidUTF8(string(q.Text), "?"), string(q.Schema), q.Mode)
	for i := range effects {
		effects[i].Table = s.spell(effects[i].Table)
	}
	return slices.DeleteFunc(effects, func(e statement.Effect) bool { return e.Table.Name != "" && !s.selects(e.Table) }), nil
}

func (s *stream) selected(tables []sdk.Dataset) []sdk.Dataset {
	return slices.DeleteFunc(slices.Clone(tables), func(d sdk.Dataset) bool { return !s.selects(d) })
}

// spell returns a name as the catalog has it, on a server that takes it in any case.
func (s *stream) spell(d sdk.Dataset) sdk.Dataset {
	switch s.server.Settings["lower_case_table_names"] {
	case "1":
		return lower(d)
	case "2":
		if spelled, ok := s.spellings.Load(lower(d)); ok {
			return spelled.(sdk.Dataset)
		}
	}
	return d
}
