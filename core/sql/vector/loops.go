package vector

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// ErrNull is what a function of one row returns to give NULL.
var ErrNull = errors.New("null")

// Scope says which rows a loop must compute, and who hears of those that fail.
// The other rows, and the failed ones, come out null.
type Scope struct {
	Rows Bits
	Fail func(row int, err error)
}

// Drop makes a row of a result null, and fails it unless err is ErrNull.
func (s Scope) Drop(valid Bits, row int, err error) {
	valid.Clear(row)
	if !errors.Is(err, ErrNull) {
		s.Fail(row, err)
	}
}

// Map1 applies f to each row that is not null.
func Map1[A, R Value](s Scope, t arrow.DataType, a *Vector, f func(A) (R, error)) *Vector {
	as, am := Values[A](a)
	out, valid := make([]R, a.Len), s.Rows.And(a.Valid)
	for i := range valid.Rows() {
		var err error
		if out[i], err = f(as[i&am]); err != nil {
			s.Drop(valid, i, err)
		}
	}
	return New(t, out, valid)
}

// Map2 applies f to each row in which neither argument is null.
func Map2[A, B, R Value](s Scope, t arrow.DataType, a, b *Vector, f func(A, B) (R, error)) *Vector {
	as, am := Values[A](a)
	bs, bm := Values[B](b)
	out, valid := make([]R, a.Len), s.Rows.And(a.Valid).And(b.Valid)
	for i := range valid.Rows() {
		var err error
		if out[i], err = f(as[i&am], bs[i&bm]); err != nil {
			s.Drop(valid, i, err)
		}
	}
	return New(t, out, valid)
}

// Map3 applies f to each row in which no argument is null.
func Map3[A, B, C, R Value](s Scope, t arrow.DataType, a, b, c *Vector, f func(A, B, C) (R, error)) *Vector {
	as, am := Values[A](a)
	bs, bm := Values[B](b)
	cs, cm := Values[C](c)
	out, valid := make([]R, a.Len), s.Rows.And(a.Valid).And(b.Valid).And(c.Valid)
	for i := range valid.Rows() {
		var err error
		if out[i], err = f(as[i&am], bs[i&bm], cs[i&cm]); err != nil {
			s.Drop(valid, i, err)
		}
	}
	return New(t, out, valid)
}

// Merge returns a vector that has each part's valid rows. The parts share one
// type and length, and no row is valid in two of them.
func Merge(parts []*Vector) (*Vector, error) {
	t, n := parts[0].Type, parts[0].Len
	valid := NoRows(n)
	for _, p := range parts {
		valid = valid.Or(p.Valid)
	}
	switch KindOf(t) {
	case Null:
		return parts[0], nil
	case Other:
		return mergeArrays(parts)
	case Bool:
		truth := NoRows(n)
		for _, p := range parts {
			truth = truth.Or(p.True())
		}
		return Bools(n, truth, valid), nil
	case Float:
		return mergeValues[float64](parts, valid), nil
	case Decimal:
		return mergeValues[Num](parts, valid), nil
	case Text, Binary:
		return mergeValues[string](parts, valid), nil
	}
	return mergeValues[int64](parts, valid), nil
}

func mergeValues[T Value](parts []*Vector, valid Bits) *Vector {
	out := make([]T, parts[0].Len)
	for _, p := range parts {
		values, mask := Values[T](p)
		for i := range p.Valid.Rows() {
			out[i] = values[i&mask]
		}
	}
	return New(parts[0].Type, out, valid)
}

func mergeArrays(parts []*Vector) (*Vector, error) {
	rows := make([]int32, parts[0].Len)
	for i := range rows {
		rows[i] = -1
	}
	var next int32
	taken := make([]arrow.Array, len(parts))
	for k, p := range parts {
		own := p.Valid.Indexes()
		taken[k] = Take(p.source, own)
		for _, i := range own {
			rows[i] = next
			next++
		}
	}
	all, err := array.Concatenate(taken, memory.NewGoAllocator())
	if err != nil {
		return nil, err
	}
	return FromArray(Take(all, rows)), nil
}
