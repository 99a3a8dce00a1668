package datafile

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/columns"
	"github.com/runnelhq/runnel/sdk"
)

// Rows picks rows of a batch by number.
type Rows struct {
	Batch *array.Struct
	Index []int32
}

// Every returns the index that picks all of n rows.
func Every(n int) []int32 {
	index := make([]int32, n)
	for i := range index {
		index[i] = int32(i)
	}
	return index
}

// shredder works out a column's definition and repetition levels, one step of
// its path at a time.
//
// An entry is live while every step so far had a value, that is while its
// definition level equals depth. Live entries point, in order, into values.
type shredder struct {
	values   arrow.Array
	live     []int32
	def, rep []int16
	depth    int16
	nesting  int16

	// Buffers that are kept between calls.
	kept, elements     []int32
	spareDef, spareRep []int16
}

// shred leaves the column's values at s.live in s.values, and its levels in s.def and s.rep.
func (s *shredder) shred(column *leaf, rows Rows) error {
	s.values, s.live, s.depth, s.nesting = rows.Batch, rows.Index, 0, 0
	s.def, s.rep = zeroed(s.def, len(rows.Index)), s.rep[:0]
	if column.repeated {
		s.rep = zeroed(s.rep, len(rows.Index))
	}
	for _, step := range column.path {
		if len(s.live) == 0 {
			break
		}
		if step.kind == toField {
			s.values = columns.Child(s.values, step.name)
		} else {
			s.expand(step.kind)
		}
		reached := len(s.live)
		if !step.required {
			s.dropNulls()
		} else if s.values == nil || s.values.NullN() > 0 && slices.ContainsFunc(s.live, func(i int32) bool { return s.values.IsNull(int(i)) }) {
			return sdk.Fatalf("column %q is required, and some of %d rows have no value for it: make it optional, or fill it in a SELECT", column.name, reached)
		}
	}
	return nil
}

func zeroed(levels []int16, n int) []int16 {
	levels = slices.Grow(levels[:0], n)[:n]
	clear(levels)
	return levels
}

// dropNulls takes the live entries that have a value one level deeper.
func (s *shredder) dropNulls() {
	depth := s.depth
	s.depth++
	switch {
	case s.values == nil:
		s.live = nil
	case s.values.NullN() == 0 && len(s.live) == len(s.def):
		for i := range s.def {
			s.def[i] = depth + 1
		}
	default:
		// Writing to kept never overtakes reading from it.
		kept, next := s.kept[:0], 0
		for i, def := range s.def {
			if def != depth {
				continue
			}
			if at := s.live[next]; s.values.IsValid(int(at)) {
				s.def[i]++
				kept = append(kept, at)
			}
			next++
		}
		s.kept, s.live = kept, kept
	}
}

// expand replaces each live list or map by its elements.
func (s *shredder) expand(kind stepKind) {
	list := s.values.(array.ListLike)
	s.kept = append(s.kept[:0], s.live...)
	lists, elements, def, rep := s.kept, s.elements[:0], s.spareDef[:0], s.spareRep[:0]
	s.nesting++
	for i, level := range s.def {
		var start, end int64
		if level == s.depth {
			start, end = list.ValueOffsets(int(lists[0]))
			lists = lists[1:]
		}
		if start == end {
			def, rep = append(def, level), append(rep, s.rep[i])
		}
		for at, repeats := start, s.rep[i]; at < end; at, repeats = at+1, s.nesting {
			elements, def, rep = append(elements, int32(at)), append(def, level+1), append(rep, repeats)
		}
	}
	s.depth++
	s.spareDef, s.spareRep = s.def, s.rep
	s.elements, s.live, s.def, s.rep = elements, elements, def, rep
	switch kind {
	case toKey:
		s.values = list.(*array.Map).Keys()
	case toValue:
		s.values = list.(*array.Map).Items()
	default:
		s.values = list.ListValues()
	}
}
