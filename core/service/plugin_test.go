package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// The test binary is also the plugin "toy", written as a third party would.
func TestMain(m *testing.M) {
	if os.Getenv("RUNNEL_PLUGIN") == "" {
		os.Exit(m.Run())
	}
	sdk.Serve(sdk.Connector{
		Name: "toy", Version: "1",
		Source: sdk.SourceOf(func(env *sdk.Env, c toyConfig) (*toy, error) { return &toy{env: env, config: c}, nil }),
		Sink:   sdk.SinkOf(func(env *sdk.Env, c toyConfig) (*toy, error) { return &toy{env: env, config: c}, nil }),
	})
}

type toyConfig struct {
	Does     string `json:"does,omitempty" jsonschema:"default=rows"`
	Password string `json:"password,omitempty" jsonschema_extras:"x-secret=true"`
}

type toy struct {
	env    *sdk.Env
	config toyConfig
	lines  []byte
}

// big is past gRPC's default limit of 4 MiB.
var big = bytes.Repeat([]byte("0123456789abcdef"), 5<<20/16)

func (t *toy) Plan() sdk.Plan {
	switch t.config.Does {
	case "changes":
		return sdk.Plan{RowKinds: []sdk.RowKind{sdk.UpdateBefore, sdk.UpdateAfter, sdk.Delete}, Events: []sdk.Event{sdk.Truncate}, Keyed: &sdk.Keyed{}}
	case "upserts":
		return sdk.Plan{Keyed: &sdk.Keyed{}}
	}
	return sdk.Plan{}
}

func (t *toy) Read(ctx context.Context, splits <-chan sdk.Split, out sdk.Output) error {
	split := <-splits
	ids := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil))
	ids.Field(0).(*array.Int64Builder).AppendValues([]int64{1, 2, 3}, nil)
	b := sdk.SourceBatch{Batch: sdk.Batch{Dataset: split.Dataset, Record: ids.NewRecordBatch()}, Positions: []sdk.Position{{Split: split.ID, Value: big}}}
	if len(split.Position) > 0 {
		t.env.Log.Info("resumed", "intact", bytes.Equal(split.Position, big))
		return nil
	}
	switch t.config.Does {
	case "changes":
		b.Event, b.Kinds = sdk.Truncate, []sdk.RowKind{sdk.UpdateBefore, sdk.UpdateAfter, sdk.Delete}
		schema := sdk.MarkKeys(arrow.NewSchema(append(b.Record.Schema().Fields(), arrow.Field{Name: "v", Type: arrow.PrimitiveTypes.Int64, Nullable: true}), nil), []string{"id"})
		rec, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"id":1,"v":7},{"id":1,"v":8},{"id":1}]`))
		if _, refused := out.Propose(ctx, split.Dataset, schema); err != nil || refused != nil {
			return errors.Join(err, refused)
		}
		b.Record, b.Absent = rec, map[string][]byte{"v": {0b100}}
	case "rejects":
		b.Rejects = []sdk.Reject{
			{Reason: "a", Payload: []byte("small"), Error: "not text: \xff"},
			{Reason: "b", Payload: []byte("head"), Rest: bytes.NewReader(big)},
			{Reason: "a", Rest: strings.NewReader("")},
		}
	case "leaks":
		t.env.Log.Warn("login as "+t.config.Password, "url", "x://u:"+t.config.Password+"@h", "canary", os.Getenv("CANARY"))
		return sdk.Fatalf("%q was refused", t.config.Password)
	case "panics":
		panic("out of toys")
	case "blames":
		return sdk.FieldErrorf("does", "no such thing")
	case "forks":
		child := exec.Command("sleep", "600")
		if err := child.Start(); err != nil {
			return err
		}
		t.env.Log.Info("forked", "pid", child.Process.Pid)
	}
	return out.Emit(ctx, b)
}

func (t *toy) Write(_ context.Context, b sdk.SinkBatch) error {
	if b.Event != sdk.NoEvent {
		t.lines = fmt.Appendln(t.lines, b.Event)
		return nil
	} else if len(b.Kinds) > 0 {
		t.lines = fmt.Appendln(t.lines, b.Kinds, b.Absent, sdk.Keys(b.Target))
	}
	for i := range int(b.Record.NumRows()) {
		row := format.NewRowEncoder(b.Record.Schema()).AppendRow(nil, b.Record, i)
		if t.config.Does == "refuses" && i == 1 {
			if err := t.env.Refuse(sdk.Reject{Payload: row}); err != nil {
				return err
			}
			continue
		}
		t.lines = append(append(t.lines, row...), '\n')
	}
	return nil
}

func (t *toy) Flush(context.Context) error {
	_, err := io.Copy(t.env.Console, bytes.NewReader(t.lines))
	t.lines = nil
	return err
}
