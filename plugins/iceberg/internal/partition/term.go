// Package partition turns partitionBy into a partition spec, and sorts a
// batch's rows into the partitions of a spec.
package partition

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/runnelhq/runnel/plugins/iceberg/internal/dotted"
)

// Term is one entry of partitionBy.
type Term struct {
	Transform iceberg.Transform
	// Column holds the names of a column and of the struct fields below it.
	Column []string
}

// Parse reads partitionBy. It joins the entries first, because YAML cuts
// [bucket(16, id)] in two at the comma.
func Parse(entries []string) ([]Term, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	texts, err := splitList(strings.Join(entries, ","))
	if err != nil {
		return nil, err
	}
	terms := make([]Term, len(texts))
	for i, text := range texts {
		if terms[i], err = parseTerm(text); err != nil {
			return nil, fmt.Errorf("%q: %w", text, err)
		}
	}
	return terms, nil
}

// splitList cuts at the commas that are outside quotes and parentheses.
func splitList(list string) (items []string, err error) {
	var quote byte
	depth, start := 0, 0
	for i := range len(list) {
		switch c := list[i]; {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '`':
			quote = c
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == ',' && depth == 0:
			items, start = append(items, strings.TrimSpace(list[start:i])), i+1
		}
	}
	if quote != 0 || depth != 0 {
		return nil, fmt.Errorf("%q has an unmatched quote or parenthesis", list)
	}
	return append(items, strings.TrimSpace(list[start:])), nil
}

func parseTerm(text string) (term Term, err error) {
	function, args := "identity", []string{text}
	if name, rest, ok := strings.Cut(text, "("); ok && !strings.ContainsAny(name, "\"`") && strings.HasSuffix(rest, ")") {
		function = strings.ToLower(strings.TrimSpace(name))
		if args, err = splitList(strings.TrimSuffix(rest, ")")); err != nil {
			return term, err
		}
	}
	var n int
	switch function {
	case "identity":
		term.Transform = iceberg.IdentityTransform{}
	case "year", "years":
		term.Transform = iceberg.YearTransform{}
	case "month", "months":
		term.Transform = iceberg.MonthTransform{}
	case "day", "days":
		term.Transform = iceberg.DayTransform{}
	case "hour", "hours":
		term.Transform = iceberg.HourTransform{}
	case "bucket":
		n, args = takeNumber(args)
		term.Transform = iceberg.BucketTransform{NumBuckets: n}
	case "truncate":
		n, args = takeNumber(args)
		term.Transform = iceberg.TruncateTransform{Width: n}
	default:
		return term, fmt.Errorf("unknown transform %q: use year, month, day, hour, bucket or truncate, or put a column's name in backticks", function)
	}
	if len(args) != 1 {
		return term, fmt.Errorf("write it as COLUMN, day(COLUMN) or bucket(N, COLUMN), where N is at least 1")
	}
	term.Column, err = dotted.Split(args[0])
	return term, err
}

// takeNumber accepts the number on either side, since engines differ. It
// returns no arguments if there is none.
func takeNumber(args []string) (int, []string) {
	if len(args) == 2 {
		for i, arg := range args {
			if n, err := strconv.ParseInt(arg, 10, 32); err == nil && n > 0 {
				return int(n), []string{args[1-i]}
			}
		}
	}
	return 0, nil
}

func (t Term) String() string {
	column := dotted.Join(t.Column)
	switch transform := t.Transform.(type) {
	case iceberg.IdentityTransform:
		return column
	case iceberg.BucketTransform:
		return fmt.Sprintf("bucket(%d, %s)", transform.NumBuckets, column)
	case iceberg.TruncateTransform:
		return fmt.Sprintf("truncate(%d, %s)", transform.Width, column)
	}
	return fmt.Sprintf("%s(%s)", t.Transform, column)
}

// paths lists what the column may mean: a.b is a struct's field, or else a key with a dot.
func (t Term) paths() [][]string {
	return [][]string{t.Column, {strings.Join(t.Column, ".")}}
}

func (t Term) byTime() bool {
	switch t.Transform.(type) {
	case iceberg.YearTransform, iceberg.MonthTransform, iceberg.DayTransform, iceberg.HourTransform:
		return true
	}
	return false
}
