package selection

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/sdk"
)

// CheckEdit refuses what looks like a typo: tables that were being read would leave the flow, for
// a pattern that matches none that it knows or finds. Their changes could not be had again.
func (c Settings) CheckEdit(s Selection, leaving, known []sdk.Dataset) error {
	at := slices.IndexFunc(s.Include, func(p Pattern) bool { return !slices.ContainsFunc(known, p.Matches) })
	if at < 0 || len(leaving) == 0 {
		return nil
	}
	var names []string
	for _, d := range leaving[:min(len(leaving), 3)] {
		names = append(names, d.String())
	}
	text := strings.Join(names, ", ")
	if more := len(leaving) - len(names); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return sdk.FieldErrorf(c.Setting(), "%q matches no table, and %s would leave the flow: correct it, or take it out. Nothing was changed",
		s.Include[at].Name.String(), text)
}

// Setting is the one that names the tables.
func (c Settings) Setting() string {
	if c.Table != "" {
		return "table"
	}
	return "tables"
}

// mostRemembered bounds a position where tables come and go for ever.
const mostRemembered = 1000

// Remember adds d to a position's list of tables, which keeps only the last ones.
func Remember(list []sdk.Dataset, d sdk.Dataset) []sdk.Dataset {
	if slices.Contains(list, d) {
		return list
	}
	return append(list[max(0, len(list)+1-mostRemembered):], d)
}
