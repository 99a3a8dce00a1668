// Package verify compares a keyed target with what its flow makes of the source.
//
// Both sides are reduced to each row's key and a hash of each cell, and compared
// range by range. They cannot be read at the same point of the source's log. So the
// caller also passes in every change from the target's last commit before the
// reading to the source's last after it, and the keys that those touch are not judged.
package verify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// Table is one dataset's outcome.
type Table struct {
	Dataset sdk.Dataset
	// Skipped says why the dataset could not be compared, if it could not.
	Skipped                string
	SourceRows, TargetRows int64
	// InFlight counts the keys that differ, but were changing.
	InFlight int64
	// Differing counts the keys that differ, of which Keys lists the first.
	Differing int64
	Keys      []Difference
	// Unfit counts the source's rows that the flow would reject, and UnfitError is the first one's cause.
	Unfit      int64
	UnfitError string

	number uint32
	key    []string
	// columns are those that are compared.
	columns        []string
	ignoresDeletes bool
}

// Equal reports whether the dataset was compared, and nothing is wrong.
func (t *Table) Equal() bool { return t.Skipped == "" && t.Differing == 0 && t.Unfit == 0 }

// Difference is a key under which the two sides differ.
type Difference struct {
	// Key is a JSON object.
	Key  string
	Kind string
	// Columns are those whose cells differ.
	Columns []string
}

// The kinds of a difference, as seen in the target.
const (
	Missing    = "missing"
	Extra      = "extra"
	Different  = "different"
	Duplicated = "duplicated"
)

// Comparison gathers both sides of some datasets. It is safe for concurrent use. Close it.
type Comparison struct {
	// rangeBytes is the most that is compared at once, in its size on disk.
	rangeBytes int
	seed       maphash.Seed

	mu     sync.Mutex
	tables []*Table
	ranges *ranges
	// failed keeps the error of Changed, whose caller must go on.
	failed error
}

// New returns a comparison that spills into dir.
func New(dir string) *Comparison {
	return &Comparison{rangeBytes: 8 << 20, seed: maphash.MakeSeed(), ranges: newRanges(dir, 0)}
}

// Close drops the spilled files.
func (c *Comparison) Close() { c.ranges.close() }

// Add includes a dataset, whose target has this key. Call it before any rows are given.
func (c *Comparison) Add(d sdk.Dataset, key []string, keyed *sdk.Keyed) *Table {
	t := &Table{Dataset: d, number: uint32(len(c.tables)), key: key, ignoresDeletes: keyed != nil && keyed.IgnoresDeletes}
	c.tables = append(c.tables, t)
	return t
}

// Skip gives up on a dataset. The first reason stands.
func (c *Comparison) Skip(t *Table, reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.Skipped = cmp.Or(t.Skipped, reason)
}

func (c *Comparison) table(d sdk.Dataset) *Table {
	if i := slices.IndexFunc(c.tables, func(t *Table) bool { return t.Dataset == d }); i >= 0 {
		return c.tables[i]
	}
	return nil
}

// Changed takes changes in flight, in the form in which the sink gets them.
func (c *Comparison) Changed(b sdk.Batch) {
	t := c.table(b.Dataset)
	switch {
	case t == nil:
	case b.Event != sdk.NoEvent:
		c.Skip(t, "it is being truncated or reloaded; verify it once the flow has caught up")
	case b.Record != nil:
		if err := c.add(t, inFlight, b.Record, nil); err != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.failed = cmp.Or(c.failed, err)
		}
	}
}

