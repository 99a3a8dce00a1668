package postgres

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/database"
	"github.com/runnelhq/runnel/sdk"
)

const (
	// longestName is what the server keeps of an application_name.
	longestName = 63
	// evictionPatience is how long sessions may take to end once they are told to.
	evictionPatience = 20 * time.Second
)

var notPrintable = regexp.MustCompile(`[^ -~]`)

// fence keeps a deposed attempt, which may wake at any time, from the flow's slot and publication.
//
// An attempt's stamp is FLOWID/GENERATION/EPOCH. It ends the application_name of all its
// sessions, and the comment on the flow's own publication. An attempt ends the sessions with
// earlier stamps before it does anything, and gives up a new session if it finds a later stamp.
// So a deposed attempt has no session left, and gets none. Without a publication of the
// flow's own, that holds only while a successor runs; so then no sound slot is ever dropped.
type fence struct {
	task sdk.Task
	// publication is the name of the flow's own, which may not exist.
	publication string
	// raised says that this process wants the slot, and does not only look. claimed says that it has it.
	raised, claimed atomic.Bool
}

func (f *fence) stamp() string {
	return fmt.Sprintf("%s/%d/%d", f.task.FlowID, f.task.Generation, f.task.Epoch)
}

// sessionName shortens the user's application_name to make room for the stamp.
func (f *fence) sessionName(given string) string {
	given = notPrintable.ReplaceAllString(cmp.Or(given, "runnel"), "?")
	return given[:min(len(given), max(0, longestName-1-len(f.stamp())))] + " " + f.stamp()
}

// stampIn is SQL for the generation and the epoch in a text, or NULL if it has no stamp of this flow.
func (f *fence) stampIn(text string) string {
	return fmt.Sprintf("regexp_match(%s, %s)::numeric[]", text, database.Literal(" "+regexp.QuoteMeta(f.task.FlowID)+`/([0-9]+)/([0-9]+)$`))
}

func (f *fence) own() string {
	return fmt.Sprintf("'{%d,%d}'::numeric[]", f.task.Generation, f.task.Epoch)
}

// otherSessions leaves out other users, whatever they call themselves.
const otherSessions = "pg_stat_activity WHERE usename = session_user AND datname = current_database() AND pid <> pg_backend_pid()"

// admit refuses a session if a later attempt has been here.
func (f *fence) admit(ctx context.Context, conn *pgconn.PgConn) error {
	if !f.raised.Load() {
		return nil
	}
	results, err := conn.Exec(ctx, fmt.Sprintf(`SELECT stamp[1] = %d, stamp[2] FROM (
		SELECT %s FROM %s UNION ALL SELECT %s FROM pg_publication WHERE pubname = %s
	) found(stamp) WHERE stamp > %s ORDER BY stamp DESC LIMIT 1`, f.task.Generation, f.stampIn("application_name"), otherSessions,
		f.stampIn("obj_description(oid, 'pg_publication')"), database.Literal(f.publication), f.own())).ReadAll()
	if err != nil || len(results[0].Rows) == 0 {
		return err
	}
	later := results[0].Rows[0]
	fix := fmt.Sprintf("If no other hub has this flow any more, run: COMMENT ON PUBLICATION %s IS NULL;", database.Quote(f.publication))
	if string(later[0]) != "t" {
		return sdk.Aheadf("a hub that was restored from a backup has taken over the flow's replication slot. %s", fix)
	}
	// It is not fatal, since a hub that can still start an attempt has not been deposed.
	return fmt.Errorf("attempt %s has taken over the flow's replication slot from this one, attempt %d. %s", later[1], f.task.Epoch, fix)
}

// claim takes the slot and the publication over from earlier attempts.
func (s *source) claim(ctx context.Context) error {
	if s.env.Peek || s.fence.claimed.Load() {
		return nil
	}
	if err := s.takeOver(ctx, "<"); err != nil {
		return err
	}
	p, err := s.catalog.ReadPublication(ctx)
	if err == nil && s.catalog.Managed && p.OID != 0 {
		// A user who does not own the publication cannot alter it either.
		if err = s.db.Exec(ctx, s.fence.comment()); database.Code(err) == database.NoPrivilege {
			err = nil
		}
	}
	s.fence.claimed.Store(err == nil)
	return err
}

func (f *fence) comment() string {
	return fmt.Sprintf("COMMENT ON PUBLICATION %s IS %s", database.Quote(f.publication), database.Literal("runnel "+f.stamp()))
}

// takeOver raises the fence, and evicts the sessions behind it.
func (s *source) takeOver(ctx context.Context, order string) error {
	s.fence.raised.Store(true)
	if err := s.db.Readmit(ctx); err != nil {
		return err
	}
	return s.evict(ctx, order)
}

// evict ends the flow's sessions whose stamp is "<" or "<=" this one, and waits until they are gone.
func (s *source) evict(ctx context.Context, order string) error {
	query := fmt.Sprintf("SELECT count(pg_terminate_backend(pid)) FROM %s AND %s %s %s", otherSessions, s.fence.stampIn("application_name"), order, s.fence.own())
	began := time.Now()
	for round := 0; ; round++ {
		var left int
		if err := s.db.Get(ctx, query, nil, &left); err != nil {
			return fmt.Errorf("end the sessions of the flow's earlier attempts: %w", err)
		} else if left == 0 {
			return nil
		} else if time.Since(began) > evictionPatience {
			return fmt.Errorf("%d sessions of the flow's earlier attempts do not end", left)
		} else if round == 0 {
			s.env.Log.Info("ending the sessions that an earlier attempt still holds", "sessions", left)
		}
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}
