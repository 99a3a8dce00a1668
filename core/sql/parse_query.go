package sql

import (
	"math"
	"strconv"
)

// ParseExpr parses one expression. Its errors are of type *Error, as are those
// of ParseSelectList and ParseQuery.
func ParseExpr(text string) (Expr, error) { return parse(text, (*parser).expr) }

// ParseSelectList parses what stands between SELECT and FROM.
func ParseSelectList(text string) ([]SelectItem, error) { return parse(text, (*parser).selectList) }

// ParseQuery parses a SELECT from one table, with an optional WHERE and LIMIT.
func ParseQuery(text string) (*Query, error) { return parse(text, (*parser).query) }

const laterStatements = `ALTER ANALYZE BEGIN CALL COMPILE CREATE DELETE DESC DESCRIBE DROP EXECUTE EXPLAIN
	INSERT LOAD MERGE RESET SET SHOW SUBMIT TABLE TRUNCATE UNLOAD UPDATE USE VALUES WITH`

func (p *parser) query() *Query {
	if t := p.peek(); isOneOf(t.key, laterStatements) {
		panic(t.errorf("%s is not supported yet: only SELECT is", t.key))
	}
	p.expect("SELECT")
	p.refuseGrouping()
	q := &Query{Limit: -1}
	if count := p.peek(); p.accept("COUNT", "(", "*", ")") {
		q.Count, q.CountName = true, p.alias("EXPR$0")
		if t := p.peek(); t.kind == tokenSymbol && t.key != ";" {
			panic(count.errorf("COUNT(*) is not supported yet beside other columns or in an expression"))
		}
	} else {
		q.Select = p.selectList()
	}
	p.expect("FROM")
	q.Table = p.table()
	if p.accept("WHERE") {
		q.Where = p.expr()
	}
	if p.accept("LIMIT") {
		q.Limit = p.wholeNumber("LIMIT", 0, math.MaxInt64)
	}
	if p.accept(";") && p.peek().kind != tokenEnd {
		panic(p.peek().unsupported("more than one statement"))
	}
	return q
}

// refuseGrouping looks ahead for GROUP BY, so that such a query is refused for
// the clause and not for the first aggregate in its select list.
func (p *parser) refuseGrouping() {
	for i := 0; p.ahead(i).kind != tokenEnd; i++ {
		if t := p.ahead(i); t.key == "GROUP" && p.ahead(i+1).key == "BY" {
			panic(t.unsupported("GROUP BY"))
		}
	}
}

func (p *parser) table() []string {
	first := p.peek()
	if first.key == "(" {
		panic(first.unsupported("a subquery"))
	}
	names := []string{p.name("a table")}
	for p.accept(".") {
		names = append(names, p.nameAfterDot())
	}
	next := p.peek()
	if next.key == "(" {
		panic(first.unsupported("the table function " + first.text))
	}
	aliased := laterFeature(next.key) == "" && (next.key == "AS" || next.isName())
	if aliased {
		p.alias("")
	}
	switch t := p.peek(); {
	case t.key == ",":
		panic(t.unsupported("JOIN"))
	case t.key == "-":
		panic(t.errorf("a name with - in it must be in backticks"))
	case aliased && laterFeature(t.key) == "":
		panic(next.errorf("expected WHERE, LIMIT or the end, found %s (a table alias is not supported yet)", next.text))
	case aliased:
		panic(p.unexpected("the end"))
	}
	return names
}

func (p *parser) selectList() []SelectItem {
	if t := p.peek(); t.key == "DISTINCT" {
		panic(t.unsupported("DISTINCT"))
	}
	var items []SelectItem
	names := map[string]bool{}
	for more := true; more; more = p.accept(",") {
		item := SelectItem{at: p.peek().position}
		if item.Star = p.accept("*"); !item.Star {
			item.Expr = p.expr()
			item.Name = p.alias(defaultName(item.Expr, len(items)))
			if names[item.Name] {
				panic(item.duplicate(item.Name))
			}
			names[item.Name] = true
		}
		items = append(items, item)
	}
	return items
}

func (item SelectItem) duplicate(name string) *Error {
	return item.at.errorf("two output columns are named %q: rename one with AS", name)
}

func (p *parser) alias(otherwise string) string {
	if t := p.peek(); p.accept("AS") || t.isName() && laterFeature(t.key) == "" {
		return p.name("a name")
	}
	return otherwise
}

func defaultName(e Expr, ordinal int) string {
	switch e := e.(type) {
	case *columnExpr:
		return e.name
	case *fieldExpr:
		return e.name
	}
	return "EXPR$" + strconv.Itoa(ordinal)
}
