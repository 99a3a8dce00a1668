// Package poll follows a query's rows in the order of a cursor column.
//
// Rows with the same cursor value are a tie. They come in no order, and more may join
// them later, so each poll reads the last tie again, and passes over the rows whose
// hashes the position holds.
//
// A tie with too many rows for that is counted instead: a part at a time in the order
// of a key column or, without one, whole in one statement. A row that joins the counted
// ones cannot be told from them, so they are counted again before the cursor moves on,
// and the flow stops if there are more.
//
// A page's batches are held together, and its last one has the position.
package poll

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/runnelhq/runnel/plugins/neorunbase/internal/server"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// smallPage is the size in bytes under which the next page may have more rows.
const smallPage = 2 << 20

// Query says what is polled, and how.
type Query struct {
	// From is a table or a subquery, as SQL.
	From string
	// Key may be empty. If it is Cursor, there are no ties.
	Cursor, Key       string
	PageRows, MaxTies int
	RereadTies        bool
	Interval          time.Duration
	Decoding          format.Config
}

// Check runs the query without reading a row.
func (q Query) Check(ctx context.Context, db server.Querier) error {
	return db.Query(ctx, "SELECT * FROM "+q.From+" LIMIT 0", func(columns []server.Column) error {
		_, _, err := find(columns, q.Cursor, q.Key)
		return err
	}, func([][]byte) error { return nil })
}

type poller struct {
	Query
	db   server.Querier
	env  *sdk.Env
	out  *output
	at   position
	rows int // the unread rows that the next page asks for
	// end is the last cursor value of a bounded read.
	end string
	// nextCount keeps the counting of an idle tie to a tenth of the time.
	nextCount time.Time
}

