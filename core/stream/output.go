package stream

import (
	"github.com/runnelhq/runnel/core/plan"
	"github.com/runnelhq/runnel/core/row"
	"github.com/runnelhq/runnel/sdk"
)

// output gathers a keyed operator's results into batches.
type output struct {
	next stage
	node *plan.Node
	// columns has a builder for each of the node's, and parts has the same ones as emit gets their values.
	columns row.Builders
	parts   []row.Builders
	kinds   []sdk.RowKind
	marks   []int64
	bytes   int
	// at is where the results stand, and told what the next stage has heard.
	at, told progress
}

// layOut says which columns are in each part of a result.
func (o *output) layOut(parts ...[]string) {
	o.columns = make(row.Builders, len(o.node.Columns))
	for _, ids := range parts {
		part := make(row.Builders, len(ids))
		for i, id := range ids {
			if at := o.node.Columns.Index(id); at >= 0 && o.columns[at] == nil {
				part[i] = row.NewBuilder(o.node.Columns[at].Type)
				o.columns[at] = part[i]
			}
		}
		o.parts = append(o.parts, part)
	}
}

// emit adds a result. A part that is nil is all NULL.
func (o *output) emit(kind sdk.RowKind, parts ...[]byte) {
	// The halves of an update stay together.
	if n := len(o.kinds); (n >= batchRows || o.bytes >= batchBytes) && (kind != sdk.UpdateAfter || o.kinds[n-1] != sdk.UpdateBefore) {
		o.flush(false)
	}
	for i, part := range parts {
		o.parts[i].Append(part)
		o.bytes += len(part)
	}
	o.kinds, o.marks = append(o.kinds, kind), append(o.marks, o.at.mark)
}

func (o *output) flush(idle bool) {
	if o.at.vacant, o.at.idle = idle, idle; len(o.kinds) == 0 && o.at == o.told {
		return
	}
	b := batch{rows: len(o.kinds), marks: o.marks, progress: o.at}
	if b.rows > 0 {
		b.columns = o.columns.Arrays()
	}
	if o.node.Updates {
		b.kinds = o.kinds
	}
	must(o.next(b))
	o.kinds, o.marks, o.bytes, o.told = o.kinds[:0], o.marks[:0], 0, o.at
}
