package sql

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql/vector"
)

// Resolve checks that in has every column and field that e names, and checks
// no types. If e only picks out a column, field or element, it returns its
// type; otherwise the Null type, of which any field may be named.
func Resolve(e Expr, in *arrow.Schema) (arrow.DataType, error) {
	t, err := resolve(e, in)
	if err != nil {
		return nil, err
	}
	return t, nil
}

func resolve(e Expr, in *arrow.Schema) (arrow.DataType, *Error) {
	var subject arrow.DataType
	for i, operand := range e.syntax().operands {
		t, err := resolve(operand, in)
		if err != nil {
			if field, ok := e.(*fieldExpr); ok && err.Missing != nil && err.Missing[0] == rootName(field) {
				err.Missing = append(err.Missing, field.name)
			}
			return nil, err
		}
		if i == 0 {
			subject = t
		}
	}
	switch e := e.(type) {
	case *columnExpr:
		if found := in.FieldIndices(e.name); len(found) > 0 {
			return in.Field(found[0]).Type, nil
		}
		return nil, unknownColumn(e, in)
	case *fieldExpr:
		return resolveField(e, subject)
	case *indexExpr:
		if list, ok := subject.(*arrow.ListType); ok {
			return list.Elem(), nil
		}
	}
	return arrow.Null, nil
}

func unknownColumn(e *columnExpr, in *arrow.Schema) *Error {
	hint := didYouMean(e.name, fieldNames(in.Fields()))
	if hint == "" && e.doubleQuoted {
		hint = fmt.Sprintf(" (text goes in single quotes: '%s')", abridge(e.name))
	}
	err := e.errorf("column %q is not in the input%s", e.name, hint)
	err.Missing = []string{e.name}
	return err
}

func resolveField(e *fieldExpr, subject arrow.DataType) (arrow.DataType, *Error) {
	parent := abridge(e.operands[0].String())
	switch t := subject.(type) {
	case *arrow.NullType:
		return t, nil
	case *arrow.StructType:
		if f, ok := t.FieldByName(e.name); ok {
			return f.Type, nil
		}
		return nil, unknownField(e, t)
	case *arrow.ListType:
		return nil, e.errorf("%s is an array, so pick an element first: %s[1].%s", parent, parent, e.name)
	}
	return nil, e.errorf("%s is %s, which has no field %q", parent, vector.TypeName(subject), e.name)
}

func unknownField(e *fieldExpr, t *arrow.StructType) *Error {
	err := e.errorf("field %q is not in %s%s", e.name, abridge(e.operands[0].String()),
		didYouMean(e.name, fieldNames(t.Fields())))
	err.Missing = names(e)
	return err
}

// names is Path, looking through subscripts.
func names(e Expr) []string {
	switch e := e.(type) {
	case *columnExpr:
		return []string{e.name}
	case *indexExpr:
		return names(e.operands[0])
	case *fieldExpr:
		if parent := names(e.operands[0]); parent != nil {
			return append(parent, e.name)
		}
	}
	return nil
}

func rootName(e Expr) string {
	if path := names(e); path != nil {
		return path[0]
	}
	return ""
}

func fieldNames(fields []arrow.Field) []string {
	out := make([]string, len(fields))
	for i, f := range fields {
		out[i] = f.Name
	}
	return out
}

// Expand replaces each * in items with the columns of in, and checks that no
// two of the results share a name.
func Expand(items []SelectItem, in *arrow.Schema) ([]SelectItem, error) {
	var out []SelectItem
	seen := map[string]bool{}
	for _, item := range items {
		first := len(out)
		if item.Star {
			for _, f := range in.Fields() {
				column := &columnExpr{span: span{position: item.at, text: f.Name}, name: f.Name}
				out = append(out, SelectItem{Expr: column, Name: f.Name, at: item.at})
			}
		} else {
			out = append(out, item)
		}
		for _, added := range out[first:] {
			if seen[added.Name] {
				return nil, item.duplicate(added.Name)
			}
			seen[added.Name] = true
		}
	}
	return out, nil
}
