package operator

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/runnelhq/runnel/core/sql"
	"github.com/runnelhq/runnel/core/sql/vector"
	"github.com/runnelhq/runnel/sdk"
)

// kindOfOp reads Debezium's, Flink's and SQL's words. An old row that comes as a
// record of its own is a delete, as in Flink.
var kindOfOp = map[string]sdk.RowKind{
	"c": sdk.Insert, "i": sdk.Insert, "+i": sdk.Insert, "create": sdk.Insert, "insert": sdk.Insert,
	"r": sdk.Snapshot, "read": sdk.Snapshot,
	"u": sdk.UpdateAfter, "+u": sdk.UpdateAfter, "update": sdk.UpdateAfter,
	"d": sdk.Delete, "-d": sdk.Delete, "-u": sdk.Delete, "delete": sdk.Delete,
}

// addKinds adds those of opColumn and deleteWhen whose turn it is.
func (c *Chain) addKinds(o outline, now timing) error {
	if o.op == now {
		if err := c.addOp(c.changes.Keyed.OpColumn); err != nil {
			return &SettingError{SettingOpColumn, err}
		}
	}
	if o.deleteWhen == now {
		if err := c.addDeleteWhen(c.changes.DeleteWhen); err != nil {
			return &SettingError{SettingDeleteWhen, err}
		}
	}
	return nil
}

func (c *Chain) addOp(name string) error {
	i := c.out.FieldIndices(name)[0]
	if t := c.out.Field(i).Type; t.ID() != arrow.STRING && t.ID() != arrow.NULL {
		return fmt.Errorf("column %q is %s, and must be text such as c, u or d: compute one in a SELECT, or use deleteWhen", name, vector.TypeName(t))
	}
	c.fallible = true
	c.stages = append(c.stages, stage{ReasonSchemaMismatch, func(f *frame) error {
		for row := range f.fresh().AndNot(vector.Validity(f.Columns[i])).Rows() {
			f.fail(row, fmt.Errorf("the opColumn %q is null or missing; it must be c, r, u or d", name))
		}
		ops, _ := f.Columns[i].(*array.String)
		for row := range f.fresh().Rows() {
			switch kind := kindOfOp[strings.ToLower(ops.Value(row))]; {
			case kind == 0:
				f.fail(row, fmt.Errorf("the opColumn %q is %.40q; it must be c, r, u or d", name, ops.Value(row)))
			case kind == sdk.Delete:
				f.leave(row)
			case !f.paired(row):
				f.setKind(row, kind)
			}
		}
		return nil
	}})
	return nil
}

func (c *Chain) addDeleteWhen(e sql.Expr) error {
	x, err := c.expression(e, sql.CompileCondition)
	if err != nil {
		return err
	}
	c.stages = append(c.stages, stage{ReasonExpression, func(f *frame) error {
		b, _ := x.over(f, vector.NoRows(f.Len))
		if err := x.Filter(b); err != nil {
			return err
		}
		for row := range b.Live.Rows() {
			f.leave(row)
		}
		return nil
	}})
	return nil
}
