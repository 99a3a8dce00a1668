package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/plugins/cdc/internal/capture"
	"github.com/runnelhq/runnel/plugins/cdc/mysql/internal/values"
	"github.com/runnelhq/runnel/sdk"
)

// stored is a [capture.Table]'s Own.
type stored struct {
	values.Table
	collations []string
	// snapshots says that the table's engine has them.
	snapshots bool
}

func own(t *capture.Table) *stored { return t.Own.(*stored) }

// shadow matches the tables in which gh-ost and pt-online-schema-change build a new one.
var shadow = regexp.MustCompile(`^_.+_(gho|ghc|del|new|old)$`)

var systemSchemas = []string{"mysql", "sys", "information_schema", "performance_schema"}

// selects reports whether a table is the flow's. A wildcard matches none of the server's own, and no shadow.
func (db *database) selects(d sdk.Dataset) bool {
	return db.selection.Has(d) && (db.selection.Names(d) || !shadow.MatchString(d.Name) && !slices.Contains(systemSchemas, d.Namespace))
}

func (db *database) Tables(ctx context.Context) ([]*capture.Table, error) {
	var schemas []string
	for _, p := range db.selection.Include {
		schemas = append(schemas, p.Name.Namespace)
	}
	condition := "TRUE"
	if !strings.Contains(strings.Join(schemas, ""), "%") {
		condition = in("table_schema", schemas)
	}
	tables, err := db.describeSteadily(ctx, condition)
	if err == nil {
		err = db.findProblems(ctx, tables)
	}
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return tables, nil
}

// in writes names as text of the catalog's own character set, which lets older servers look into only those schemas.
func in(column string, names []string) string {
	list := slices.Compact(slices.Sorted(slices.Values(names)))
	for i, name := range list {
		list[i] = "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(name) + "'"
	}
	return column + " IN (" + strings.Join(list, ", ") + ")"
}

func within(tables []*capture.Table, schemaColumn string) string {
	var schemas, names []string
	for _, t := range tables {
		schemas, names = append(schemas, t.Dataset.Namespace), append(names, t.Dataset.Name)
	}
	return in(schemaColumn, schemas) + " AND " + in("table_name", names)
}

// eachOf passes on the rows of a query that begin with the schema and the name of one of the tables.
func (db *database) eachOf(ctx context.Context, tables []*capture.Table, query string, each func(t *capture.Table, row []string)) error {
	byName := map[sdk.Dataset]*capture.Table{}
	for _, t := range tables {
		byName[t.Dataset] = t
	}
	rows, err := db.pool.Rows(ctx, query)
	for _, row := range rows {
		if t := byName[sdk.Dataset{Namespace: row[0], Name: row[1]}]; t != nil {
			each(t, row[2:])
		}
	}
	return err
}

// describe returns the selected tables for which a condition holds.
func (db *database) describe(ctx context.Context, condition string) (tables []*capture.Table, err error) {
	rows, err := db.pool.Rows(ctx, `SELECT table_schema, table_name, table_type, engine, table_collation FROM information_schema.tables
		WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') AND `+condition+` ORDER BY 1, 2`)
	for _, row := range rows {
		if d := (sdk.Dataset{Namespace: row[0], Name: row[1]}); db.selects(d) {
			t := &capture.Table{Shape: capture.Shape{Dataset: d}, Own: &stored{snapshots: row[3] == "InnoDB"}}
			if own(t).Charset, _, _ = strings.Cut(row[4], "_"); row[2] != "BASE TABLE" {
				t.Problem = "a table with system versioning logs its history among its rows. Leave it out with excludeTables"
			} else if row[3] == "BLACKHOLE" {
				t.Warning = "its engine, BLACKHOLE, logs inserts and keeps no rows, so the target gets rows that the table lacks. After a change of engine, resnapshot the table"
			}
			db.spellings.Store(lower(d), d)
			tables = append(tables, t)
		}
	}
	if err != nil || len(tables) == 0 {
		return nil, err
	}
	keyed := map[*capture.Table][]string{}
	err = db.eachOf(ctx, tables, `SELECT table_schema, table_name, column_name, data_type, column_type, character_set_name, collation_name, column_key, extra,
		is_nullable = 'NO' OR column_default <> 'NULL' OR generation_expression <> ''
		FROM information_schema.columns WHERE `+within(tables, "table_schema")+` ORDER BY ordinal_position`, func(t *capture.Table, row []string) {
		c, err := values.Declared(row[0], row[1], row[2], row[3])
		if err != nil {
			t.Problem = err.Error() + ". Give it another, or leave the table out with excludeTables"
		} else if row[5] == "PRI" {
			keyed[t] = append(keyed[t], c.Name)
		}
		if c.Counts = strings.Contains(row[6], "auto_increment"); row[7] == "1" {
			t.Filled = append(t.Filled, c.Name)
		}
		s := own(t)
		t.Columns, s.Columns, s.collations = append(t.Columns, c.Flow()), append(s.Columns, c), append(s.collations, row[4])
	})
	// One without columns was dropped meanwhile.
	tables = slices.DeleteFunc(tables, func(t *capture.Table) bool { return len(t.Columns) == 0 })
	if err == nil && len(tables) > 0 {
		err = db.findKeys(ctx, tables, keyed)
	}
	return tables, err
}

// MariaDB logs a sequence as a table of so many columns.
const sequenceColumns = 8

func (db *database) isSequence(ctx context.Context, d sdk.Dataset) (is bool, err error) {
	one := []*capture.Table{{Shape: capture.Shape{Dataset: d}}}
	err = db.eachOf(ctx, one, "SELECT table_schema, table_name FROM information_schema.tables WHERE table_type = 'SEQUENCE' AND "+within(one, "table_schema"),
		func(*capture.Table, []string) { is = true })
	return is, err
}

func lower(d sdk.Dataset) sdk.Dataset {
	return sdk.Dataset{Namespace: strings.ToLower(d.Namespace), Name: strings.ToLower(d.Name)}
}

// findKeys takes the columns that the server uses for each table's key. Without a primary key, they are those of a unique index.
func (db *database) findKeys(ctx context.Context, tables []*capture.Table, keyed map[*capture.Table][]string) error {
	type index struct {
		table *capture.Table
		name  string
	}
	var indexes []index
	columns, partial := map[index][]string{}, map[index]bool{}
	err := db.eachOf(ctx, tables, `SELECT table_schema, table_name, index_name, column_name, sub_part FROM information_schema.statistics
		WHERE non_unique = 0 AND `+within(tables, "table_schema")+` ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index`, func(t *capture.Table, row []string) {
		i := index{t, row[0]}
		if columns[i] == nil {
			indexes = append(indexes, i)
		}
		columns[i], partial[i] = append(columns[i], row[1]), partial[i] || row[2] != ""
	})
	for _, i := range indexes {
		t := i.table
		if t.Key != nil || !slices.Equal(slices.Sorted(slices.Values(columns[i])), slices.Sorted(slices.Values(keyed[t]))) {
			t.Unique = append(t.Unique, columns[i])
			continue
		}
		if t.Key, own(t).Key, own(t).Primary = columns[i], columns[i], i.name == "PRIMARY"; !partial[i] {
			t.Order = []string{} // for findProblems to fill
		}
	}
	return err
}
