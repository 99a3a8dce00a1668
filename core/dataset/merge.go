package dataset

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
)

func isNull(t arrow.DataType) bool { return t == nil || t.ID() == arrow.NULL }

func indexOf(fields []arrow.Field) map[string]int {
	index := make(map[string]int, len(fields))
	for i, f := range fields {
		index[f.Name] = i
	}
	return index
}

// childrenOf returns the fields of a struct, and nothing for any other type.
func childrenOf(t arrow.DataType) []arrow.Field {
	if s, ok := t.(*arrow.StructType); ok {
		return s.Fields()
	}
	return nil
}

// elementOf returns the element type of a list, and nil for any other type.
func elementOf(t arrow.DataType) arrow.DataType {
	if l, ok := t.(*arrow.ListType); ok {
		return l.Elem()
	}
	return nil
}

// merge adds proposed fields to seen ones. A declared field replaces what was
// there. An inferred one keeps the first type that it was given, in this
// attempt or, by remembered, in an earlier one.
func merge(seen, proposed, remembered []arrow.Field) []arrow.Field {
	out := slices.Clone(seen)
	at, before := indexOf(seen), indexOf(remembered)
	for _, f := range proposed {
		i, known := at[f.Name]
		if !known {
			i, at[f.Name] = len(out), len(out)
			out = append(out, inferred(f.Name, arrow.Null))
		}
		switch {
		case sdk.IsIgnored(f):
		case !sdk.IsInferred(f):
			out[i] = f
		case sdk.IsInferred(out[i]):
			var earlier arrow.DataType
			if j, ok := before[f.Name]; ok {
				earlier = remembered[j].Type
			}
			out[i].Type = mergeTypes(out[i].Type, f.Type, earlier)
		}
	}
	return out
}

func mergeTypes(seen, proposed, earlier arrow.DataType) arrow.DataType {
	if isNull(proposed) {
		return seen
	}
	first := proposed
	if !isNull(seen) {
		first = seen
	} else if !isNull(earlier) {
		first = earlier
	}
	switch {
	case first.ID() != proposed.ID():
		return first
	case first.ID() == arrow.STRUCT:
		have := childrenOf(seen)
		if isNull(seen) {
			have = withoutTypes(childrenOf(earlier))
		}
		return arrow.StructOf(merge(have, childrenOf(proposed), childrenOf(earlier))...)
	case first.ID() == arrow.LIST:
		have := elementOf(seen)
		if have == nil {
			have = arrow.Null
		}
		return listOf(mergeTypes(have, elementOf(proposed), elementOf(earlier)))
	}
	return first
}

func inferred(name string, t arrow.DataType) arrow.Field {
	return sdk.MarkInferred(arrow.Field{Name: name, Type: t, Nullable: true})
}

func listOf(element arrow.DataType) arrow.DataType {
	return arrow.ListOfField(inferred("item", element))
}

func withoutTypes(fields []arrow.Field) []arrow.Field {
	out := make([]arrow.Field, len(fields))
	for i, f := range fields {
		out[i] = inferred(f.Name, arrow.Null)
	}
	return out
}
