package database

import (
	"context"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Binary is a value in its type's binary form.
type Binary struct {
	OID uint32
	// Cell is where the value is, and where Print puts its text.
	Cell *[]byte
	// Failure is why the server could not read the value. Cell is then as it was.
	Failure error
}

// isEmpty knows the values that the server sends but does not take back. Each prints as nothing.
func (b Binary) isEmpty() bool {
	const int2vector, oidvector, tsquery = 22, 30, 3615
	const vectorHeader, queryHeader = 20, 4
	switch b.OID {
	case int2vector, oidvector:
		return *b.Cell != nil && len(*b.Cell) <= vectorHeader
	case tsquery:
		return len(*b.Cell) == queryHeader
	}
	return false
}

// printedAtOnce stays below the server's limit of 1664 columns.
const printedAtOnce = 1000

// Print has the server turn values into text. Only it knows every type.
func (s *Shared) Print(ctx context.Context, values []Binary) error {
	for part := range slices.Chunk(values, printedAtOnce) {
		if err := s.Use(ctx, func(ctx context.Context, conn *pgx.Conn) error { return printAll(ctx, conn, part) }); err != nil {
			return err
		}
	}
	return nil
}

func printAll(ctx context.Context, conn *pgx.Conn, values []Binary) error {
	var p Params
	sql := []byte("SELECT ")
	for i, v := range values {
		if v.isEmpty() {
			p.Add([]byte{}, pgtype.TextOID, pgx.BinaryFormatCode)
		} else {
			p.Add(*v.Cell, v.OID, pgx.BinaryFormatCode)
		}
		sql = append(strconv.AppendInt(append(sql, '$'), int64(i+1), 10), ',')
	}
	result := conn.PgConn().ExecParams(ctx, string(sql[:len(sql)-1]), p.Values, p.OIDs, p.Formats, nil).Read()
	switch {
	case result.Err == nil:
		for i, text := range result.Rows[0] {
			*values[i].Cell = text
		}
		return nil
	case !IsAboutStatement(result.Err):
		return result.Err
	case len(values) == 1:
		values[0].Failure = result.Err
		return nil
	}
	if err := printAll(ctx, conn, values[:len(values)/2]); err != nil {
		return err
	}
	return printAll(ctx, conn, values[len(values)/2:])
}
