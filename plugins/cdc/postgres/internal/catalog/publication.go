package catalog

import (
	"context"
	"fmt"

	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/database"
)

// Publication is the flow's publication as it is or, if the flow has yet to make it, as it will be.
type Publication struct {
	// OID is zero if it does not exist.
	OID uint32
	// Complete says that it publishes inserts, updates, deletes and truncations.
	Complete bool
	// Generated says that it publishes stored generated columns.
	Generated bool
	// Version is the server's.
	Version int

	sql              string
	managed, viaRoot bool
	// tables are those that a user's publication has, also by schema or as one of all.
	tables []uint32
}

// GeneratedSince is the version that can publish generated columns.
const GeneratedSince = 18

const publicationQuery = `
SELECT coalesce(p.oid, 0), coalesce(p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate, true), coalesce(p.pubviaroot, true),
	coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false), current_setting('server_version_num')::int / 10000,
	CASE WHEN p.oid IS NOT NULL AND NOT $2 THEN ARRAY(SELECT relid FROM pg_get_publication_tables(p.pubname::text)) END
FROM (SELECT) one LEFT JOIN pg_publication p ON p.pubname = $1`

// ReadPublication reads the flow's publication.
func (c *Catalog) ReadPublication(ctx context.Context) (Publication, error) {
	p := Publication{sql: database.Quote(c.Publication), managed: c.Managed}
	err := c.DB.Get(ctx, publicationQuery, []any{c.Publication, c.Managed}, &p.OID, &p.Complete, &p.viaRoot, &p.Generated, &p.Version, &p.tables)
	if err != nil {
		return p, fmt.Errorf("read publication %s: %w", p.sql, err)
	}
	if p.OID == 0 {
		p.Generated = p.Version >= GeneratedSince
	}
	return p, nil
}
