package values

import (
	"bytes"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// vector is a column being built. Unlike Arrow's builders it can take a row back,
// and keeps its memory from batch to batch.
type vector struct {
	decode decoder
	// width is 0 for a column with offsets.
	width   int
	data    []byte
	offsets []int32
	// nulls and absent list rows in order.
	nulls, absent []int32
	// elements is set for a list.
	elements *vector
}

var (
	errDimensions = errors.New("the array has several dimensions or does not start at 1, which a list cannot show")
	zeros         [16]byte
)

func newVector(t Type) *vector {
	v := &vector{offsets: []int32{0}}
	if t.List {
		t.List = false
		v.elements = newVector(t)
	} else {
		v.decode, v.width = decoderOf(t)
	}
	return v
}

func (v *vector) len() int {
	if v.width > 0 {
		return len(v.data) / v.width
	}
	return len(v.offsets) - 1
}

// add takes nil for NULL. After an error, the caller must truncate.
func (v *vector) add(cell []byte) (err error) {
	switch {
	case cell == nil:
		v.nulls = append(v.nulls, int32(v.len()))
		if v.data = append(v.data, zeros[:v.width]...); v.width == 0 {
			v.offsets = append(v.offsets, v.offsets[len(v.offsets)-1])
		}
	case v.elements != nil:
		err = v.elements.addArray(cell)
		v.offsets = append(v.offsets, int32(v.elements.len()))
	default:
		if v.data, err = v.decode(v.data, cell); v.width == 0 {
			v.offsets = append(v.offsets, int32(len(v.data)))
		}
	}
	return err
}

// addArray reads: dimensions, flags, element type; a length and a lower bound; the elements.
func (v *vector) addArray(src []byte) error {
	switch {
	case len(src) == 12 && be.Uint32(src) == 0:
		return nil
	case len(src) < 20:
		return errDamaged
	case be.Uint32(src) != 1 || be.Uint32(src[16:]) != 1:
		return errDimensions
	}
	count := be.Uint32(src[12:])
	for src = src[20:]; count > 0; count-- {
		if len(src) < 4 {
			return errDamaged
		}
		size := int(int32(be.Uint32(src)))
		var cell []byte
		if src = src[4:]; size > len(src) {
			return errDamaged
		} else if size >= 0 {
			cell, src = src[:size], src[size:]
		}
		if err := v.add(cell); err != nil {
			return err
		}
	}
	return nil
}

func (v *vector) truncate(rows int) {
	v.nulls, v.absent = below(v.nulls, rows), below(v.absent, rows)
	if v.width > 0 {
		v.data = v.data[:rows*v.width]
		return
	}
	v.offsets = v.offsets[:rows+1]
	if end := int(v.offsets[rows]); v.elements != nil {
		v.elements.truncate(end)
	} else {
		v.data = v.data[:end]
	}
}

func below(rows []int32, limit int) []int32 {
	for len(rows) > 0 && int(rows[len(rows)-1]) >= limit {
		rows = rows[:len(rows)-1]
	}
	return rows
}

func (v *vector) size() int {
	size := len(v.data) + 4*(len(v.offsets)+len(v.nulls)+len(v.absent))
	if v.elements != nil {
		size += v.elements.size()
	}
	return size
}

// reset gives up memory that the last batch came nowhere near needing.
func (v *vector) reset() {
	if v.elements != nil {
		v.elements.reset()
	}
	v.data, v.nulls, v.absent, v.offsets = Emptied(v.data), Emptied(v.nulls), Emptied(v.absent), append(Emptied(v.offsets), 0)
}

// Emptied returns s for another use, or nil if most of its room went unused.
func Emptied[T any](s []T) []T {
	if cap(s) > 1024+3*len(s) {
		return nil
	}
	return s[:0]
}

// view shares the vector's memory.
func (v *vector) view(t arrow.DataType) arrow.ArrayData {
	rows := v.len()
	buffers := []*memory.Buffer{nil}
	if len(v.nulls) > 0 {
		valid := bytes.Repeat([]byte{0xff}, (rows+7)/8)
		for _, row := range v.nulls {
			bitutil.ClearBit(valid, int(row))
		}
		buffers[0] = memory.NewBufferBytes(valid)
	}
	if v.width == 0 {
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(v.offsets)))
	}
	var children []arrow.ArrayData
	switch t := t.(type) {
	case *arrow.ListType:
		children = append(children, v.elements.view(t.Elem()))
	case *arrow.BooleanType:
		flags := make([]byte, (rows+7)/8)
		for row, flag := range v.data {
			flags[row/8] |= (flag & 1) << (row % 8)
		}
		buffers = append(buffers, memory.NewBufferBytes(flags))
	default:
		buffers = append(buffers, memory.NewBufferBytes(v.data))
	}
	return array.NewData(t, rows, buffers, children, len(v.nulls), 0)
}
