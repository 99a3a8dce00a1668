package poll

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/runnelhq/runnel/plugins/neorunbase/internal/server"
)

// errReshaped says that the position's hashes cover a column that has gone or has another type.
var errReshaped = errors.New("the columns have changed")

// page takes the result of one statement, and emits its new rows.
type page struct {
	key string
	// limit is zero for a statement that reads all of one tie.
	limit int
	out   *output

	// at is at the tie of the last row. moved says that the page began at another.
	at    position
	moved bool
	// awaited has the tie's rows that were read before and have not come yet, and
	// arrived the hashes of all that have.
	awaited map[uint64]int
	arrived []byte

	columns         []server.Column
	cursorAt, keyAt int
	// all describes the columns, and hashed has the places of those in at.Columns.
	all              []column
	hashed, allAt    []int
	lastCursor, last []byte // the last row's cursor and key
	scratch          []byte
	rows, bytes      int
}

func newPage(at position, key string, out *output) *page {
	return &page{at: at, key: key, out: out, awaited: at.seen()}
}

func (g *page) full() bool { return g.limit > 0 && g.rows >= g.limit }

func (g *page) header(columns []server.Column) (err error) {
	if g.cursorAt, g.keyAt, err = find(columns, g.at.Cursor, g.key); err != nil {
		return err
	}
	g.columns = columns
	for i, c := range columns {
		g.all, g.allAt = append(g.all, column{c.Name, c.Type}), append(g.allAt, i)
	}
	if g.at.hashes() == 0 {
		g.at.Columns = g.all
	}
	for _, c := range g.at.Columns {
		at := slices.Index(g.all, c)
		if at < 0 {
			return errReshaped
		}
		g.hashed = append(g.hashed, at)
	}
	return g.out.begin(columns)
}

func (g *page) row(ctx context.Context, cells [][]byte) error {
	if cursor := cells[g.cursorAt]; g.limit > 0 && (g.rows == 0 || !bytes.Equal(cursor, g.lastCursor)) {
		value, err := literalOf(cursor, g.columns[g.cursorAt])
		if err != nil {
			return badValue("cursorColumn", g.at.Cursor, err)
		}
		if g.lastCursor = append(g.lastCursor[:0], cursor...); value != g.at.Value {
			g.at, g.moved = position{Cursor: g.at.Cursor, Value: value, Columns: g.all}, true
			g.awaited, g.arrived, g.hashed = nil, g.arrived[:0], g.allAt
		}
	}
	if g.keyAt >= 0 {
		g.last = append(g.last[:0], cells[g.keyAt]...)
	}
	g.scratch = g.scratch[:0]
	for _, at := range g.hashed {
		g.scratch = append(append(g.scratch, cells[at]...), 0) // JSON has no NUL
	}
	hash := xxh3.Hash(g.scratch)
	if g.rows, g.bytes = g.rows+1, g.bytes+len(g.scratch); g.limit > 0 {
		g.arrived = binary.LittleEndian.AppendUint64(g.arrived, hash)
	}
	if g.awaited[hash] > 0 {
		g.awaited[hash]--
		return nil
	}
	return g.out.add(ctx, cells, g.at.Value)
}

// position follows the page's rows.
func (g *page) position(maxTies int) (position, error) {
	at, arrived := g.at, len(g.arrived)/hashBytes
	switch {
	case g.limit == 0:
		return at.closed(int64(g.rows)), nil
	case g.key == at.Cursor && at.Value != "":
		return at.closed(1), nil
	}
	// Rows that did not come are gone, unless the page ended before them.
	var waiting []byte
	if g.full() {
		for _, hash := range slices.Sorted(maps.Keys(g.awaited)) {
			for range g.awaited[hash] {
				waiting = binary.LittleEndian.AppendUint64(waiting, hash)
			}
		}
	}
	if at.Seen = slices.Concat(g.arrived, waiting); g.key != "" && arrived > 0 && at.hashes() > maxTies {
		floor, err := literalOf(g.last, g.columns[g.keyAt])
		if err != nil {
			return at, badValue("keyColumn", g.key, err)
		}
		at.Key, at.Floor, at.Counted, at.Seen = g.key, floor, at.Counted+int64(arrived), waiting
	}
	if at.hashes() == 0 {
		at.Columns = nil
	}
	return at, nil
}
