package poll

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/runnelhq/runnel/plugins/neorunbase/internal/server"
	"github.com/runnelhq/runnel/sdk"
)

// Version is that of positions.
const Version = 1

const (
	hashBytes = 8
	// longestValue bounds what a position keeps of a cursor or a key.
	longestValue = 4 << 10
)

// position is the highest cursor value that has been read, and which rows of its tie have been.
type position struct {
	// Cursor names the column. Value is an SQL literal, and empty before the first row.
	Cursor string `json:"cursor"`
	Value  string `json:"value,omitempty"`
	// Seen has a hash of each row that was read and is not counted. The hashes cover
	// Columns, so that a column which is added later changes none.
	Seen    []byte   `json:"seen,omitempty"`
	Columns []column `json:"columns,omitempty"`
	// Counted rows were read too: all of the tie if it is Closed, and otherwise
	// those up to Floor in the column Key.
	Counted int64  `json:"counted,omitempty"`
	Closed  bool   `json:"closed,omitempty"`
	Key     string `json:"key,omitempty"`
	Floor   string `json:"floor,omitempty"`
}

// column has the type too, since that decides how a value is spelled.
type column struct {
	Name string `json:"name"`
	Type string `json:"type,omitempty"`
}

func decodePosition(data []byte, cursor string) (position, error) {
	at := position{Cursor: cursor}
	if len(data) == 0 {
		return at, nil
	} else if _, err := sdk.DecodeState(data, Version, &at); err != nil {
		return at, err
	} else if at.Cursor != cursor {
		return at, sdk.FieldErrorf("cursorColumn", "the flow has read by %q so far: set that again, or start over with --fresh", at.Cursor)
	}
	return at, nil
}

func (p position) hashes() int { return len(p.Seen) / hashBytes }

// seen says how many rows have each hash, since rows may be alike in every column.
func (p position) seen() map[uint64]int {
	rows := make(map[uint64]int, p.hashes())
	for i := range p.hashes() {
		rows[binary.LittleEndian.Uint64(p.Seen[i*hashBytes:])]++
	}
	return rows
}

// closed returns the position after all of p's tie, which has this many rows.
func (p position) closed(rows int64) position {
	return position{Cursor: p.Cursor, Value: p.Value, Closed: true, Counted: rows}
}

// unread is the condition for the rows that may not have been read.
func (p position) unread() string {
	cursor := server.Quote(p.Cursor)
	switch {
	case p.Value == "":
		return cursor + " IS NOT NULL"
	case p.Closed:
		return cursor + " > " + p.Value
	case p.Floor != "":
		return cursor + " >= " + p.Value + " AND (" + cursor + " > " + p.Value + " OR " + server.Quote(p.Key) + " > " + p.Floor + ")"
	}
	return cursor + " >= " + p.Value
}

func (p position) tie() string { return server.Quote(p.Cursor) + " = " + p.Value }

// passed is the condition for the rows of the tie that unread leaves out, or "".
func (p position) passed() string {
	if p.Closed {
		return p.tie()
	} else if key := server.Quote(p.Key); p.Floor != "" {
		return p.tie() + " AND (" + key + " <= " + p.Floor + " OR " + key + " IS NULL)"
	}
	return ""
}

var number = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d+)?$`)

// literalOf writes a cell as SQL. Equal numbers get the same literal, whatever their scales.
func literalOf(cell []byte, c server.Column) (string, error) {
	var text string
	switch {
	case len(cell) == 0:
		return "", errors.New("is NULL")
	case len(cell) > longestValue:
		return "", errors.New("is longer than 4 KiB")
	case number.Match(cell):
		if text = string(cell); strings.Contains(text, ".") && !strings.ContainsAny(text, "eE") {
			text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
		return text, nil
	case json.Unmarshal(cell, &text) != nil:
		return "", errors.New("is neither a number nor text")
	case !utf8.Valid(cell) || !server.IsText(text):
		return "", server.ErrNoText
	case !c.IsText() && (strings.EqualFold(text, "infinity") || text == "NaN"):
		return "", errors.New("is " + text + ", which no later row could follow")
	}
	return server.Literal(text), nil
}
