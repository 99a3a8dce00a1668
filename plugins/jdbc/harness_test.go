package jdbc

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/hashicorp/go-hclog"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

type obj = map[string]any

var orders = sdk.Dataset{Namespace: "shop", Name: "orders"}

// A flow plays the hub for one sink.
type flow struct {
	*sink
	t       *testing.T
	target  *arrow.Schema
	columns *arrow.Schema
	n       uint64
	refused []sdk.Reject
}

func sinkFor(env *sdk.Env, settings obj) (*sink, error) {
	text, _ := json.Marshal(settings)
	c, err := sdk.DecodeConfig[config](text)
	if err != nil {
		return nil, err
	}
	return newSink(env, c)
}

func newFlow(t *testing.T, url, table string, more obj) *flow {
	t.Helper()
	f, settings := &flow{t: t}, obj{"url": url, "tableName": table}
	maps.Copy(settings, more)
	var err error
	f.sink, err = sinkFor(&sdk.Env{
		Task: sdk.Task{Incarnation: rand.Text(), Node: "sink"}, Log: hclog.NewNullLogger(), Progress: func() {},
		Refuse: func(r sdk.Reject) error {
			f.refused = append(f.refused, r)
			return nil
		},
	}, settings)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// flow starts one that writes columns, such as "id BIGINT; v STRING", by these keys.
func (s *server) flow(t *testing.T, table, columns string, keys ...string) *flow {
	t.Helper()
	f := newFlow(t, s.url, table, nil)
	must(t, f.evolve(columns, keys...))
	return f
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, fatal bool, words ...string) {
	t.Helper()
	if err == nil || sdk.IsFatal(err) != fatal || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
		t.Errorf("got the error %v (fatal: %t), want one with %q (fatal: %t)", err, sdk.IsFatal(err), words, fatal)
	}
}

func (f *flow) evolve(columns string, keys ...string) error {
	var fields []arrow.Field
	for column := range strings.SplitSeq(columns, "; ") {
		at := strings.LastIndexByte(column, ' ')
		kind, err := format.ParseType(column[at+1:])
		must(f.t, err)
		fields = append(fields, arrow.Field{Name: column[:at], Type: kind, Nullable: true})
	}
	target, err := f.Evolve(f.t.Context(), orders, sdk.MarkKeys(arrow.NewSchema(fields, nil), keys))
	if err != nil {
		return err
	}
	var kept []arrow.Field
	for _, field := range fields {
		found, _ := target.Schema.FieldsByName(field.Name)
		kept = append(kept, found...)
	}
	f.target, f.columns = sdk.MarkKeys(target.Schema, keys), arrow.NewSchema(kept, nil)
	return nil
}

var kinds = map[string]sdk.RowKind{"+I": sdk.Insert, "-U": sdk.UpdateBefore, "+U": sdk.UpdateAfter, "-D": sdk.Delete}

// batch takes rows such as `+I 1,"a"`. A cell that is "?" is absent, and missing ones are null.
func (f *flow) batch(rows ...string) sdk.Batch {
	f.t.Helper()
	b := sdk.Batch{Dataset: orders, Absent: map[string][]byte{}}
	builder := array.NewRecordBuilder(memory.DefaultAllocator, f.columns)
	for row, text := range rows {
		var cells []json.RawMessage
		must(f.t, json.Unmarshal([]byte("["+text[3:]+"]"), &cells))
		b.Kinds = append(b.Kinds, kinds[text[:2]])
		for i, field := range f.columns.Fields() {
			if i < len(cells) && string(cells[i]) != `"?"` {
				cell := string(cells[i])
				if at, ok := field.Type.(*arrow.TimestampType); ok && at.TimeZone == "" {
					cell = strings.Replace(cell, "Z", "", 1)
				}
				must(f.t, builder.Field(i).UnmarshalJSON([]byte("["+cell+"]")))
				continue
			}
			if builder.Field(i).AppendNull(); i < len(cells) {
				b.Absent[field.Name] = append(b.Absent[field.Name], make([]byte, len(rows)/8+1-len(b.Absent[field.Name]))...)
				bitutil.SetBit(b.Absent[field.Name], row)
			}
		}
	}
	b.Record = builder.NewRecordBatch()
	return b
}

func event(e sdk.Event) sdk.Batch { return sdk.Batch{Dataset: orders, Event: e} }

// try takes batches through one transaction.
func (f *flow) try(batches ...sdk.Batch) error {
	ctx := f.t.Context()
	_, err := f.Begin(ctx)
	if err != nil {
		return err
	}
	for i := 0; i < len(batches) && err == nil; i++ {
		err = f.Write(ctx, sdk.SinkBatch{Batch: batches[i], Checkpoint: f.n + 1, Target: f.target})
	}
	if err == nil {
		err = f.Commit(ctx, sdk.Marker{N: f.n + 1})
	}
	if err != nil {
		f.Rollback(ctx)
		return err
	}
	f.n++
	return nil
}

func (f *flow) write(rows ...string) {
	f.t.Helper()
	must(f.t, f.try(f.batch(rows...)))
}

// wantRefused checks the rows refused since it was last called, and returns their errors.
func (f *flow) wantRefused(payloads ...string) (causes string) {
	f.t.Helper()
	var got []string
	for _, r := range f.refused {
		if got, causes = append(got, string(r.Payload)), causes+r.Error+"\n"; r.Reason != sdk.ReasonSinkRefused || r.Dataset != orders {
			f.t.Errorf("a reject is %+v", r)
		}
	}
	if f.refused = nil; !slices.Equal(got, payloads) {
		f.t.Errorf("refused %.200q, want %.200q\n%s", got, payloads, causes)
	}
	return causes
}

// scan returns the rows as JSON, sorted.
func (f *flow) scan(req sdk.ScanRequest) (rows []string) {
	f.t.Helper()
	req.Dataset = orders
	must(f.t, f.Scan(f.t.Context(), req, func(rec arrow.RecordBatch) error {
		rows = append(rows, linesOf(rec)...)
		return nil
	}))
	slices.Sort(rows)
	return rows
}

func linesOf(rec arrow.RecordBatch) (rows []string) {
	for row := range int(rec.NumRows()) {
		rows = append(rows, string(format.NewRowEncoder(rec.Schema()).AppendRow(nil, rec, row)))
	}
	return rows
}

// numbered fills a pattern with each number from one up to another.
func numbered(pattern string, from, to int) (rows []string) {
	for i := from; i < to; i++ {
		rows = append(rows, strings.ReplaceAll(pattern, "#", fmt.Sprint(i)))
	}
	return rows
}
