package sqldb

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/stdlib"
)

// Below these many rows an INSERT is as fast as a COPY, and as a COPY and a merge.
const (
	fewToCopy  = 16
	fewToStage = 500
)

// pgBulk copies rows into their table or, for an upsert, into a temporary one that is merged into it.
func pgBulk(ctx context.Context, tx *Tx, r Rows, picked []int, upsert bool) (bool, error) {
	switch {
	case !upsert && r.table.copies && len(picked) >= fewToCopy:
		return true, copyRows(ctx, tx, r.table.quoted, r, picked)
	case !upsert || !r.table.stages || len(picked) < fewToStage:
		return false, nil
	}
	// A transaction holds a lock on every table that it has made, so it makes few.
	columns := list(r.columns, "@", ", ")
	stage := fmt.Sprintf("pg_temp.runnel_%.8x", sha256.Sum256([]byte(r.table.quoted+columns)))
	_, err := tx.tx.ExecContext(ctx, "CREATE TEMPORARY TABLE IF NOT EXISTS "+stage+" ON COMMIT DROP AS SELECT "+columns+" FROM "+r.table.quoted+" WITH NO DATA")
	if err == nil {
		err = copyRows(ctx, tx, stage, r, picked)
	}
	if err == nil {
		_, err = tx.tx.ExecContext(ctx, pgInsert(r)+"SELECT "+columns+" FROM "+stage+r.onConflict(r.besideKey())+"; TRUNCATE "+stage)
	}
	return true, err
}

// copyRows uses the binary format, unless a column's type has none that is known here.
func copyRows(ctx context.Context, tx *Tx, table string, r Rows, picked []int) error {
	statement := "COPY " + table + " (" + list(r.columns, "@", ", ") + ") FROM STDIN"
	in := &copyStream{rows: picked, appendRow: r.appendTextRow}
	if appendRow := r.binaryRows(); appendRow != nil {
		statement += " (FORMAT binary)"
		in.appendRow, in.buffer = appendRow, []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")
		in.end = "\xff\xff"
	}
	return tx.conn.Raw(func(conn any) error {
		_, err := conn.(*stdlib.Conn).Conn().PgConn().CopyFrom(ctx, in, statement)
		if m, ok := in.misfit.Load().(misfit); ok {
			return m
		}
		return err
	})
}

// A copyStream encodes rows while the server takes the ones before.
type copyStream struct {
	rows      []int
	appendRow func(dst []byte, row int) ([]byte, error)
	buffer    []byte
	sent      int
	end       string
	misfit    atomic.Value
}

func (s *copyStream) Read(p []byte) (n int, err error) {
	if s.sent == len(s.buffer) {
		s.buffer, s.sent = s.buffer[:0], 0
		for ; len(s.rows) > 0 && len(s.buffer) < len(p)*7/8+1; s.rows = s.rows[1:] {
			if s.buffer, err = s.appendRow(s.buffer, s.rows[0]); err != nil {
				s.misfit.Store(err)
				return 0, errors.New("a value does not fit")
			}
		}
		if len(s.rows) == 0 {
			s.buffer, s.end = append(s.buffer, s.end...), ""
		}
		if len(s.buffer) == 0 {
			return 0, io.EOF
		}
	}
	n = copy(p, s.buffer[s.sent:])
	s.sent += n
	return n, nil
}

var copyEscaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`)

func (r Rows) appendTextRow(dst []byte, row int) ([]byte, error) {
	for _, c := range r.columns {
		value, err := r.table.dialect.value(c, r.arrays[c], row)
		if err != nil {
			return nil, misfit{c, err}
		} else if text, ok := value.(string); ok {
			dst = append(append(dst, copyEscaper.Replace(text)...), '\t')
		} else {
			dst = append(dst, "\\N\t"...)
		}
	}
	dst[len(dst)-1] = '\n'
	return dst, nil
}
