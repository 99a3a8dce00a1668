// Package statement says what a statement in the log does to tables. It reads no more of one than that takes.
package statement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/sdk"
)

// Mode is the part of a session's sql_mode that changes how text is read.
type Mode struct{ ANSIQuotes, NoBackslashEscapes bool }

// Effect is what happens to one table. A table without a name is all in its schema, and the zero one is all.
type Effect struct {
	Table     sdk.Dataset
	Truncates bool
	// Hides says that a session makes a temporary table of its name.
	Hides bool
	// Redefines says that its columns or its key may change.
	Redefines bool
	Edits     Edits
	// Cause, if set, says that rows change with no row events to show for it.
	Cause string
}

const asStatement = "a change was logged as a statement, without its rows (binlog_format must be ROW in every session)"

// Effects takes the session's default schema.
func Effects(text, schema string, m Mode) (effects []Effect) {
	list := split(text, m)
	if list.take("SET STATEMENT") {
		list = list.after("FOR")
	}
	add := func(d sdk.Dataset, redefines bool, cause string) {
		if d.Name != "" {
			effects = append(effects, Effect{Table: d, Redefines: redefines, Cause: cause})
		}
	}
	switch verb := strings.ToUpper(list.next()); verb {
	case "TRUNCATE":
		list.take("TABLE")
		if d := list.table(schema); d.Name != "" {
			return []Effect{{Table: d, Truncates: true}}
		}
	case "ALTER":
		list.skip("ONLINE")
		if ignore := list.take("IGNORE"); list.take("TABLE") {
			list.skip("IF EXISTS")
			return alter(list.table(schema), &list, schema, ignore)
		}
	case "RENAME":
		if list.take("TABLE") || list.take("TABLES") {
			list.skip("IF EXISTS")
			for _, pair := range list.clauses() {
				add(pair.table(schema), true, "the table was renamed, and another may have taken its name")
				pair = pair.after("TO")
				add(pair.table(schema), true, "another table took its name")
			}
		}
	case "CREATE", "DROP":
		cause := ""
		if verb == "DROP" || list.take("OR REPLACE") {
			cause = "the table was dropped"
		}
		if verb == "CREATE" && list.take("TEMPORARY TABLE") {
			list.skip("IF NOT EXISTS")
			return []Effect{{Table: list.table(schema), Hides: true}}
		}
		list.skip("ONLINE", "FULLTEXT", "SPATIAL", "VECTOR")
		redefines := list.take("UNIQUE") || cause != ""
		what := strings.ToUpper(list.next())
		switch list.skip("IF EXISTS", "IF NOT EXISTS"); {
		case what == "INDEX": // a unique one may serve as the key
			list = list.after("ON")
			if add(list.table(schema), redefines, ""); len(effects) > 0 { // it is the same as this clause
				effects[0].Edits.clauses = []tokens{split(map[bool]string{false: "ADD UNIQUE", true: "DROP INDEX"}[cause != ""], m)}
			}
		case (what == "DATABASE" || what == "SCHEMA") && cause != "" && len(list) > 0 && list[0].text != "":
			return []Effect{{Table: sdk.Dataset{Namespace: list.next()}, Redefines: true, Cause: cause}}
		case what == "TABLE" && verb == "CREATE":
			if d := list.table(schema); len(list.after("SELECT")) > 0 {
				add(d, true, asStatement)
			} else {
				add(d, true, cause)
			}
		case what == "TABLE" || what == "TABLES":
			for _, name := range list.clauses() {
				add(name.table(schema), true, cause)
			}
		}
	case "INSERT", "REPLACE":
		list.skip("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO")
		add(list.table(schema), false, asStatement)
	case "UPDATE", "DELETE":
		// Any name here may be that of a table that is changed.
		for list = list.until("SET", "WHERE", "ORDER", "LIMIT"); len(list) > 0; {
			if list[0].quoted || isWordByte(list[0].text[0]) && !list.at("FROM", "USING", "JOIN", "ON", "AS", "IGNORE") {
				add(list.table(schema), false, asStatement)
			} else {
				list.next()
			}
		}
	case "LOAD":
		list = list.after("INTO")
		list.take("TABLE")
		add(list.table(schema), false, asStatement)
	case "SELECT", "DO", "WITH": // a function that writes
		return []Effect{{Cause: asStatement}}
	}
	return effects
}

