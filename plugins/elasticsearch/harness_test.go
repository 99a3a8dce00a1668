package elasticsearch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/sdk"
)

// A rig plays the hub to one process's sink.
type rig struct {
	t *testing.T
	*sink
	dataset sdk.Dataset
	schema  *arrow.Schema
	// refused holds each reject's payload, and why its errors.
	refused, why []string
}

func field(name string, typ arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: typ, Nullable: true}
}

// newRig starts with the columns id, which is the key, and v. Settings are JSON without the braces.
func newRig(t *testing.T, endpoint, index, settings string) *rig {
	t.Helper()
	r := &rig{t: t, dataset: sdk.Dataset{Name: "orders"}}
	r.columns(1, field("id", arrow.PrimitiveTypes.Int64), field("v", arrow.BinaryTypes.String))
	c, err := sdk.DecodeConfig[config](fmt.Appendf(nil, `{"endpoint":%q,"index":%q,%s}`, endpoint, index, settings))
	must(t, err)
	r.sink, err = newSink(&sdk.Env{Refuse: func(reject sdk.Reject) error {
		r.refused, r.why = append(r.refused, string(reject.Payload)), append(r.why, reject.Error)
		return nil
	}}, c)
	must(t, err)
	return r
}

const upsert = `"mode":"upsert"`

// columns sets the schema, of which the first few fields are the key.
func (r *rig) columns(keys int, fields ...arrow.Field) {
	var names []string
	for _, f := range fields[:keys] {
		names = append(names, f.Name)
	}
	r.schema = sdk.MarkKeys(arrow.NewSchema(fields, nil), names)
}

var kinds = map[string]sdk.RowKind{"+I": sdk.Insert, "-U": sdk.UpdateBefore, "+U": sdk.UpdateAfter, "-D": sdk.Delete}

// send writes and flushes changes such as `+I {"id":1}`. What a +U does not name is absent.
func (r *rig) send(changes ...string) error {
	r.t.Helper()
	b := sdk.SinkBatch{Target: r.schema, Batch: sdk.Batch{Dataset: r.dataset, Absent: map[string][]byte{}}}
	var rows []string
	for i, change := range changes {
		b.Kinds, rows = append(b.Kinds, kinds[change[:2]]), append(rows, change[3:])
		for _, f := range r.schema.Fields() {
			if change[:2] == "+U" && !strings.Contains(change, `"`+f.Name+`":`) {
				if b.Absent[f.Name] == nil {
					b.Absent[f.Name] = make([]byte, len(changes)/8+1)
				}
				bitutil.SetBit(b.Absent[f.Name], i)
			}
		}
	}
	var err error
	b.Record, _, err = array.RecordFromJSON(memory.DefaultAllocator, r.schema, strings.NewReader("["+strings.Join(rows, ",")+"]"))
	must(r.t, err)
	if err := r.Write(r.t.Context(), b); err != nil {
		return err
	}
	return r.Flush(r.t.Context())
}

func (r *rig) event(e sdk.Event) error {
	return r.Write(r.t.Context(), sdk.SinkBatch{Target: r.schema, Batch: sdk.Batch{Dataset: r.dataset, Event: e}})
}

// wantError also expects that no row was rejected for it.
func (r *rig) wantError(err error, fatal bool, words string) {
	r.t.Helper()
	if err == nil || sdk.IsFatal(err) != fatal || !strings.Contains(err.Error(), words) || len(r.refused) > 0 {
		r.t.Errorf("got %v and the rejects %v; want an error with %q that needs a person: %v", err, r.why, words, fatal)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
