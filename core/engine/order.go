package engine

import (
	"fmt"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/runnelhq/runnel/core/link"
	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/core/reject"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
	"github.com/runnelhq/runnel/sdk/key"
)

// order gives a batch's rows and rejects their places among all that the flow has read.
// A change's place is its __seq.
type order struct {
	start int64
	// rowsBefore has an entry for each reject.
	rowsBefore []int
}

func orderOf(start int64, b host.SourceBatch) order {
	o, least := order{start, make([]int, len(b.Rejects))}, 0
	for i, r := range b.Rejects {
		least = min(max(least, r.Row), int(b.Count))
		o.rowsBefore[i] = least
	}
	return o
}

func (o order) reject(i int) int64 { return o.start + int64(o.rowsBefore[i]+i) }

func (o order) row(i int) int64 { return o.start + int64(i+sort.SearchInts(o.rowsBefore, i+1)) }

// place returns the next places for a batch.
func (t *task) place(b host.SourceBatch) order {
	o := orderOf(t.seq, b)
	if len(b.Rejects) > 0 && t.recipe(b.Dataset).Changes {
		clear(o.rowsBefore) // a batch's stamps have no gaps
	}
	return o
}

// trailed reports whether only the trail can tell if a dataset's reject is its key's newest.
func trailed(r operator.Recipe) bool { return r.Keyed != nil && !r.Changes }

// keyForm changes when the same key would have other bytes, or a row another effect on it.
func keyForm(r operator.Recipe, chain *operator.Chain) string {
	if !trailed(r) {
		return "none"
	}
	form := fmt.Sprint(r.Keyed.IgnoresDeletes)
	for _, name := range chain.Keys() {
		fields, _ := chain.Schema().FieldsByName(name)
		kind := fields[0].Type.String()
		if decimal, ok := fields[0].Type.(arrow.DecimalType); ok {
			kind = fmt.Sprint("decimal", decimal.GetScale())
		} else if id := fields[0].Type.ID(); arrow.IsSignedInteger(id) {
			kind = "integer"
		} else if arrow.IsFloating(id) {
			kind = "float"
		}
		form += fmt.Sprintf(" %q %s", name, kind)
	}
	return form
}

// keysOf hashes the key of each row of a result, which must have some.
func keysOf(d sdk.Dataset, chain *operator.Chain, result operator.Result) ([]reject.Key, error) {
	encoder, err := key.New(result.Record, chain.Keys())
	if err != nil {
		return nil, sdk.Fatalf("dataset %s: %w", d, err)
	}
	text := fmt.Appendf(nil, "%q%q", d.Namespace, d.Name)
	prefix, keys := len(text), make([]reject.Key, result.Record.NumRows())
	for row := range keys {
		text = encoder.Append(text[:prefix], row)
		keys[row] = xxh3.Hash128(text).Bytes()
	}
	return keys, nil
}

// inputRow returns the row of a chain's input that made a row of its result.
func inputRow(result operator.Result, row int) int {
	if result.Rows == nil {
		return row
	}
	return int(result.Rows[row])
}

// leavesMark reports whether a row of a result decides what its key holds.
func leavesMark(r operator.Recipe, result operator.Result, row int) bool {
	return !r.Keyed.IgnoresDeletes || len(result.Kinds) == 0 || result.Kinds[row] != sdk.Delete
}

// marksOf returns what the trail keeps of a result, which must have rows.
func marksOf(recipe operator.Recipe, chain *operator.Chain, result operator.Result, o order) (form string, marks []link.Mark, err error) {
	if form = keyForm(recipe, chain); !trailed(recipe) {
		return form, nil, nil
	}
	keys, err := keysOf(recipe.Dataset, chain, result)
	marks = make([]link.Mark, 0, len(keys))
	for row, key := range keys {
		if leavesMark(recipe, result, row) {
			marks = append(marks, link.Mark{Key: key, Place: o.row(inputRow(result, row))})
		}
	}
	return form, marks, err
}
