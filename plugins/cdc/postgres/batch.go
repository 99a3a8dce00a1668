package postgres

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/database"
	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/pgoutput"
	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/values"
	"github.com/runnelhq/runnel/sdk"
)

// batch gathers one table's rows and rejects.
type batch struct {
	dataset sdk.Dataset
	builder *values.Builder
	kinds   []sdk.RowKind
	times   []int64
	rejects []sdk.Reject
}

func newBatch(d sdk.Dataset, columns []values.Column, schema *arrow.Schema) *batch {
	return &batch{dataset: d, builder: values.NewBuilder(columns, schema)}
}

func (b *batch) add(kind sdk.RowKind, time int64, row *pgoutput.Row) *values.Unfit {
	unfit := b.builder.Add(row.Cells, row.Absent)
	if unfit == nil {
		b.kinds, b.times = append(b.kinds, kind), append(b.times, time)
	}
	return unfit
}

func (b *batch) dropLast() {
	rows := len(b.kinds) - 1
	b.builder.Truncate(rows)
	b.kinds, b.times = b.kinds[:rows], b.times[:rows]
}

func (b *batch) isEmpty() bool { return len(b.kinds)+len(b.rejects) == 0 }

// view is valid until reset.
func (b *batch) view() sdk.SourceBatch {
	out := sdk.SourceBatch{Batch: sdk.Batch{Dataset: b.dataset}, Rejects: b.rejects}
	if len(b.kinds) > 0 {
		out.Kinds, out.Times = b.kinds, b.times
		out.Record, out.Absent = b.builder.Record()
	}
	return out
}

func (b *batch) reset() {
	b.builder.Reset()
	b.kinds, b.times, b.rejects = values.Emptied(b.kinds), values.Emptied(b.times), nil
}

// rowWeight is about what a row takes in a batch beyond its values.
func rowWeight(columns int) int { return 16 + 4*columns }

// rowJSON writes the members of a rejected row, with each value as the server prints it.
func rowJSON(ctx context.Context, db *database.Shared, columns []values.Column, row *pgoutput.Row) ([]byte, error) {
	cells := slices.Clone(row.Cells)
	var binary []database.Binary
	for i, c := range columns {
		if cells[i] != nil && c.Kind != values.Printed && (c.Kind != values.Text || c.List) {
			binary = append(binary, database.Binary{OID: c.OID, Cell: &cells[i]})
		}
	}
	if err := db.Print(ctx, binary); err != nil {
		return nil, err
	}
	for _, value := range binary {
		if value.Failure != nil {
			*value.Cell = hex.AppendEncode([]byte(`\x`), *value.Cell)
		}
	}
	var members []byte
	for i, c := range columns {
		if slices.Contains(row.Absent, i) {
			continue
		}
		var value *string
		if cell := cells[i]; cell != nil && utf8.Valid(cell) {
			value = new(string(cell))
		} else if cell != nil {
			value = new(`\x` + hex.EncodeToString(cell))
		}
		member, _ := json.Marshal(map[string]*string{c.Name: value}) // strings cannot fail
		members = append(append(members, ','), member[1:len(member)-1]...)
	}
	return members, nil
}

// reject keeps a row as JSON, with its op and, for an update, the old row if the log has one.
func (b *batch) reject(ctx context.Context, db *database.Shared, columns []values.Column, op string, before, row *pgoutput.Row, cause error) error {
	payload := fmt.Appendf(nil, `{"__op":%q`, op)
	if before != nil {
		members, err := rowJSON(ctx, db, columns, before)
		if err != nil {
			return err
		}
		payload = fmt.Appendf(payload, `,"__before":{%s}`, members[min(1, len(members)):])
	}
	members, err := rowJSON(ctx, db, columns, row)
	payload = append(append(payload, members...), '}')
	b.rejects = append(b.rejects, sdk.Reject{Reason: sdk.ReasonSchemaMismatch, Error: cause.Error(), Source: b.dataset.String(), Payload: payload})
	return err
}
