package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/database"
)

// checkKey refuses a table, or warns of it, if two of its rows may share the target's key.
func (r *reader) checkKey(t *table) {
	if t.Parked != "" || t.ending != nil {
		return
	}
	keys, warned := t.needs.Keys, t.unenforced
	if t.unenforced = ""; len(keys) == 0 || !r.env.Keyed(t.Dataset) {
		return
	}
	deferrable := false
	for _, u := range t.info.Unique {
		if slices.ContainsFunc(u.Columns, func(name string) bool { return !slices.Contains(keys, name) }) {
			continue
		} else if !u.Deferrable {
			return
		}
		deferrable = true
	}
	if deferrable {
		r.refuse(t, fmt.Sprintf("only a deferrable constraint keeps the target's key %q unique, so rows may share it within a transaction, "+
			"and the target would lose some. %s", keys, t.keyFix()))
		return
	}
	t.unenforced = fmt.Sprintf("nothing keeps the target's key %q unique; if two rows ever share it, the target loses one or both. %s", keys, t.keyFix())
	if t.unenforced != warned {
		r.env.Log.Warn(t.unenforced, "table", t.Dataset.String())
	}
}

func (t *table) keyFix() string {
	return fmt.Sprintf("Key the target on unique columns, let it append, or run: CREATE UNIQUE INDEX ON %s (%s);",
		t.info.SQL(), eachQuoted(t.needs.Keys, "", ", "))
}

func eachQuoted(names []string, suffix, separator string) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = database.Quote(name) + suffix
	}
	return strings.Join(parts, separator)
}

// checkDuplicates refuses a table in which rows share the target's key. The scan may
// take longer than the shared connection allows.
func (r *reader) checkDuplicates(ctx context.Context, t *table) error {
	if t.unenforced == "" {
		return nil
	}
	conn, err := r.db.Connect(ctx)
	if err != nil {
		return err
	}
	defer database.Close(conn.PgConn())
	// Not every type can be grouped, and a target knows no collation.
	query := fmt.Sprintf("SELECT EXISTS (SELECT FROM %s WHERE %s GROUP BY %s HAVING count(*) > 1)", t.info.Only(),
		eachQuoted(t.needs.Keys, "::text IS NOT NULL", " AND "), eachQuoted(t.needs.Keys, `::text COLLATE "C"`, ", "))
	var found bool
	if err := conn.QueryRow(ctx, query).Scan(&found); err != nil {
		return err
	}
	if found {
		r.refuse(t, fmt.Sprintf("several rows share a value of the target's key %q, so the target would lose some. "+
			"Remove the duplicates, key the target on unique columns, or let it append", t.needs.Keys))
	}
	return nil
}
