package sqldb

import (
	"context"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// A KeySet is a table of its own that holds some of another table's keys.
type KeySet struct {
	of, own *Table
	key     []*Column
}

// KeySet returns the set that is kept under a name, which need not exist yet.
func (t *Table) KeySet(name Name, keys []string) (*KeySet, error) {
	key, err := t.Key(keys)
	name.Table = t.dialect.spell(name.Table)
	own := &Table{Name: name, dialect: t.dialect, quoted: t.dialect.quoteName(name), uniques: [][]*Column{key}, copies: true, stages: t.stages}
	return &KeySet{t, own, key}, err
}

// Start makes the set empty. Its table may outlast a transaction that does not commit.
func (s *KeySet) Start(ctx context.Context, tx *Tx) error {
	var q querier = tx.tx
	if tx.db.ddlCommits {
		q = tx.db.pool
	}
	if t, err := tx.db.columnsOf(ctx, q, s.own.Name); err != nil {
		return err
	} else if t != nil {
		return tx.Clear(ctx, s.own)
	}
	return tx.db.create(ctx, q, s.own.Name, s.key, s.key)
}

// Add puts the keys of some rows into the set, within [Tx.Try].
func (s *KeySet) Add(ctx context.Context, tx *Tx, r Rows, picked []int) error {
	keys := Rows{table: s.own, arrays: map[*Column]arrow.Array{}}
	for _, c := range s.key {
		plain := *c
		plain.identity = false
		keys.columns, keys.arrays[&plain] = append(keys.columns, &plain), r.arrays[c]
	}
	keys.key = keys.columns
	return tx.Upsert(ctx, keys, picked)
}

// DeleteOthers deletes the rows whose keys are not in the set.
func (s *KeySet) DeleteOthers(ctx context.Context, tx *Tx) error {
	same := make([]string, len(s.key))
	for i, c := range s.key {
		same[i] = s.own.quoted + "." + c.quoted + " = " + s.of.quoted + "." + c.quoted
	}
	_, err := tx.tx.ExecContext(ctx, "DELETE FROM "+s.of.quoted+" WHERE NOT EXISTS (SELECT 1 FROM "+s.own.quoted+" WHERE "+strings.Join(same, " AND ")+")")
	return tx.db.explain("delete what a reload did not bring from "+s.of.Name.String(), err)
}

// Drop removes a set's table, if it exists.
func (db *DB) Drop(ctx context.Context, s *KeySet) error {
	exists, err := db.hasTable(ctx, s.own.Name)
	if exists {
		_, err = db.pool.ExecContext(ctx, "DROP TABLE "+s.own.quoted)
	}
	return db.explain("drop "+s.own.Name.String(), err)
}
