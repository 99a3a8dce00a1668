package sql

import (
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/core/sql/vector"
)

// literal returns nil if no literal comes next.
func (p *parser) literal() Expr {
	t := p.peek()
	switch {
	case t.kind == tokenNumber:
		return p.number(t, "")
	case t.kind == tokenString:
		p.take()
		return &literalExpr{span: p.span(t, t), value: vector.Scalar(stringType, t.text)}
	case p.accept("TRUE"), p.accept("FALSE"):
		return &literalExpr{span: p.span(t, t), value: vector.Scalar(boolType, t.key == "TRUE")}
	case p.accept("NULL"):
		return nullLiteral(p.span(t, t))
	case p.ahead(1).kind != tokenString:
		return nil
	case p.accept("DATE"):
		return p.temporal(t, dateType)
	case p.accept("TIME"):
		return p.temporal(t, timeType)
	case p.accept("TIMESTAMP"):
		return p.temporal(t, timestampType)
	}
	return nil
}

func nullLiteral(s span) Expr {
	return &literalExpr{span: s, value: vector.Nulls(arrow.Null, 1)}
}

// number gives a literal the type that Flink does: DOUBLE with an exponent,
// else the first of INT, BIGINT and DECIMAL that holds it.
func (p *parser) number(first token, sign string) Expr {
	digits := p.take().text
	e := &literalExpr{span: p.span(first, first)}
	if strings.ContainsAny(digits, "eE") {
		f, err := strconv.ParseFloat(sign+digits, 64)
		if err != nil {
			panic(first.errorf("%s is too large for DOUBLE", abridge(digits)))
		}
		e.value = vector.Scalar(doubleType, f)
		return e
	}
	if n, err := strconv.ParseInt(sign+strings.TrimSuffix(digits, "."), 10, 64); err == nil {
		if e.value = vector.Scalar(bigintType, n); n == int64(int32(n)) {
			e.value = vector.Scalar(intType, n)
		}
		return e
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	wholeDigits := len(strings.TrimLeft(whole, "0"))
	if wholeDigits+len(fraction) > vector.MaxPrecision {
		panic(first.errorf("%s has more than %d digits: add E0 to make it a DOUBLE", abridge(digits), vector.MaxPrecision))
	}
	precision := min(max(wholeDigits, min(len(whole), 1))+len(fraction), vector.MaxPrecision)
	n, _ := vector.ParseDecimal(sign+digits, precision, len(fraction))
	e.value = vector.Scalar(decimalType(precision, len(fraction)), n)
	return e
}

func (p *parser) temporal(first token, t arrow.DataType) Expr {
	text := p.take().text
	value, err := parseTemporal(text, t)
	if err != nil {
		panic(first.errorf("%v", err))
	}
	if t == dateType && strings.ContainsAny(strings.TrimSpace(text), " T") {
		panic(first.errorf("a DATE has no time of day: write TIMESTAMP '%s'", text))
	}
	_, fraction, _ := strings.Cut(text, ".")
	digits := min(prefixLength(fraction, isDigit), microDigits)
	return &literalExpr{span: p.span(first, first), value: vector.Scalar(t, value), digits: digits}
}

func (p *parser) dataType() sqlType {
	t := p.peek()
	if t.kind != tokenWord {
		panic(p.unexpected("a type"))
	}
	p.take()
	to := p.namedType(t)
	if next := p.peek(); next.key == "ARRAY" || next.key == "MULTISET" {
		panic(next.unsupported("CAST to " + next.key))
	}
	return to
}

const castTypes = "BOOLEAN TINYINT SMALLINT INT BIGINT FLOAT DOUBLE DECIMAL STRING VARCHAR BYTES DATE TIMESTAMP TIMESTAMP_LTZ"

func (p *parser) namedType(t token) sqlType {
	switch t.key {
	case "BOOLEAN":
		return sqlType{DataType: boolType}
	case "TINYINT":
		return sqlType{DataType: arrow.PrimitiveTypes.Int8}
	case "SMALLINT":
		return sqlType{DataType: arrow.PrimitiveTypes.Int16}
	case "INT", "INTEGER":
		return sqlType{DataType: intType}
	case "BIGINT":
		return sqlType{DataType: bigintType}
	case "FLOAT":
		return sqlType{DataType: floatType}
	case "DOUBLE":
		p.accept("PRECISION")
		return sqlType{DataType: doubleType}
	case "DECIMAL", "DEC", "NUMERIC":
		return sqlType{DataType: p.decimalDigits()}
	case "STRING":
		return sqlType{DataType: stringType}
	case "VARCHAR":
		return sqlType{DataType: stringType, length: p.typeSize("the length", 1, math.MaxInt32, 0)}
	case "BYTES":
		return sqlType{DataType: bytesType}
	case "DATE":
		return sqlType{DataType: dateType}
	case "TIMESTAMP", "TIMESTAMP_LTZ":
		to := sqlType{DataType: timestampType, digits: p.typeSize("the precision", 0, microDigits, microDigits)}
		if t.key == "TIMESTAMP_LTZ" || p.accept("WITH", "LOCAL", "TIME", "ZONE") {
			to.DataType = instantType
		} else {
			p.accept("WITHOUT", "TIME", "ZONE")
		}
		return to
	}
	panic(t.errorf("CAST to %s is not supported; the types are %s", t.key, strings.ReplaceAll(castTypes, " ", ", ")))
}

func (p *parser) typeSize(what string, least, most int64, otherwise int) int {
	if !p.accept("(") {
		return otherwise
	}
	size := p.wholeNumber(what, least, most)
	p.expect(")")
	return int(size)
}

func (p *parser) decimalDigits() arrow.DataType {
	var precision, scale int64 = 10, 0
	if p.accept("(") {
		if precision = p.wholeNumber("the precision", 1, vector.MaxPrecision); p.accept(",") {
			scale = p.wholeNumber("the scale", 0, precision)
		}
		p.expect(")")
	}
	return decimalType(int(precision), int(scale))
}
