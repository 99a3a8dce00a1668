package snapshot

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/catalog"
	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/database"
	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/values"
)

// Keys asks the server about one table's keys.
type Keys struct {
	table   *catalog.Table
	columns []values.Column
}

// KeysOf takes the key cells to have the types that they have in columns.
func KeysOf(t *catalog.Table, columns []values.Column) Keys {
	k := Keys{table: t}
	for _, at := range values.Places(columns, t.Key) {
		k.columns = append(k.columns, columns[at])
	}
	return k
}

// selectList returns the columns' names for a query, and their formats.
func selectList(columns []values.Column) (string, []int16) {
	names, formats := make([]string, len(columns)), make([]int16, len(columns))
	for i, c := range columns {
		names[i], formats[i] = database.Quote(c.Name), c.Format()
	}
	return strings.Join(names, ", "), formats
}

// row returns the SQL for the key's columns in a comparison.
func (k Keys) row() string {
	terms := make([]string, len(k.columns))
	for i, c := range k.columns {
		terms[i] = database.Quote(c.Name) + k.table.Traits[c.Name].Cast
	}
	return "(" + strings.Join(terms, ", ") + ")"
}

// bind adds a key to p, and returns the SQL that stands for it.
func (k Keys) bind(p *database.Params, key Key) string {
	terms := make([]string, len(k.columns))
	for i, c := range k.columns {
		p.Add(key[i], c.OID, c.Format())
		terms[i] = fmt.Sprintf("$%d", len(p.Values))
		if collation := k.table.Traits[c.Name].Collation; collation != "" {
			terms[i] += " COLLATE " + collation
		}
	}
	return "(" + strings.Join(terms, ", ") + ")"
}

const sampledPages = 64

// Divide cuts the table into at most so many unread spans of about one size, and at least leastPages each.
func (k Keys) Divide(ctx context.Context, db *database.Shared, most, leastPages int) (Spans, error) {
	var pages int
	err := db.Get(ctx, `SELECT coalesce(sum(pg_relation_size(oid)), 0)::bigint / current_setting('block_size')::int
		FROM (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid)) parts(oid)`, []any{k.table.OID}, &pages)
	parts := min(most, pages/leastPages)
	if err != nil || parts < 2 || len(k.columns) == 0 {
		return Spans{{}}, err
	}
	names, formats := selectList(k.columns)
	each := make([]database.Params, parts-1)
	for i := range each {
		each[i].Add(fmt.Append(nil, float64(i+1)/float64(parts)), 0, 0)
	}
	// Each query sees the same sample, so the bounds come in order.
	sample := fmt.Sprintf(`WITH sample AS (SELECT %s FROM %s TABLESAMPLE SYSTEM (%f) REPEATABLE (0))
		SELECT * FROM sample ORDER BY %[1]s OFFSET (SELECT count(*) * $1::float8 FROM sample)::bigint LIMIT 1`,
		names, k.table.Only(), min(100, max(1e-6, 100*sampledPages/float64(pages))))
	bounds, err := db.AskEach(ctx, k.table.SearchPath, sample, each, formats)
	var spans Spans
	for _, bound := range bounds {
		if bound != nil && (len(spans) == 0 || !spans[len(spans)-1].UpTo.equal(bound)) {
			spans = append(spans, Span{UpTo: bound})
		}
	}
	return append(spans, Span{}), err
}

// ReadAt returns, for each key, the place in the log at which its span was read.
func (k Keys) ReadAt(ctx context.Context, db *database.Shared, spans Spans, keys []Key) ([]pglogrepl.LSN, error) {
	var bounds database.Params
	sql := "SELECT CASE"
	key := k.bind(&bounds, make(Key, len(k.columns)))
	for _, span := range spans[:len(spans)-1] {
		sql += fmt.Sprintf(" WHEN %s <= %s THEN '%s'", key, k.bind(&bounds, span.UpTo), span.At)
	}
	sql += fmt.Sprintf(" ELSE '%s' END", spans[len(spans)-1].At)
	answers, err := db.AskEach(ctx, k.table.SearchPath, sql, forEach(bounds, keys), nil)
	if err != nil {
		return nil, err
	}
	places := make([]pglogrepl.LSN, len(keys))
	for i, answer := range answers {
		if places[i], err = pglogrepl.ParseLSN(string(answer[0])); err != nil {
			return nil, err
		}
	}
	return places, nil
}

// Fetch returns, for each key, these cells of its row as it is now, or nil if there is none.
func (k Keys) Fetch(ctx context.Context, db *database.Shared, columns []values.Column, keys []Key) ([][][]byte, error) {
	var p database.Params
	wanted, formats := selectList(columns)
	sql := fmt.Sprintf("SELECT %s FROM %s WHERE %s = %s", wanted, k.table.Only(), k.row(), k.bind(&p, make(Key, len(k.columns))))
	return db.AskEach(ctx, k.table.SearchPath, sql, forEach(p, keys), formats)
}

// forEach copies p with each key as its first values.
func forEach(p database.Params, keys []Key) []database.Params {
	each := make([]database.Params, len(keys))
	for i, key := range keys {
		each[i] = p
		each[i].Values = slices.Concat(key, p.Values[len(key):])
	}
	return each
}
