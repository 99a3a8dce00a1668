package console

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/sdk"
)

var _ sdk.PlainSink = (*sink)(nil)

// writes keeps each write apart.
type writes []string

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, string(p))
	return len(p), nil
}

func write(t *testing.T, to io.Writer, column string, values []string, kinds ...sdk.RowKind) error {
	t.Helper()
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: column, Type: arrow.BinaryTypes.String}}, nil))
	b.Field(0).(*array.StringBuilder).AppendValues(values, nil)
	s, err := newSink(&sdk.Env{Console: to}, Config{})
	if err != nil {
		t.Fatal(err)
	}
	return s.Write(t.Context(), sdk.SinkBatch{Batch: sdk.Batch{Record: b.NewRecordBatch(), Kinds: kinds}})
}

func TestPrintsRows(t *testing.T) {
	for _, c := range []struct {
		name, column string
		values       []string
		kinds        []sdk.RowKind
		want         string
	}{
		{"appends", "v", []string{"a", "b\nc"}, nil, `{"v":"a"} {"v":"b\nc"} `},
		{"changes", "v", []string{"a", "b", "old", "new", "c"}, []sdk.RowKind{sdk.Snapshot, sdk.Insert, sdk.UpdateBefore, sdk.UpdateAfter, sdk.Delete},
			`{"v":"a","__op":"r"} {"v":"b","__op":"c"} {"v":"new","__op":"u"} {"v":"c","__op":"d"} `},
		{"a selected op is not repeated", "__op", []string{"d"}, []sdk.RowKind{sdk.Delete}, `{"__op":"d"} `},
	} {
		t.Run(c.name, func(t *testing.T) {
			var out strings.Builder
			if err := write(t, &out, c.column, c.values, c.kinds...); err != nil {
				t.Fatal(err)
			}
			if got := strings.ReplaceAll(out.String(), "\n", " "); got != c.want {
				t.Errorf("got %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestWritesWholeLines(t *testing.T) {
	var out writes
	long := strings.Repeat("x", writeBytes)
	if err := write(t, &out, "v", []string{long, "a", "b"}); err != nil {
		t.Fatal(err)
	}
	if len(out) != 2 || out[0] != `{"v":"`+long+"\"}\n" || out[1] != "{\"v\":\"a\"}\n{\"v\":\"b\"}\n" {
		t.Errorf("got %.40q", out)
	}
}

func TestReportsAClosedConsole(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	if err := write(t, w, "v", []string{"a"}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
