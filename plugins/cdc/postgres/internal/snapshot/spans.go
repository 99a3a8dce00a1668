// Package snapshot reads a table's rows in key order, as they were at a known
// place in the log.
//
// Because rows come in order, every batch ends a key range. So a load resumes
// after its last batch, however large the ranges that its connections work on.
package snapshot

import (
	"bytes"
	"slices"

	"github.com/jackc/pglogrepl"
)

// Key is a row's key cells, as the wire carries them. Only the server can order keys.
type Key [][]byte

func (k Key) equal(other Key) bool { return slices.EqualFunc(k, other, bytes.Equal) }

// Span is the keys after the span before it, up to and including UpTo.
type Span struct {
	// UpTo is nil in the last span.
	UpTo Key `json:"upTo,omitempty"`
	// At is zero until the rows are read. They show the transactions that commit before it.
	At pglogrepl.LSN `json:"at,omitempty"`
}

// Spans cover all of a table's keys, in order.
type Spans []Span

// Range is the keys after one and up to another. Nil is no bound.
type Range struct{ After, UpTo Key }

// Unread returns what is left to read.
func (s Spans) Unread() []Range {
	var unread []Range
	var after Key
	for _, span := range s {
		if span.At == 0 {
			unread = append(unread, Range{after, span.UpTo})
		}
		after = span.UpTo
	}
	return unread
}

// WithRead notes that the unread span that ends at end has been read as far as last.
func (s Spans) WithRead(end, last Key, at pglogrepl.LSN) Spans {
	i := slices.IndexFunc(s, func(span Span) bool { return span.UpTo.equal(end) })
	if !last.equal(end) {
		s = slices.Insert(s, i, Span{UpTo: last})
	}
	s[i].At = at
	for i := len(s) - 1; i > 0; i-- {
		if s[i].At != 0 && s[i].At == s[i-1].At {
			s = slices.Delete(s, i-1, i)
		}
	}
	return s
}

// Window returns the first and the last place in the log at which rows were read, or zeros.
func (s Spans) Window() (first, last pglogrepl.LSN) {
	for _, span := range s {
		if span.At != 0 && (first == 0 || span.At < first) {
			first = span.At
		}
		last = max(last, span.At)
	}
	return first, last
}
