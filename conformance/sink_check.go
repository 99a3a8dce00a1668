package conformance

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
)

// sinkConsole keeps what a flow's processes print.
type sinkConsole struct {
	mu    sync.Mutex
	text  []byte
	muted bool
}

func (c *sinkConsole) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.muted {
		c.text = append(c.text, p...)
	}
	return len(p), nil
}

func (c *sinkConsole) mute() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.muted = true
}

func (c *sinkConsole) lines() (lines []json.RawMessage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for line := range bytes.Lines(c.text) {
		lines = append(lines, line)
	}
	return lines
}

// read returns the rows that a reader of the target sees now.
func (f *sinkFlow) read() []sinkRow {
	lines := f.console.lines()
	if f.t.Sink.Read != nil {
		f.t.must("read the target", func(ctx context.Context) (err error) {
			lines, err = f.t.Sink.Read(ctx, f.dataset)
			return err
		})
	} else if len(lines) == 0 && len(f.want) > 0 {
		f.t.notChecked("the sink printed nothing, and the test's config has no way to read its target")
	}
	return f.decode(lines)
}

func (f *sinkFlow) decode(lines []json.RawMessage) []sinkRow {
	rows := make([]sinkRow, len(lines))
	for i, line := range lines {
		if err := sinkDecode(line, &rows[i]); err != nil {
			f.t.failf("a row of the target is no JSON object: %.100q: %v", line, err)
		}
	}
	return rows
}

func sinkDecode(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// check fails the case unless the target holds just these rows.
func (f *sinkFlow) check(want sinkRows) {
	if wrong := f.compare(f.read(), want, f.schema.Fields()); wrong != "" {
		f.t.failf("%s", wrong)
	}
}

// compare names the first difference in some columns, or returns "".
func (f *sinkFlow) compare(got []sinkRow, want sinkRows, columns []arrow.Field) string {
	mayRepeat := !sinkIsExact(f.plan) && f.plan.Keyed == nil
	seen := map[int64]bool{}
	for _, row := range got {
		id, ok := sinkID(row)
		switch {
		case !ok:
			return "the target has a row without a whole id: " + sinkShow(row)
		case want[id] == nil:
			return fmt.Sprintf("row %d is in the target, and should not be", id)
		case seen[id] && !mayRepeat:
			return fmt.Sprintf("row %d is in the target twice", id)
		}
		seen[id] = true
		for _, c := range columns {
			if !sinkSame(c.Type, want[id][c.Name], row[c.Name]) {
				return fmt.Sprintf("row %d has %s = %s, and should have %s (%s)", id, c.Name, sinkShow(row[c.Name]), sinkShow(want[id][c.Name]), c.Type)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(want)) {
		if !seen[id] {
			return fmt.Sprintf("row %d is missing: the target has %d of %d", id, len(seen), len(want))
		}
	}
	return ""
}

func sinkID(row sinkRow) (int64, bool) {
	if id, err := strconv.ParseInt(fmt.Sprint(row["id"]), 10, 64); err == nil {
		return id, true
	}
	id := sinkNumber(row["id"])
	if id == nil || !id.IsInt() {
		return 0, false
	}
	return id.Num().Int64(), true
}

func sinkShow(value any) string {
	text, _ := json.Marshal(value)
	if len(text) > 120 {
		return fmt.Sprintf("%.100s… (%d bytes)", text, len(text))
	}
	return string(text)
}