// Read emits the rows after a split's position.
func (q Query) Read(ctx context.Context, db server.Querier, env *sdk.Env, split sdk.Split, out sdk.Output) error {
	at, err := decodePosition(split.Position, q.Cursor)
	if err != nil {
		return err
	}
	p := &poller{Query: q, db: db, env: env, at: at, rows: q.PageRows, out: newOutput(q.Decoding, split, out)}
	cursor := server.Quote(q.Cursor)
	if found, err := server.Cell(ctx, db, "SELECT 1 AS found FROM "+q.From+" WHERE "+cursor+" IS NULL LIMIT 1"); err != nil {
		return err
	} else if found != nil {
		env.Log.Warn("some rows have NULL as their cursor, and are not read until they have a value", "cursorColumn", q.Cursor)
	}
	if env.Bounded {
		last, err := server.Cell(ctx, db, fmt.Sprintf("SELECT %[1]s FROM %[2]s WHERE %[1]s IS NOT NULL ORDER BY %[1]s DESC LIMIT 1", cursor, q.From))
		if last == nil || err != nil {
			return err
		}
		// It is only a bound. The page that reaches it judges the value.
		if p.end, err = literalOf(last, server.Column{Type: "STRING"}); err != nil {
			return badValue("cursorColumn", q.Cursor, err)
		}
	}
	for {
		more, err := p.next(ctx)
		if err != nil || !more && env.Bounded {
			return err
		} else if more {
			continue
		}
		select {
		case <-time.After(q.Interval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// next reads a page, and reports whether more rows may be waiting.
func (p *poller) next(ctx context.Context) (more bool, err error) {
	g := newPage(p.at, cmp.Or(p.at.Key, p.Key), p.out)
	if g.key != "" || p.at.hashes() <= p.MaxTies {
		g.limit = p.at.hashes() + p.rows
	}
	err = p.db.Query(ctx, p.statement(g), g.header, func(cells [][]byte) error { return g.row(ctx, cells) })
	switch {
	case errors.Is(err, errReshaped):
		p.at = p.at.closed(p.at.Counted + int64(p.at.hashes()))
		return true, nil
	case errors.Is(err, server.ErrTooLarge) && g.limit > 0 && p.rows > 1:
		p.rows = max(1, p.rows/4)
		return true, nil
	case errors.Is(err, server.ErrTooLarge):
		return false, sdk.Fatalf("%w, with only the rows that share one cursor value, and the next: "+
			"set keyColumn and a lower maxTies, raise the flow's memoryMb, or use mode jdbc", err)
	case err != nil:
		return false, err
	}
	if g.full() && g.bytes < smallPage {
		// Pages grow with a tie, since each reads it again.
		p.rows = min(2*p.rows, max(p.PageRows, p.at.hashes()))
	}
	at, reread, err := p.settle(ctx, g)
	if err != nil {
		return false, err
	}
	p.at = at
	more = reread || g.full() || g.limit == 0 || at.hashes() > p.MaxTies && g.key == ""
	return more, p.out.end(ctx, sdk.EncodeState(Version, at))
}

func (p *poller) statement(g *page) string {
	if g.limit == 0 {
		return "SELECT * FROM " + p.From + " WHERE " + p.at.tie()
	}
	where, order := p.at.unread(), server.Quote(p.Cursor)
	if p.end != "" {
		where += " AND " + order + " <= " + p.end
	}
	if g.key != "" && g.key != p.Cursor {
		order += ", " + server.Quote(g.key)
	}
	return fmt.Sprintf("SELECT * FROM %s WHERE %s ORDER BY %s LIMIT %d", p.From, where, order, g.limit)
}

// settle returns the position after a page. It counts after the page has been read, so
// as to find every row that joined the tie before one with a higher cursor came.
func (p *poller) settle(ctx context.Context, g *page) (at position, reread bool, err error) {
	idle := !g.full() && !time.Now().Before(p.nextCount)
	if passed := p.at.passed(); passed != "" && p.Key != p.Cursor && (g.moved || idle || p.env.Bounded && !g.full()) {
		rows, err := p.count(ctx, passed)
		switch {
		case err != nil:
			return at, false, err
		case rows > p.at.Counted && p.RereadTies:
			p.env.Log.Warn("rows have joined a tie that was only counted, so all of it is read again", "cursor", p.at.Value)
			return position{Cursor: p.Cursor, Value: p.at.Value}, true, nil
		case rows > p.at.Counted:
			return at, false, sdk.Fatalf("%d rows have %s = %s, of which %d were read, and the others cannot be told from those, since the tie "+
				"has more than maxTies rows or the columns have changed. Set rereadTies to read them all again, which doubles some; "+
				"from then on a keyColumn that rises, a higher maxTies or a finer cursor avoids this", rows, p.Cursor, p.at.Value, p.at.Counted)
		case !g.moved:
			g.at.Counted = rows
		}
	}
	at, err = g.position(p.MaxTies)
	return at, false, err
}

func (p *poller) count(ctx context.Context, where string) (int64, error) {
	began := time.Now()
	cell, err := server.Cell(ctx, p.db, "SELECT COUNT(*) AS n FROM "+p.From+" WHERE "+where)
	if err != nil {
		return 0, err
	}
	p.nextCount = time.Now().Add(9 * time.Since(began))
	rows, err := strconv.ParseInt(string(bytes.Trim(cell, `"`)), 10, 64)
	if err != nil {
		return 0, sdk.Fatalf("the server answered COUNT(*) with %.40q", cell)
	}
	return rows, nil
}

func badValue(setting, name string, err error) error {
	return sdk.FieldErrorf(setting, "a row's %q %w: mend the row, or leave it out in pollQuery", name, err)
}

// find returns the places of the cursor and the key, which is -1 if it has no name.
func find(columns []server.Column, cursor, key string) (cursorAt, keyAt int, err error) {
	places, names := map[string]int{}, make([]string, len(columns))
	for i, c := range columns {
		if _, twice := places[c.Name]; twice {
			return 0, 0, sdk.FieldErrorf("pollQuery", "gives two columns named %q: rename one with AS", c.Name)
		}
		places[c.Name], names[i] = i, server.Quote(c.Name)
	}
	place := func(setting, name string) (int, error) {
		at, ok := places[name]
		if !ok {
			return 0, sdk.FieldErrorf(setting, "there is no column %s among %.500s; a name with capitals needs its double quotes",
				server.Quote(name), strings.Join(names, ", "))
		}
		if c := columns[at]; c.Printed || c.Type == "FLOAT" || c.Type == "DOUBLE" || c.Type == "BOOLEAN" || c.Type == "BYTES" {
			return 0, sdk.FieldErrorf(setting, "%q must be an integer, a decimal, a date or time, text or a UUID: choose another column, or CAST it in pollQuery", name)
		}
		return at, nil
	}
	if cursorAt, err = place("cursorColumn", cursor); err != nil || key == "" {
		return cursorAt, -1, err
	}
	keyAt, err = place("keyColumn", key)
	return cursorAt, keyAt, err
}
