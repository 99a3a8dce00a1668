package operator

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/runnelhq/runnel/core/sql/vector"
	"github.com/runnelhq/runnel/sdk"
)

// Into returns a chain with a last stage that fits c's output to target, by
// name and at any depth.
//
// Columns and struct fields that target lacks, or that have the Null type, are
// dropped. Those that only target has are not added. A value of another type is
// converted if it survives exactly. Otherwise its row fails, as does a row that
// has no value for a field that target does not allow to be null. Types that
// never convert are an error.
func (c *Chain) Into(target *arrow.Schema) (*Chain, error) {
	plan, err := fitFields("", c.out.Fields(), target.Fields())
	if err != nil {
		return nil, err
	}
	for _, name := range c.Keys() {
		if found, _ := c.out.FieldsByName(name); found[0].Type.ID() != arrow.NULL && !target.HasField(name) {
			return nil, &SettingError{SettingKeys, fmt.Errorf("the target of %s has no column %q: add it, or use schemaEvolution add", c.changes.Dataset, name)}
		}
	}
	out := *c
	if !plan.changes && !plan.fallible {
		return &out, nil
	}
	out.setFields(plan.fields)
	out.fallible = c.fallible || plan.fallible
	run := func(b *frame) (err error) {
		failed := vector.NoRows(b.Len)
		b.Columns, err = plan.apply(b.Columns, vector.Scope{Rows: b.Live, Fail: func(row int, err error) {
			if !failed.Has(row) {
				failed.Set(row)
				b.Fail(row, err)
			}
		}})
		b.Live = b.Live.AndNot(failed)
		return err
	}
	if c.keyed() {
		run = c.fitChanges(plan)
	}
	out.stages = append(slices.Clip(c.stages), stage{ReasonSchemaMismatch, run})
	return &out, nil
}

// effects says what fitting does to a value. With neither, it can be skipped.
type effects struct{ changes, fallible bool }

// A fitter fits one column, struct field or list element to its target.
type fitter struct {
	effects
	field    arrow.Field // describes what apply returns
	required error       // set if a null fails its row
	convert  func(a arrow.Array, s vector.Scope) (arrow.Array, error)
}

func (f *fitter) apply(a arrow.Array, s vector.Scope) (arrow.Array, error) {
	if f.required != nil {
		for row := range s.Rows.AndNot(vector.Validity(a)).Rows() {
			s.Fail(row, f.required)
		}
	}
	if f.convert == nil {
		return a, nil
	}
	return f.convert(a, s)
}

func noValue(path string) error {
	return fmt.Errorf("column %q has no value, but the target requires one", path)
}

func fitField(path string, from, to arrow.Field) (*fitter, error) {
	f := &fitter{field: from}
	var err error
	switch id := from.Type.ID(); {
	case id == arrow.STRUCT && to.Type.ID() == id:
		err = f.planStruct(path, to.Type.(*arrow.StructType))
	case (id == arrow.LIST || id == arrow.MAP) && to.Type.ID() == id:
		err = f.planList(path, to.Type.(arrow.ListLikeType))
	case sdk.TakesJSON(to) && vector.KindOf(from.Type) == vector.Other:
		f.field.Type, f.changes, f.convert = arrow.BinaryTypes.String, true, toJSON
	case !arrow.TypeEqual(from.Type, to.Type):
		err = f.planScalar(path, to.Type)
	}
	if !f.changes && !f.fallible {
		f.convert = nil
	}
	if !to.Nullable && (from.Nullable || from.Type.ID() == arrow.NULL) {
		f.required, f.fallible = noValue(path), true
	}
	return f, err
}

// fieldsPlan fits the columns of a record or the fields of a struct.
type fieldsPlan struct {
	effects
	fields  []arrow.Field
	sources []int // where each of fields is in the input
	fitters []*fitter
	missing error // set if the input lacks a field that the target requires
}

func fitFields(prefix string, from, to []arrow.Field) (*fieldsPlan, error) {
	unfilled := make(map[string]arrow.Field, len(to))
	for _, f := range to {
		if f.Type.ID() != arrow.NULL {
			unfilled[f.Name] = f
		}
	}
	p := &fieldsPlan{}
	for i, source := range from {
		target, ok := unfilled[source.Name]
		if !ok || source.Type.ID() == arrow.NULL {
			p.changes = true
			continue
		}
		delete(unfilled, source.Name)
		f, err := fitField(prefix+source.Name, source, target)
		if err != nil {
			return nil, err
		}
		p.fields, p.sources, p.fitters = append(p.fields, f.field), append(p.sources, i), append(p.fitters, f)
		p.changes, p.fallible = p.changes || f.changes, p.fallible || f.fallible
	}
	for _, f := range to {
		if _, ok := unfilled[f.Name]; ok && !f.Nullable {
			p.missing, p.fallible = noValue(prefix+f.Name), true
			break
		}
	}
	return p, nil
}

