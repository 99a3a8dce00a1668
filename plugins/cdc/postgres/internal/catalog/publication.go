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
	stamp            uint32
	members          map[uint32]member
}

// GeneratedSince is the version that can publish generated columns.
const GeneratedSince = 18

const publicationQuery = `
SELECT coalesce(p.oid, 0), coalesce(p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate, true), coalesce(p.pubviaroot, true),
	coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false), current_setting('server_version_num')::int / 10000, coalesce(p.xmin::text::oid, 0)
FROM (SELECT) one LEFT JOIN pg_publication p ON p.pubname = $1`

// ReadPublication reads the flow's publication.
func (c *Catalog) ReadPublication(ctx context.Context) (Publication, error) {
	p := Publication{sql: database.Quote(c.Publication), managed: c.Managed}
	if err := c.DB.Get(ctx, publicationQuery, []any{c.Publication}, &p.OID, &p.Complete, &p.viaRoot, &p.Generated, &p.Version, &p.stamp); err != nil {
		return p, fmt.Errorf("read publication %s: %w", p.sql, err)
	}
	if p.OID == 0 {
		p.Generated = p.Version >= GeneratedSince
	}
	return p, nil
}

// readMembers finds out which of some tables p has. The view pg_publication_tables would wait for their locks.
func (c *Catalog) readMembers(ctx context.Context, p *Publication, oids []uint32) error {
	bySchema := "NULL"
	if p.Version >= 15 {
		bySchema = "(SELECT n.oid FROM pg_publication_namespace n WHERE n.pnpubid = p.oid AND n.pnnspid = c.relnamespace)"
	}
	// Newer columns are read through to_jsonb, so that one query serves every version.
	members, err := database.List[member](ctx, c.DB, `
		SELECT c.oid, coalesce(m.oid, `+bySchema+`, CASE WHEN p.puballtables THEN p.oid END, 0),
			coalesce(to_jsonb(m) ->> 'prqual', to_jsonb(m) ->> 'prattrs') IS NOT NULL
		FROM pg_class c JOIN pg_publication p ON p.oid = $1 LEFT JOIN pg_publication_rel m ON m.prpubid = p.oid AND m.prrelid = c.oid
		WHERE c.oid = ANY ($2)`, p.OID, oids)
	if err != nil {
		return fmt.Errorf("read the tables of publication %s: %w", p.sql, err)
	}
	p.members = map[uint32]member{}
	for _, m := range members {
		p.members[m.Table] = m
	}
	return nil
}

// member says how a publication has a table.
type member struct {
	Table uint32
	// Entry is the OID of the catalog's row that puts it there, or zero.
	Entry uint32
	// Narrowed says that it has a row filter or a column list.
	Narrowed bool
}

// throughParent returns the entry of a partitioned table above r, or zero.
func (p Publication) throughParent(r relation) uint32 {
	for _, oid := range r.Ancestors {
		if entry := p.members[oid].Entry; entry != 0 {
			return entry
		}
	}
	return 0
}
