package joblog

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"
)

// maxLine is where a line's text is cut.
const maxLine = 16 << 10

// Logger returns a logger whose lines, from a level up, go to the log. More sinks can be
// added to it, as to any [hclog.InterceptLogger].
func (w *Writer) Logger(level hclog.Level) hclog.Logger {
	log := hclog.NewInterceptLogger(&hclog.LoggerOptions{
		Level: level, Output: io.Discard, Exclude: func(hclog.Level, string, ...any) bool { return true },
	})
	log.RegisterSink(&sink{w, level})
	return log
}

type sink struct {
	w     *Writer
	level hclog.Level
}

func (s *sink) Accept(name string, level hclog.Level, message string, args ...any) {
	if level < s.level {
		return
	}
	line := appendLine(nil, format(time.Now(), level, name, message, args))
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	s.w.add(line)
}

func format(at time.Time, level hclog.Level, name, message string, args []any) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s %-5s ", at.UTC().Format(time.DateTime), strings.ToUpper(level.String()))
	if name != "" {
		b.WriteString(name + ": ")
	}
	b.WriteString(message)
	for ; len(args) >= 2; args = args[2:] {
		value := fmt.Sprint(args[1])
		if value == "" || strings.ContainsFunc(value, func(r rune) bool { return r == ' ' || r == '"' || r == '=' || unfit(r) }) {
			value = strconv.Quote(value)
		}
		fmt.Fprintf(&b, " %v=%s", args[0], value)
	}
	if len(args) == 1 {
		fmt.Fprintf(&b, " %v", args[0])
	}
	return b.String()
}

// unfit says whether a character could break a line, or steer a terminal.
func unfit(r rune) bool { return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' }

// appendLine adds text as exactly one line of valid UTF-8.
func appendLine(to []byte, text string) []byte {
	if len(text) > maxLine {
		text = strings.ToValidUTF8(text[:maxLine], "") + "…"
	}
	for _, r := range text {
		if unfit(r) {
			to = append(to, strings.Trim(strconv.QuoteRune(r), "'")...)
		} else {
			to = utf8.AppendRune(to, r)
		}
	}
	return append(to, '\n')
}
