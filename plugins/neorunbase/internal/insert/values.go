package insert

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/plugins/neorunbase/internal/server"
	"github.com/runnelhq/runnel/sdk/format"
)

type table struct {
	name server.Name
	// printed has the columns that take any value as text, such as JSON's.
	printed map[string]bool
}

func newTable(name server.Name, columns []server.Column) *table {
	t := &table{name: name, printed: map[string]bool{}}
	for _, c := range columns {
		t.printed[c.Name] = c.Printed
	}
	return t
}

// values writes a record's rows as SQL.
type values struct {
	rec arrow.RecordBatch
	// head is the statement up to its first row.
	head    string
	printed []bool
	cell    []byte
}

func newValues(t *table, rec arrow.RecordBatch) *values {
	v := &values{rec: rec}
	var names []string
	for _, f := range rec.Schema().Fields() {
		names, v.printed = append(names, server.Quote(f.Name)), append(v.printed, t.printed[f.Name])
	}
	v.head = "INSERT INTO " + t.name.SQL() + " (" + strings.Join(names, ", ") + ") VALUES "
	return v
}

// appendRow fails for a row that no statement can hold.
func (v *values) appendRow(dst []byte, row int) ([]byte, error) {
	dst = append(dst, '(')
	for i, col := range v.rec.Columns() {
		if i > 0 {
			dst = append(dst, ',')
		}
		if col.DataType().ID() == arrow.NULL || col.IsNull(row) {
			dst = append(dst, "NULL"...)
			continue
		}
		switch col := col.(type) {
		case interface{ Value(int) string }:
			if !server.IsText(col.Value(row)) {
				return nil, fmt.Errorf("the column %q %w", v.rec.ColumnName(i), server.ErrNoText)
			}
			dst = server.AppendLiteral(dst, col.Value(row))
		case interface{ Value(int) []byte }:
			dst = append(hex.AppendEncode(append(dst, `'\x`...), col.Value(row)), '\'')
		default:
			dst = v.appendOther(dst, i, row)
		}
	}
	return append(dst, ')'), nil
}

// appendOther goes by the value's JSON, whose numbers are exact.
func (v *values) appendOther(dst []byte, i, row int) []byte {
	col := v.rec.Column(i)
	v.cell = format.AppendValue(v.cell[:0], col, row)
	switch text := v.cell; {
	case col.DataType().ID() == arrow.TIMESTAMP:
		text = bytes.Replace(bytes.Replace(text[1:len(text)-1], []byte("T"), []byte(" "), 1), []byte("Z"), []byte("+00"), 1)
		return server.AppendLiteral(dst, string(text))
	case text[0] == '"':
		return server.AppendLiteral(dst, string(text[1:len(text)-1]))
	case v.printed[i] || text[0] == '{' || text[0] == '[' || string(text) == "-0":
		return server.AppendLiteral(dst, string(text))
	}
	return append(dst, v.cell...)
}
