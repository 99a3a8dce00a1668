package file

import (
	"bytes"
	"hash/crc32"
	"strconv"
	"unicode/utf8"

	"github.com/runnelhq/runnel/sdk"
)

const stateVersion = 1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// mark is a place in a file. Writing the file's next bytes to it moves it on.
type mark struct {
	Offset int64 `json:"offset,omitempty"`
	// Lines counts the newlines before Offset.
	Lines int64 `json:"lines,omitempty"`
	// Sum is the CRC-32C of all before Offset. It tells a file that has grown,
	// or was only touched, from one that was overwritten.
	Sum uint32 `json:"sum,omitempty"`
}

func (m *mark) Write(p []byte) (int, error) {
	m.pass(p, int64(bytes.Count(p, []byte("\n"))))
	return len(p), nil
}

// pass moves past p, which has the given number of newlines.
func (m *mark) pass(p []byte, lines int64) {
	m.Offset += int64(len(p))
	m.Lines += lines
	m.Sum = crc32.Update(m.Sum, castagnoli, p)
}

// position is how far a file has been read. It is both a split's position and,
// without Name, the enumerator's record of a finished file.
type position struct {
	Name []byte `json:"name,omitempty"`
	// Tag is the version in which mark was taken. If the file has another, or
	// Tag is empty, mark must be verified before it is used.
	Tag  string `json:"tag,omitempty"`
	Size int64  `json:"size,omitempty"`
	mark

	// Held says that an unfinished last line follows mark, left to its writer.
	Held bool `json:"held,omitempty"`
	// Torn is the start of an unfinished last line that was rejected. Should the
	// file grow after all, reading goes on from there and finds the line whole.
	Torn *mark `json:"torn,omitempty"`
	// Gone is when a listing first lacked the file, in Unix seconds.
	Gone int64 `json:"gone,omitempty"`
}

func (p position) encode() []byte { return sdk.EncodeState(stateVersion, p) }

func decodePosition(data []byte) (position, error) {
	var p position
	_, err := sdk.DecodeState(data, stateVersion, &p)
	return p, err
}

// left estimates the bytes still to read.
func (p position) left() int64 {
	if p.Size < p.Offset {
		return p.Size
	}
	return p.Size - p.Offset
}

// printable returns a file's name as UTF-8, for split ids and origins. No two
// names give the same.
func printable(name string) string {
	if utf8.ValidString(name) && name[0] != '"' {
		return name
	}
	return strconv.Quote(name)
}
