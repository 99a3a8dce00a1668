package plan

import "github.com/runnelhq/runnel/core/sql"

// These operators keep nothing between rows. All strings that are no names of nodes or functions are IDs of columns.
type (
	// Scan reads a source's columns by their names.
	Scan struct {
		Source string
		// Debezium says that each record is an envelope, with the columns under before and after.
		Debezium bool
		// WithSchema says that an envelope is the payload beside a schema. Keys names the primary key of its rows, if any.
		WithSchema bool
		Keys       []string
		// Metadata names the columns that the connector adds, which are outside any envelope.
		Metadata  []string
		Watermark *Watermark
	}
	// Filter keeps the rows for which a condition is true.
	Filter struct{ Condition sql.Expr }
	// Project computes each column.
	Project struct{ Exprs map[string]sql.Expr }
	// Clock adds the present time.
	Clock struct{ Column string }
	// Union passes on the rows of all inputs, whose columns have its own IDs.
	Union struct{}
	// Unnest repeats a row for each element of an array, or each entry of a map.
	Unnest struct {
		Array string
		// Elements has one column for the element or, with Spread, one for each of its fields.
		Elements []string
		Spread   bool
		Ordinal  string
		// Keep says that a row without elements stays.
		Keep bool
	}
	// Windows repeats a row for each window that it falls into.
	Windows struct{ Window }
	// Envelope writes each change as a record of Debezium's, with the columns before, after and op.
	Envelope struct{}
	// Limit passes on some rows of a bounded plan, whose only state is their count.
	Limit struct {
		sql.Limit
		// Last says that nothing more need be read once it has them.
		Last bool
	}
	// Sink ends a branch.
	Sink struct {
		ID string
		// Keys names the columns that identify a row of a changelog.
		Keys []string
	}
)

// EnvelopeParts names the columns that a source of envelopes must give. They are text, since only the hub knows what their values mean.
func EnvelopeParts(withSchema bool) []string {
	if withSchema {
		return []string{"schema", "payload"}
	}
	return []string{"before", "after", "op"}
}

// Watermark is the highest value of Expr in a split, less Delay microseconds.
type Watermark struct {
	Expr  sql.Expr
	Delay int64
	// For is set unless a WATERMARK clause has declared it, and is then the time as the source has it.
	For sql.Expr
	// By lists the flow's nodes that have asked for it so.
	By []string
}

// The kinds of [Window].
const (
	Tumble   = "TUMBLE"
	Hop      = "HOP"
	Cumulate = "CUMULATE"
	Session  = "SESSION"
)

// Window says which windows a row's Time is in. Lengths are in microseconds, and a session's gap is its Size.
type Window struct {
	Kind               string
	Size, Step, Offset int64
	Time               string
	// Start, End and Last are the columns that it adds. Last is a millisecond before End.
	Start, End, Last string
	// Origin has the columns that Time is made of, to show with a rejected row.
	Origin []string
}

// These operators keep state by key.
type (
	// Normalize remembers each key's row, to make whole changes of a source's upserts and deletes.
	Normalize struct {
		Keys []string
		// Envelopes says that the source's own old rows may stand in for those that it has not seen.
		Envelopes bool
	}
	// Aggregate gives a row for each group, when its window closes or, without one, whenever it changes.
	Aggregate struct {
		Keys  []string
		Calls []Call
		// Window is set if it assigns windows itself, and Closes if a key is the end of one.
		Window *Window
		Closes string
	}
	// Rank keeps the first Limit rows of each partition. In a bounded plan it gives them in order, and all if Limit is 0.
	Rank struct {
		Keys   []string
		Order  []Sort
		Limit  int64
		Number string
		// By is the role of the one time that orders it, if it drops duplicates of rows that never change.
		By     Role
		Closes string
	}
	// Over adds aggregates of the rows up to each one, in the order of Time, or else of their arrival.
	Over struct {
		Keys  []string
		Time  string
		Calls []Call
		// Preceding is as in [sql.Over].
		Rows      bool
		Preceding int64
	}
	// Join pairs rows with equal Keys for which Condition, if any, holds. Its arrays have the left side first.
	Join struct {
		Kind      JoinKind
		Keys      [2][]string
		Condition sql.Expr
		Keep      [2]bool
		// Times are the event times or, of windows, their ends.
		Times [2]string
		// In an interval join, the left time less the right is from Least to Most microseconds.
		Least, Most int64
	}
	// Materialize turns changes that may have overtaken each other into upserts and deletes by key.
	Materialize struct{ Keys []string }
)

// JoinKind says how long a join keeps rows.
type JoinKind string

// The kinds of join.
const (
	RegularJoin  JoinKind = "join"
	IntervalJoin JoinKind = "interval join"
	TemporalJoin JoinKind = "temporal join"
	WindowJoin   JoinKind = "window join"
)

// Call is one aggregate. Filter may be empty.
type Call struct {
	Function string
	Args     []string
	Filter   string
	Distinct bool
	// Separator is LISTAGG's, and Offset LAG's.
	Separator string
	Offset    int64
	Result    Column
}

// Sort is one part of an order.
type Sort struct {
	Column                 string
	Descending, NullsFirst bool
}

// Keys returns the columns by which a node keeps state of an input, and whether it keeps any.
func (n *Node) Keys(input int) ([]string, bool) {
	switch op := n.Op.(type) {
	case *Normalize:
		return op.Keys, true
	case *Aggregate:
		return op.Keys, true
	case *Rank:
		return op.Keys, true
	case *Over:
		return op.Keys, true
	case *Join:
		return op.Keys[input], true
	case *Materialize:
		return op.Keys, true
	}
	return nil, false
}

// Keyed reports whether a node keeps state.
func (n *Node) Keyed() bool {
	_, keyed := n.Keys(0)
	return keyed
}