// add takes a record's rows, but for those that kinds marks as deletes.
func (c *Comparison) add(t *Table, from side, rec arrow.RecordBatch, kinds []sdk.RowKind) error {
	keys, err := columnsOf(rec, t.key)
	if err != nil {
		return fmt.Errorf("%s: %w", t.Dataset, err)
	}
	var cells []arrow.Array
	if from != inFlight {
		if cells, err = columnsOf(rec, t.columns); err != nil {
			return fmt.Errorf("%s: %w", t.Dataset, err)
		}
	}
	labels := make([][]byte, len(keys))
	for i, name := range t.key {
		quoted, _ := json.Marshal(name)
		labels[i] = fmt.Appendf(nil, ",%s:", quoted)
	}
	labels[0][0] = '{'

	c.mu.Lock()
	defer c.mu.Unlock()
	e, value := entry{side: from}, []byte(nil)
	for row := range int(rec.NumRows()) {
		if len(kinds) > 0 && kinds[row] == sdk.Delete {
			continue
		}
		e.key, e.cells = binary.BigEndian.AppendUint32(e.key[:0], t.number), e.cells[:0]
		for i, column := range keys {
			e.key = format.AppendValue(append(e.key, labels[i]...), column, row)
		}
		e.key = append(e.key, '}')
		for _, column := range cells {
			value = format.AppendValue(value[:0], column, row)
			e.cells = binary.BigEndian.AppendUint32(e.cells, uint32(maphash.Bytes(c.seed, value)))
		}
		if err := c.ranges.add(e); err != nil {
			return err
		}
	}
	return nil
}

func columnsOf(rec arrow.RecordBatch, names []string) ([]arrow.Array, error) {
	columns := make([]arrow.Array, len(names))
	for i, name := range names {
		at := rec.Schema().FieldIndices(name)
		if len(at) == 0 {
			return nil, fmt.Errorf("column %q went away while it was read; try again", name)
		}
		columns[i] = rec.Column(at[0])
	}
	return columns, nil
}

// seen is all that one range holds under one key.
type seen struct {
	rows  [inFlight + 1]int32
	cells [inFlight][]byte
}

// Finish compares what was gathered, and lists up to limit keys for each dataset.
func (c *Comparison) Finish(ctx context.Context, limit int) ([]*Table, error) {
	if c.failed != nil {
		return nil, c.failed
	}
	keys := map[string]*seen{}
	err := c.ranges.each(c.rangeBytes, func(e entry) error {
		s := keys[string(e.key)]
		if s == nil {
			s = &seen{}
			keys[string(e.key)] = s
		}
		if s.rows[e.side]++; e.side != inFlight {
			s.cells[e.side] = slices.Clone(e.cells)
		}
		return nil
	}, func() error {
		for key, s := range keys {
			c.tables[binary.BigEndian.Uint32([]byte(key))].judge(key[4:], s)
		}
		clear(keys)
		for _, t := range c.tables {
			// Shorter first, so that numbers come in order.
			slices.SortFunc(t.Keys, func(a, b Difference) int { return cmp.Or(len(a.Key)-len(b.Key), strings.Compare(a.Key, b.Key)) })
			t.Keys = t.Keys[:min(len(t.Keys), limit)]
		}
		return ctx.Err()
	})
	return c.tables, err
}

func (t *Table) judge(key string, s *seen) {
	if t.Skipped != "" {
		return
	}
	source, target := s.rows[inSource], s.rows[inTarget]
	t.SourceRows, t.TargetRows = t.SourceRows+int64(source), t.TargetRows+int64(target)
	d := Difference{Key: key}
	switch {
	case target > 1:
		// No change in flight explains this.
		d.Kind, s.rows[inFlight] = Duplicated, 0
	case source > target:
		d.Kind = Missing
	case source == 0 && (target == 0 || t.ignoresDeletes):
		return
	case source == 0:
		d.Kind = Extra
	case bytes.Equal(s.cells[inSource], s.cells[inTarget]):
		return
	default:
		d.Kind = Different
		for i, name := range t.columns {
			if at := i * cellBytes; !bytes.Equal(s.cells[inSource][at:at+cellBytes], s.cells[inTarget][at:at+cellBytes]) {
				d.Columns = append(d.Columns, name)
			}
		}
	}
	if s.rows[inFlight] > 0 {
		t.InFlight++
		return
	}
	t.Differing, t.Keys = t.Differing+1, append(t.Keys, d)
}
