package main

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/mattn/go-runewidth"
)

// grouped writes 1234567 as 1,234,567.
func grouped(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func roundTime(d time.Duration) time.Duration {
	if d < time.Second {
		return d
	} else if d < time.Minute {
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Second)
}

var plainWord = regexp.MustCompile(`^[\w./@%+=:,-]+$`)

// shellWord quotes text for a command that the user is shown to paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// printable escapes what would break a line, or drive the terminal.
func printable(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// table prints aligned columns. It sizes them by its first rows, so that it need
// not hold them all.
type table struct {
	out    io.Writer
	held   [][]string
	widths []int
	ruled  bool
}

const (
	sizingRows   = 1000
	widestColumn = 60
)

// add takes the header first, then each row.
func (t *table) add(cells ...string) error {
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	t.held = append(t.held, cells)
	if !t.ruled && len(t.held) <= sizingRows {
		return nil
	}
	return t.flush()
}

func (t *table) flush() error {
	if len(t.held) == 0 {
		return nil
	}
	if !t.ruled {
		t.ruled, t.widths = true, make([]int, len(t.held[0]))
		for _, row := range t.held {
			for i, cell := range row {
				t.widths[i] = max(t.widths[i], min(runewidth.StringWidth(cell), widestColumn))
			}
		}
		rule := make([]string, len(t.widths))
		for i, width := range t.widths {
			rule[i] = strings.Repeat("-", width)
		}
		t.held = append([][]string{t.held[0], rule}, t.held[1:]...)
	}
	for _, row := range t.held {
		for i := range max(len(row)-1, 0) {
			row[i] = runewidth.FillRight(row[i], t.widths[i])
		}
		if _, err := fmt.Fprintln(t.out, strings.Join(row, "  ")); err != nil {
			return err
		}
	}
	t.held = t.held[:0]
	return nil
}

// counted writes "1 row" or "1,200 rows".
func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

func sizeOf(bytes int64) string {
	if bytes < 1000 {
		return counted(bytes, "byte")
	}
	size, units := float64(bytes)/1000, "kMGTPE"
	for ; size >= 1000; units = units[1:] {
		size /= 1000
	}
	return strconv.FormatFloat(size, 'f', 1, 64) + " " + units[:1] + "B"
}