func alter(d sdk.Dataset, list *tokens, schema string, ignore bool) []Effect {
	if d.Name == "" {
		return nil
	} else if list.take("WAIT") {
		list.next()
	}
	list.skip("NOWAIT")
	effects := []Effect{{Table: d, Edits: Edits{list.clauses()}}}
	if ignore {
		effects[0].Cause = "ALTER IGNORE may have removed or changed rows"
	} else if parts := list.after("REORGANIZE"); parts.at("PARTITION") && parts.after("VALUES").at("IN") {
		// The server drops the rows whose values the new lists lack. It refuses to shrink a range.
		effects[0].Cause = "list partitions were reorganized, which may have removed rows"
	} else if losesRows(*list) {
		effects[0].Cause = "it was given an engine that keeps no rows of its own"
	}
	for _, clause := range list.clauses() {
		redefines, cause, other := alterClause(clause)
		if effects[0].Redefines = effects[0].Redefines || redefines; cause != "" {
			effects[0].Cause = cause
		}
		if table := other.table(schema); table.Name != "" {
			effects = append(effects, Effect{Table: table, Redefines: true, Cause: "another table's rows took the place of its own"})
		}
	}
	return effects
}

// hollowEngines throw rows away, or show those of other tables.
var hollowEngines = strings.Fields("BLACKHOLE MERGE MRG_MYISAM FEDERATED CONNECT SPIDER")

// losesRows looks at every ENGINE, since options need no commas between them, and a column may have that name.
func losesRows(list tokens) bool {
	for list = list.after("ENGINE"); len(list) > 0; list = list.after("ENGINE") {
		if list.take("="); len(list) > 0 && slices.Contains(hollowEngines, strings.ToUpper(list[0].text)) {
			return true
		}
	}
	return false
}

// notColumns are reserved words.
var notColumns = strings.Fields("INDEX KEY FULLTEXT SPATIAL FOREIGN CHECK PARTITION")

// alterClause also returns the name of a second table that the clause bears on.
func alterClause(c tokens) (redefines bool, cause string, other tokens) {
	verb := strings.ToUpper(c.next())
	switch {
	case verb == "EXCHANGE" || verb == "CONVERT" && !c.at("TO"):
		return false, "a partition and a table have exchanged rows", c.after("TABLE")
	case verb == "DISCARD" || verb == "IMPORT":
		return false, "its tablespace was replaced", nil
	case (verb == "DROP" || verb == "TRUNCATE") && c.at("PARTITION"):
		return false, "a partition was dropped or truncated", nil
	case verb == "RENAME" && c.at("INDEX", "KEY"), (verb == "ADD" || verb == "DROP") && (c.at(notColumns...) || c.take("PERIOD FOR") || c.take("PERIOD IF")):
		return verb == "DROP" && c.at("INDEX", "KEY"), "", nil
	case verb == "RENAME" && !c.at("COLUMN"):
		c.skip("TO", "AS", "=")
		return true, "the table was renamed", c
	case c.at("CONSTRAINT", "PRIMARY", "UNIQUE") || c.take("SYSTEM VERSIONING"):
		if verb == "DROP" && c.at("PRIMARY") {
			cause = "the key was dropped"
		}
		return true, cause, nil
	}
	c.skip("COLUMN", "IF EXISTS", "IF NOT EXISTS")
	switch name := c.next(); verb {
	case "ADD":
		if fills(c) {
			cause = "a column was added with a default"
		}
	case "DROP":
		cause = fmt.Sprintf("column %q was dropped", name)
	case "RENAME", "CHANGE", "MODIFY":
		if verb != "MODIFY" {
			if c.take("TO"); c.next() != name {
				cause = fmt.Sprintf("column %q was renamed", name)
			}
		}
		if len(c.after("AS")) > 0 {
			cause = fmt.Sprintf("column %q is computed anew", name)
		}
	case "CONVERT":
	default: // a new character set is for the columns that come later
		return strings.HasPrefix(verb, "CHAR") || verb == "COLLATE" || verb == "DEFAULT" || len(c.until("CHARSET", "CHARACTER", "COLLATE")) < len(c), "", nil
	}
	return true, cause, nil
}

// fills reports whether a new column's definition gives the existing rows a value.
func fills(c tokens) bool {
	for ; len(c) > 0; c = c[1:] {
		if c.at("AUTO_INCREMENT", "AS", "PRIMARY", "SERIAL") || c.at("NOT") && c[1:].at("NULL") || c.at("DEFAULT") && !c[1:].at("NULL") ||
			c.at("TIMESTAMP") && len(c.until("NULL")) == len(c) { // which older servers make NOT NULL
			return true
		}
	}
	return false
}
