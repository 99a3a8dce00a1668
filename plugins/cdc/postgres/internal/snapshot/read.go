package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/catalog"
	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/database"
	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/values"
)

const begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

// rowsPerLock ends a transaction now and then, so that DDL need not wait for a whole load.
const rowsPerLock = 250_000

// ErrAltered says that the table must be read with a newer snapshot.
var ErrAltered = errors.New("the table was altered or truncated after the snapshot was taken")

// Reader reads key ranges of one table.
type Reader struct {
	Conn  *pgx.Conn
	Table *catalog.Table
	// Snapshot may be nil, if the rows need not be of one moment.
	Snapshot *Snapshot
	// Row takes a row whose cells are valid until it returns, and says whether the batch is full.
	Row func(cells [][]byte) (full bool, err error)
	// Batch follows a full batch, and says that the rows so far are all those up to last. The
	// rows that end the range get no call.
	Batch func(last Key) error
}

// Read reads a range. After an error the connection is of no more use.
func (r Reader) Read(ctx context.Context, keys Range) error {
	for more := true; more; {
		if err := r.begin(ctx); err != nil {
			return err
		}
		var err error
		if keys.After, err = r.readSome(ctx, keys); err != nil {
			return err
		}
		if _, err := r.Conn.Exec(ctx, "COMMIT"); err != nil {
			return err
		}
		more = keys.After != nil
	}
	return nil
}

// begin makes sure that the table's files are those of the snapshot. To an older
// snapshot, a table that was truncated or rewritten looks empty.
func (r Reader) begin(ctx context.Context) error {
	sql := begin + ";"
	if r.Snapshot != nil {
		sql += "SET TRANSACTION SNAPSHOT " + database.Literal(r.Snapshot.name) + ";"
	}
	sql += fmt.Sprintf(`LOCK %s IN ACCESS SHARE MODE;
		SELECT %s::regclass::oid = %d AND NOT EXISTS (SELECT FROM pg_class WHERE relfilenode <> pg_relation_filenode(oid)
			AND oid IN (SELECT %[3]d::oid UNION SELECT relid FROM pg_partition_tree(%[3]d::oid)));
		SET LOCAL enable_sort = off; SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL search_path = %s`,
		r.Table.Only(), database.Literal(r.Table.SQL()), r.Table.OID, r.Table.SearchPath)
	results, err := r.Conn.PgConn().Exec(ctx, sql).ReadAll()
	for _, result := range results {
		if len(result.Rows) > 0 && string(result.Rows[0][0]) != "t" {
			return ErrAltered
		}
	}
	return err
}

// query uses the extended protocol rather than COPY, which takes no parameters, and
// cannot send some columns as text and the others in binary.
func (r Reader) query(keys Range) (sql string, p database.Params, formats []int16) {
	k := KeysOf(r.Table, r.Table.Columns)
	names, _ := selectList(k.columns)
	all, formats := selectList(r.Table.Columns)
	sql = fmt.Sprintf("SELECT %s FROM %s WHERE true", all, r.Table.Only())
	if keys.After != nil {
		sql += fmt.Sprintf(" AND %s > %s", k.row(), k.bind(&p, keys.After))
	}
	if keys.UpTo != nil {
		sql += fmt.Sprintf(" AND %s <= %s", k.row(), k.bind(&p, keys.UpTo))
	}
	if names != "" {
		sql += fmt.Sprintf(" ORDER BY %s LIMIT %d", names, rowsPerLock)
	}
	return sql, p, formats
}

// readSome returns the key to go on after, or nil at the range's end.
func (r Reader) readSome(ctx context.Context, keys Range) (next Key, err error) {
	sql, p, formats := r.query(keys)
	places := values.Places(r.Table.Columns, r.Table.Key)
	result := r.Conn.PgConn().ExecParams(ctx, sql, p.Values, p.OIDs, p.Formats, formats)
	for count := 1; result.NextRow(); count++ {
		if count == 1 {
			for i, field := range result.FieldDescriptions() {
				if c := r.Table.Columns[i]; field.DataTypeOID != c.OID || int16(field.TableAttributeNumber) != c.Number {
					return nil, ErrAltered
				}
			}
		}
		full, err := r.Row(result.Values())
		if count == rowsPerLock {
			next = KeyOf(result.Values(), places)
		}
		if err == nil && full {
			if last := KeyOf(result.Values(), places); last == nil || !last.equal(keys.UpTo) {
				err = r.Batch(last)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	_, err = result.Close()
	return next, err
}

// KeyOf copies some of a row's cells.
func KeyOf(cells [][]byte, places []int) (key Key) {
	for _, at := range places {
		key = append(key, bytes.Clone(cells[at]))
	}
	return key
}
