package sql

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql/vector"
)

// Batch is the rows that programs work on. Rows are never moved while they
// run: one that is filtered out or fails only leaves Live.
type Batch struct {
	Columns []arrow.Array // as in the schema that the next program was compiled for
	Len     int
	Live    vector.Bits
	// Fail hears once of each live row on which an expression fails.
	Fail func(row int, err error)
}

// Program is an expression that has been checked against a schema. It is safe
// for concurrent use on different batches.
type Program struct{ root *node }

// Compile checks e against the columns of in. Its errors are of type *Error.
func Compile(e Expr, in *arrow.Schema) (*Program, error) {
	if _, err := Resolve(e, in); err != nil {
		return nil, err
	}
	root, err := bind(e, in)
	if err != nil {
		return nil, err
	}
	return &Program{root}, nil
}

// CompileCondition is Compile for an expression that must be a BOOLEAN.
func CompileCondition(e Expr, in *arrow.Schema) (*Program, error) {
	p, err := Compile(e, in)
	if err != nil {
		return nil, err
	}
	if p.root, err = condition(p.root); err != nil {
		return nil, err
	}
	return p, nil
}

// Field describes the result, under the given name. A bare column or nested
// field keeps its metadata.
func (p *Program) Field(name string) arrow.Field {
	return arrow.Field{Name: name, Type: p.root.typ, Nullable: p.root.nullable, Metadata: p.root.metadata}
}

// Fallible reports whether the program could fail a row.
func (p *Program) Fallible() bool { return p.root.fallible }

// Eval computes a value for each live row of b. What the result holds in the
// other rows means nothing.
func (p *Program) Eval(b *Batch) (arrow.Array, error) {
	v, err := p.run(b)
	if err != nil {
		return nil, err
	}
	out, err := v.Array()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", abridge(p.root.expr.String()), err)
	}
	return out, nil
}

// Filter leaves live only the rows of b on which a condition is true.
func (p *Program) Filter(b *Batch) error {
	v, err := p.run(b)
	if err == nil {
		b.Live = b.Live.And(v.True())
	}
	return err
}

func (p *Program) run(b *Batch) (*vector.Vector, error) {
	f := &frame{Batch: b}
	// The loops hold on to their set of rows, so failures must go to a copy.
	rows := b.Live
	b.Live = rows.And(rows)
	v := p.root.eval(f, rows)
	return v, f.err
}

// frame is the state of one run of one program.
type frame struct {
	*Batch
	cache map[any]*vector.Vector // columns by index, and shared operands by node
	err   error                  // a fault of the whole batch
}

func (f *frame) remember(key any, v *vector.Vector) *vector.Vector {
	if f.cache == nil {
		f.cache = map[any]*vector.Vector{}
	}
	f.cache[key] = v
	return v
}

// scope makes the failures among rows name e.
func (f *frame) scope(e Expr, rows vector.Bits) vector.Scope {
	return vector.Scope{Rows: rows, Fail: func(row int, err error) {
		if f.Live.Has(row) {
			f.Live.Clear(row)
			f.Fail(row, fmt.Errorf("%s: %w", abridge(e.String()), err))
		}
	}}
}