func (p *fieldsPlan) apply(columns []arrow.Array, s vector.Scope) (out []arrow.Array, err error) {
	if p.missing != nil {
		for row := range s.Rows.Rows() {
			s.Fail(row, p.missing)
		}
	}
	out = make([]arrow.Array, len(p.fitters))
	for i, f := range p.fitters {
		if out[i], err = f.apply(columns[p.sources[i]], s); err != nil {
			return nil, err
		}
	}
	return out, nil
}

func (f *fitter) planStruct(path string, to *arrow.StructType) error {
	plan, err := fitFields(path+".", f.field.Type.(*arrow.StructType).Fields(), to.Fields())
	if err != nil {
		return err
	}
	if f.effects = plan.effects; f.changes {
		f.field.Type = arrow.StructOf(plan.fields...)
	}
	f.convert = func(a arrow.Array, s vector.Scope) (arrow.Array, error) {
		parent, valid := a.(*array.Struct), vector.Validity(a)
		children := make([]arrow.Array, parent.NumField())
		for i := range children {
			children[i] = parent.Field(i)
		}
		s.Rows = s.Rows.And(valid)
		children, err := plan.apply(children, s)
		if err != nil || !f.changes {
			return a, err
		}
		return vector.Nest(f.field.Type, a.Len(), valid, nil, children...), nil
	}
	return nil
}

// planList serves maps too, which are lists of key and value structs.
func (f *fitter) planList(path string, to arrow.ListLikeType) error {
	from, target := f.field.Type.(arrow.ListLikeType).ElemField(), to.ElemField()
	if m, ok := to.(*arrow.MapType); ok {
		// Keys and values match by place, whatever each side calls them.
		own, key, item := f.field.Type.(*arrow.MapType), m.KeyField(), m.ItemField()
		key.Name, item.Name = own.KeyField().Name, own.ItemField().Name
		if own.ItemType().ID() == arrow.NULL || item.Type.ID() == arrow.NULL {
			return neverConverts(path, own, to)
		}
		target.Type = arrow.StructOf(key, item)
	}
	element, err := fitField(path+"[]", from, target)
	if err != nil {
		return err
	}
	if f.effects = element.effects; f.changes {
		f.field.Type = arrow.ListOfField(element.field)
		if to.ID() == arrow.MAP {
			entry := element.field.Type.(*arrow.StructType)
			f.field.Type = arrow.MapOfFields(entry.Field(0), entry.Field(1))
		}
	}
	f.convert = func(a arrow.Array, s vector.Scope) (arrow.Array, error) {
		valid := vector.Validity(a)
		offsets, values := flatten(a.(array.ListLike))
		inner := vector.Scope{Rows: vector.NoRows(values.Len()), Fail: func(e int, err error) {
			after, _ := slices.BinarySearch(offsets, int32(e)+1)
			s.Fail(after-1, err)
		}}
		for row := range s.Rows.And(valid).Rows() {
			for e := offsets[row]; e < offsets[row+1]; e++ {
				inner.Rows.Set(int(e))
			}
		}
		values, err := element.apply(values, inner)
		if err != nil || !f.changes {
			return a, err
		}
		return vector.Nest(f.field.Type, a.Len(), valid, offsets, values), nil
	}
	return nil
}

// flatten returns just the elements of lists, which may be a slice of a longer
// array, and offsets into them.
func flatten(lists array.ListLike) (offsets []int32, values arrow.Array) {
	offsets = make([]int32, lists.Len()+1)
	var first, end int64
	if lists.Len() > 0 {
		first, _ = lists.ValueOffsets(0)
	}
	for row := range lists.Len() {
		_, end = lists.ValueOffsets(row)
		offsets[row+1] = int32(end - first)
	}
	return offsets, array.NewSlice(lists.ListValues(), first, end)
}

func (f *fitter) planScalar(path string, to arrow.DataType) error {
	c := exactConversion(f.field.Type, to)
	if c.run == nil {
		return neverConverts(path, f.field.Type, to)
	}
	from := f.field.Type
	f.field.Type, f.effects = to, effects{changes: true, fallible: !c.total}
	f.convert = func(a arrow.Array, s vector.Scope) (arrow.Array, error) {
		fail := s.Fail
		s.Fail = func(row int, _ error) {
			fail(row, fmt.Errorf("column %q: the %s %.80q does not fit %s exactly: widen the target's column, or select it under another name",
				path, vector.TypeName(from), a.ValueStr(row), vector.TypeName(to)))
		}
		out, err := c.run(s, to, vector.FromArray(a))
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", path, err)
		}
		return out, nil
	}
	return nil
}

func neverConverts(path string, from, to arrow.DataType) error {
	return fmt.Errorf("column %q is %s, but the target's is %s, and one does not convert to the other: "+
		"convert, rename or leave out the column in a SELECT", path, vector.TypeName(from), vector.TypeName(to))
}
