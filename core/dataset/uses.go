package dataset

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/operator"
	"github.com/runnelhq/runnel/sdk"
)

// uses is a tree of what needs an input field. A field that nothing needs is
// ignored: it costs nothing to decode, and its values can reject no record.
type uses struct {
	// whole says that everything below is needed.
	whole bool
	// copies has, for each column that copies the field, its type in the target,
	// or nil where the target lacks it.
	copies   []arrow.DataType
	children map[string]*uses
}

func usesOf(lineage operator.Lineage, target *arrow.Schema) *uses {
	root := &uses{}
	for _, path := range lineage.Reads {
		root.at(path).whole = true
	}
	for column, path := range lineage.Copies {
		u := root.at(path)
		if target == nil {
			u.whole = true
		} else if found, ok := target.FieldsByName(column); ok {
			u.whole = u.whole || sdk.TakesJSON(found[0])
			u.copies = append(u.copies, found[0].Type)
		} else {
			u.copies = append(u.copies, nil)
		}
	}
	return root
}

func (u *uses) at(path []string) *uses {
	for _, name := range path {
		if u.children == nil {
			u.children = map[string]*uses{}
		}
		if u.children[name] == nil {
			u.children[name] = &uses{}
		}
		u = u.children[name]
	}
	return u
}

// mask marks as ignored those of a struct's fields that nothing needs. copies
// holds the struct's own types in the target.
func (u *uses) mask(fields []arrow.Field, copies []arrow.DataType) []arrow.Field {
	out := slices.Clone(fields)
	for i, f := range fields {
		child := uses{}
		if found := u.children[f.Name]; found != nil {
			child = *found
		}
		child.copies = slices.Clone(child.copies)
		for _, parent := range copies {
			var t arrow.DataType
			if s, ok := parent.(*arrow.StructType); ok {
				if found, ok := s.FieldByName(f.Name); ok {
					t = found.Type
				}
			}
			child.copies = append(child.copies, t)
		}
		if !sdk.IsInferred(f) {
			continue
		}
		if out[i].Type = child.maskType(f.Type); out[i].Type == nil {
			out[i] = sdk.Ignored(f.Name)
		}
	}
	return out
}

// maskColumns ignores the declared columns that nothing needs, but for the key's.
func (u *uses) maskColumns(fields []arrow.Field, key []string) {
	for i, f := range fields {
		if !slices.Contains(key, f.Name) && u.at([]string{f.Name}).maskType(f.Type) == nil {
			fields[i] = sdk.Ignored(f.Name)
		}
	}
}

// maskType returns what is needed of t, or nil if nothing is.
func (u *uses) maskType(t arrow.DataType) arrow.DataType {
	taken := slices.ContainsFunc(u.copies, func(t arrow.DataType) bool { return t != nil })
	// The sink has not been asked about a field that has no type yet.
	undecided := len(u.copies) > 0 && sdk.Typed(arrow.NewSchema([]arrow.Field{{Type: t}}, nil)).NumFields() == 0
	switch {
	case u.whole || undecided:
		return t
	case !taken && len(u.children) == 0:
		return nil
	case t.ID() == arrow.STRUCT:
		return arrow.StructOf(u.mask(childrenOf(t), u.copies)...)
	case t.ID() == arrow.LIST:
		element := uses{}
		for _, list := range u.copies {
			element.copies = append(element.copies, elementOf(list))
		}
		if masked := element.maskType(elementOf(t)); masked != nil {
			return listOf(masked)
		}
	}
	return t
}

// pin marks the inferred or declared field at path as one whose values are read.
func pin(fields []arrow.Field, path []string) {
	i := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == path[0] })
	switch {
	case i < 0:
	case len(path) > 1 && fields[i].Type.ID() == arrow.STRUCT && sdk.IsInferred(fields[i]):
		children := childrenOf(fields[i].Type)
		pin(children, path[1:])
		fields[i].Type = arrow.StructOf(children...)
	default:
		fields[i] = sdk.Pin(fields[i])
	}
}
