package exchange

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/core/sql/vector"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
	"github.com/runnelhq/runnel/sdk/key"
)

// Split returns the rows of a batch for each of count owners of keys, in their order.
func Split(b sdk.Batch, keys []string, count int) ([]sdk.Batch, error) {
	encoder, err := key.New(b.Record, keys)
	if err != nil {
		return nil, err
	}
	owned := make([][]int32, count)
	var text []byte
	for row := range int(b.Record.NumRows()) {
		text = encoder.Append(text[:0], row)
		owner := key.Owner(text, count)
		owned[owner] = append(owned[owner], int32(row))
	}
	parts := make([]sdk.Batch, count)
	for owner, rows := range owned {
		parts[owner] = Take(b, rows)
	}
	return parts, nil
}

// Take returns some rows of a batch. Half of an update becomes a delete, or an insert.
func Take(b sdk.Batch, rows []int32) sdk.Batch {
	out := sdk.Batch{Dataset: b.Dataset}
	if len(rows) == 0 {
		return out
	} else if len(rows) == int(b.Record.NumRows()) {
		return b
	}
	columns := make([]arrow.Array, b.Record.NumCols())
	for i := range columns {
		columns[i] = vector.Take(b.Record.Column(i), rows)
	}
	out.Record = array.NewRecordBatch(b.Record.Schema(), columns, int64(len(rows)))
	for i := 0; i < len(rows) && len(b.Kinds) > 0; i++ {
		row, kind := rows[i], b.Kinds[rows[i]]
		if kind == sdk.UpdateBefore && (i+1 == len(rows) || rows[i+1] != row+1) {
			kind = sdk.Delete
		} else if row > 0 && b.Kinds[row-1] == sdk.UpdateBefore && (i == 0 || rows[i-1] != row-1) {
			kind = sdk.Insert
		}
		out.Kinds = append(out.Kinds, kind)
	}
	for i := 0; i < len(rows) && len(b.Times) > 0; i++ {
		out.Times = append(out.Times, b.Times[rows[i]])
	}
	if len(b.Absent) > 0 {
		out.Absent = map[string][]byte{}
	}
	for column, cells := range b.Absent {
		taken := make([]byte, bitutil.BytesForBits(int64(len(rows))))
		for i, row := range rows {
			bitutil.SetBitTo(taken, i, bitutil.BitIsSet(cells, int(row)))
		}
		out.Absent[column] = taken
	}
	return out
}

// Refit gives rows that were made for an older form of a target the types that it has now.
func Refit(rows host.Rows, target *arrow.Schema) (host.Rows, error) {
	schema, err := rows.Schema()
	if err != nil {
		return rows, err
	}
	// The rows have passed the target's checks, and a delete has nulls where it may not.
	var fields []arrow.Field
	for _, f := range target.Fields() {
		if f.Nullable = true; schema.HasField(f.Name) {
			fields = append(fields, f)
		}
	}
	chain, err := operator.Compile(nil, schema)
	if err == nil {
		chain, err = chain.Into(arrow.NewSchema(fields, nil))
	}
	if err != nil || chain.Identity() {
		return rows, err
	}
	b, err := rows.Batch()
	if err != nil {
		return rows, err
	}
	result, err := chain.Apply(b.Record)
	if err != nil {
		return rows, err
	} else if len(result.Failed) > 0 {
		return rows, fmt.Errorf("the target of %s has changed under rows on their way: %w", rows.Dataset, result.Failed[0].Err)
	}
	b.Record = result.Record
	return host.EncodeRows(b)
}
