package file

import (
	"bytes"
	"encoding/json"
	"io"
)

const (
	// readBytes is small enough that lines are cut while they are in the cache.
	readBytes   = 256 << 10
	leastBuffer = 64 << 10
)

// lineBuffer cuts files into lines without copying them. One file follows
// another in the buffer, and lines stay valid until recycle.
type lineBuffer struct {
	buf []byte
	// Offsets into buf, in rising order: at covers all before summed, lines have
	// been taken up to start, and no newline lies between there and scanned.
	summed, start, scanned int

	src      io.Reader
	unread   int64 // of the file, not yet in buf
	at       mark
	newlines int64 // taken since at
}

// begin starts on a file of the given size, which src reads from at on.
func (l *lineBuffer) begin(src io.Reader, at mark, size int64) {
	l.buf = l.buf[:l.start]
	l.summed, l.scanned = l.start, l.start
	l.src, l.unread, l.at, l.newlines = src, size-at.Offset, at, 0
}

// number is that of the next line, from 1.
func (l *lineBuffer) number() int64 { return l.at.Lines + l.newlines + 1 }

// next takes a whole line, without its newline, if the buffer has one.
func (l *lineBuffer) next() (line []byte, ok bool) {
	i := bytes.IndexByte(l.buf[l.scanned:], '\n')
	if i < 0 {
		l.scanned = len(l.buf)
		return nil, false
	}
	end := l.scanned + i
	line = l.buf[l.start:end]
	l.start, l.scanned = end+1, end+1
	l.newlines++
	return line, true
}

// rest returns what has been read but not taken.
func (l *lineBuffer) rest() []byte { return l.buf[l.start:] }

// takeRest takes what follows the last newline, once next has found no more.
func (l *lineBuffer) takeRest() []byte {
	rest := l.rest()
	l.start, l.scanned = len(l.buf), len(l.buf)
	return rest
}

// mark returns the place just after all that was taken.
func (l *lineBuffer) mark() mark {
	l.at.pass(l.buf[l.summed:l.start], l.newlines)
	l.summed, l.newlines = l.start, 0
	return l.at
}

func (l *lineBuffer) left() int64 { return l.unread + int64(len(l.rest())) }

func (l *lineBuffer) full() bool { return len(l.buf) == cap(l.buf) }

// fill reads more of the file. The buffer must not be full.
func (l *lineBuffer) fill() error {
	have := len(l.buf)
	n := int(min(l.unread, readBytes, int64(cap(l.buf)-have)))
	if _, err := io.ReadFull(l.src, l.buf[have:have+n]); err != nil {
		return err
	}
	l.buf, l.unread = l.buf[:have+n], l.unread-int64(n)
	return nil
}

// recycle drops the lines that were taken, and leaves a buffer of size bytes or more.
func (l *lineBuffer) recycle(size int) {
	l.mark()
	rest := l.rest()
	if size = max(size, leastBuffer, len(rest)); cap(l.buf) < size || cap(l.buf) > 2*size {
		l.buf = make([]byte, 0, size)
	}
	l.buf = append(l.buf[:0], rest...)
	l.summed, l.start, l.scanned = 0, 0, l.scanned-l.start
}

// drainLine copies the rest of the current line to w, however long it is, and
// reports whether a newline ended it. Earlier lines become invalid.
func (l *lineBuffer) drainLine(w io.Writer) (ended bool, err error) {
	for {
		part, ended := l.next()
		if !ended {
			part = l.takeRest()
		}
		if _, err := w.Write(part); err != nil || ended || l.unread == 0 {
			return ended, err
		}
		l.recycle(readBytes)
		if err := l.fill(); err != nil {
			return false, err
		}
	}
}

var byteOrderMark = []byte("\ufeff")

// record returns a line without a carriage return or a byte-order mark, or
// nothing if it is blank. Files that were joined have marks on later lines too.
func record(line []byte) []byte {
	if n := len(line); n > 0 && line[n-1] == '\r' {
		line = line[:n-1]
	}
	if len(line) > 0 && line[0] == '{' {
		return line
	}
	if line = bytes.TrimPrefix(line, byteOrderMark); len(bytes.Trim(line, " \t\r")) == 0 {
		return nil
	}
	return line
}

// isWhole reports whether a last line needs no newline to show that it is
// finished: nothing can be added to a closed object or array.
func isWhole(line []byte) bool {
	line = bytes.TrimRight(record(line), " \t\r")
	return len(line) == 0 || (line[len(line)-1] == '}' || line[len(line)-1] == ']') && json.Valid(line)
}
