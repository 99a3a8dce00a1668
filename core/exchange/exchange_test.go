package exchange

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

func schemaOf(v arrow.DataType, nullable bool) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{{Name: "k", Type: arrow.PrimitiveTypes.Int64}, {Name: "v", Type: v, Nullable: nullable}}, nil)
}

func batchOf(t *testing.T, rows string, kinds ...sdk.RowKind) sdk.Batch {
	t.Helper()
	rec, _, err := array.RecordFromJSON(memory.DefaultAllocator, schemaOf(arrow.PrimitiveTypes.Int32, true), strings.NewReader(rows))
	if err != nil {
		t.Fatal(err)
	}
	return sdk.Batch{Record: rec, Kinds: kinds}
}

func TestAnUpdateThatChangesOwnerIsADeleteAndAnInsert(t *testing.T) {
	b := batchOf(t, `[{"k":1},{"k":2},{"k":3},{"k":3}]`, sdk.UpdateBefore, sdk.UpdateAfter, sdk.UpdateBefore, sdk.UpdateAfter)
	b.Times, b.Absent = []int64{10, 11, 12, 13}, map[string][]byte{"v": {0b1010}}
	old, rest := Take(b, []int32{0}), Take(b, []int32{1, 2, 3})
	if !slices.Equal(old.Kinds, []sdk.RowKind{sdk.Delete}) || old.Absent["v"][0] != 0 {
		t.Errorf("%+v", old)
	}
	if !slices.Equal(rest.Kinds, []sdk.RowKind{sdk.Insert, sdk.UpdateBefore, sdk.UpdateAfter}) ||
		!slices.Equal(rest.Times, []int64{11, 12, 13}) || rest.Absent["v"][0] != 0b101 {
		t.Errorf("%+v", rest)
	}
}

func TestRowsForAnOlderTargetAreWidened(t *testing.T) {
	rows, err := host.EncodeRows(batchOf(t, `[{"k":1,"v":5},{"k":2,"v":null}]`, sdk.Insert, sdk.Delete))
	if err != nil {
		t.Fatal(err)
	}
	target, _ := schemaOf(arrow.PrimitiveTypes.Int64, false).AddField(2, arrow.Field{Name: "later", Type: arrow.BinaryTypes.String})
	if rows, err = Refit(rows, target); err != nil {
		t.Fatal(err)
	}
	rec, _ := rows.Record()
	if v, ok := rec.Column(1).(*array.Int64); !ok || v.String() != "[5 (null)]" || !slices.Equal(rows.Kinds, []sdk.RowKind{sdk.Insert, sdk.Delete}) {
		t.Errorf("%v, %v", rec, rows.Kinds)
	}
}

func FuzzFramesReadBack(f *testing.F) {
	var seed bytes.Buffer
	_ = frame{7, []byte("header"), []byte("schema"), []byte("body")}.write(&seed)
	f.Add(seed.Bytes())
	f.Add(bytes.Repeat([]byte{0xff}, frameHead))
	f.Fuzz(func(t *testing.T, data []byte) {
		in := bytes.NewReader(data)
		read, err := readFrame(in, 1<<16)
		var again bytes.Buffer
		if err == nil && (read.write(&again) != nil || !bytes.Equal(again.Bytes(), data[:len(data)-in.Len()])) {
			t.Errorf("%x came back as %x", data, again.Bytes())
		}
	})
}
