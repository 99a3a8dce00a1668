package server

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/runnelhq/runnel/sdk"
)

// Querier is either way to the server, as a source needs it.
type Querier interface {
	// Query runs one SELECT, and calls header once and then row for each row. Cells
	// are JSON values, or nil for NULL, and are valid until row returns.
	Query(ctx context.Context, sql string, header func([]Column) error, row func(cells [][]byte) error) error
	Close()
}

// Column is a column of a query's result.
type Column struct {
	Name string
	// Type is as format.ParseType takes it. Over REST it is empty.
	Type string
	// Printed says that a flow has no such type, and carries the server's text for it.
	Printed bool

	number bool
}

var typeOf = map[uint32]string{
	pgtype.BoolOID: "BOOLEAN", pgtype.Int2OID: "INT", pgtype.Int4OID: "INT", pgtype.Int8OID: "BIGINT",
	pgtype.Float4OID: "FLOAT", pgtype.Float8OID: "DOUBLE", pgtype.NumericOID: "STRING", pgtype.ByteaOID: "BYTES",
	pgtype.TextOID: "STRING", pgtype.VarcharOID: "STRING", pgtype.BPCharOID: "STRING", pgtype.NameOID: "STRING", pgtype.UUIDOID: "STRING",
	pgtype.DateOID: "DATE", pgtype.TimeOID: "TIME", pgtype.TimestampOID: "TIMESTAMP", pgtype.TimestamptzOID: "TIMESTAMPTZ",
}

func columnsOf(fields []pgconn.FieldDescription) []Column {
	columns := make([]Column, len(fields))
	for i, f := range fields {
		c := Column{Name: f.Name, Type: typeOf[f.DataTypeOID]}
		switch f.DataTypeOID {
		case pgtype.NumericOID:
			// A negative scale shows here as a large one.
			if precision, scale := (f.TypeModifier-4)>>16, (f.TypeModifier-4)&0xffff; 1 <= precision && precision <= 38 && scale <= precision {
				c.Type = fmt.Sprintf("DECIMAL(%d,%d)", precision, scale)
			}
			c.number = true
		case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID:
			c.number = true
		}
		if c.Type == "" {
			c.Type, c.Printed = "STRING", true
		}
		columns[i] = c
	}
	return columns
}

// IsText reports whether the column's values are no more than their characters.
func (c Column) IsText() bool { return c.Type == "STRING" && !c.number }

// appendJSON takes a value as the server prints it. What is not of the column's
// type stays text, for the decoder to reject.
func (c Column) appendJSON(dst, text []byte) ([]byte, error) {
	switch {
	case c.number && len(text) > 0 && (text[0] == '-' || '0' <= text[0] && text[0] <= '9') && json.Valid(text):
		return append(dst, text...), nil
	case c.Type == "BOOLEAN" && (string(text) == "t" || string(text) == "true"):
		return append(dst, "true"...), nil
	case c.Type == "BOOLEAN" && (string(text) == "f" || string(text) == "false"):
		return append(dst, "false"...), nil
	case c.Type == "BYTES":
		digits, ok := bytes.CutPrefix(text, []byte(`\x`))
		raw, err := hex.AppendDecode(nil, digits)
		if !ok || err != nil {
			return nil, sdk.Fatalf("the server does not print the binary column %q in hex: set its bytea_output to hex", c.Name)
		}
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), raw), '"'), nil
	}
	return AppendJSONString(dst, text), nil
}

// AppendJSONString quotes text. Unlike encoding/json it keeps bytes that are not
// UTF-8, so that their row is rejected and not changed.
func AppendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	from := 0
	for i, c := range text {
		if c < ' ' {
			dst, from = fmt.Appendf(append(dst, text[from:i]...), `\u%04x`, c), i+1
		} else if c == '"' || c == '\\' {
			dst, from = append(append(dst, text[from:i]...), '\\'), i
		}
	}
	return append(append(dst, text[from:]...), '"')
}

// Cell returns the first cell of a query's last row, or nil.
func Cell(ctx context.Context, q Querier, sql string) (cell []byte, err error) {
	err = q.Query(ctx, sql, func([]Column) error { return nil }, func(cells [][]byte) error {
		if len(cells) > 0 {
			cell = bytes.Clone(cells[0])
		}
		return nil
	})
	return cell, err
}

// checkLiterals makes sure that no value can end its literal. The probe is one
// string whatever the server makes of a backslash.
func checkLiterals(ctx context.Context, q Querier) error {
	const probe = `a\\b'c`
	cell, err := Cell(ctx, q, "SELECT "+Literal(probe)+" AS probe")
	var got string
	if err == nil && (json.Unmarshal(cell, &got) != nil || got != probe) {
		return sdk.Fatalf("the server does not read strings as standard SQL does, so values could change: turn on its standard_conforming_strings")
	}
	return err
}
