package lineage

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/core/state"
)

// The directions of a walk.
const (
	Upstream   = "upstream"
	Downstream = "downstream"
	Both       = "both"
)

// How a column bears on a target. The words are OpenLineage's.
const (
	Identity       = "IDENTITY"
	Transformation = "TRANSFORMATION"
	Filter         = "FILTER"
)

func kindOf(c state.Column) string {
	if c.Copy {
		return Identity
	}
	return Transformation
}

// Type returns the kind of system that a dataset id names: its scheme, or "table".
func Type(id string) string {
	if scheme, _, found := strings.Cut(id, "://"); found {
		return scheme
	}
	return "table"
}

// Graph is a part of the lineage, sorted.
type Graph struct {
	Nodes []string
	Edges []state.Edge
}

// Around returns what lies within depth edges of root. A depth of 0 has no limit, and no root means everything.
func Around(all state.Lineage, root string, depth int, direction string) Graph {
	var up, down map[string]int
	if direction != Downstream {
		up = distances(all, root, Upstream)
	}
	if direction != Upstream {
		down = distances(all, root, Downstream)
	}
	near := func(distances map[string]int, id string) bool {
		d, reached := distances[id]
		return reached && (depth == 0 || d < depth)
	}
	var g Graph
	for _, e := range sorted(all) {
		if root == "" || near(up, e.Target) || near(down, e.Source) {
			g.Nodes, g.Edges = append(g.Nodes, e.Source, e.Target), append(g.Edges, e)
		}
	}
	slices.Sort(g.Nodes)
	g.Nodes = slices.Compact(g.Nodes)
	return g
}

// distances counts the edges from root to each dataset that lies in one direction.
func distances(all state.Lineage, root, direction string) map[string]int {
	next := map[string][]string{}
	for _, e := range all {
		from, to := e.Source, e.Target
		if direction == Upstream {
			from, to = to, from
		}
		next[from] = append(next[from], to)
	}
	found := map[string]int{root: 0}
	for queue := []string{root}; len(queue) > 0; queue = queue[1:] {
		for _, id := range next[queue[0]] {
			if _, seen := found[id]; !seen {
				found[id], queue = found[queue[0]]+1, append(queue, id)
			}
		}
	}
	return found
}

func sorted(all state.Lineage) []state.Edge {
	return slices.SortedStableFunc(slices.Values(all), func(a, b state.Edge) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Target, b.Target), cmp.Compare(a.Job, b.Job))
	})
}

// ColumnEdge says that a source's column bears on a target.
type ColumnEdge struct {
	state.Link
	// SourceColumn is empty for a column that is made of none, and TargetColumn for a [Filter].
	SourceColumn, TargetColumn string
	Kind                       string
}

// Columns returns where a table's columns come from, and whether some were left out.
func Columns(all state.Lineage, table string) (edges []ColumnEdge, partial bool) {
	for _, e := range sorted(all) {
		if e.Target != table {
			continue
		}
		partial = partial || e.Partial
		for _, c := range e.Columns {
			if len(c.From) == 0 {
				edges = append(edges, ColumnEdge{e.Link, "", c.Name, Transformation})
			}
			for _, from := range c.From {
				edges = append(edges, ColumnEdge{e.Link, from, c.Name, kindOf(c)})
			}
		}
		for _, from := range e.Filters {
			edges = append(edges, ColumnEdge{e.Link, from, "", Filter})
		}
	}
	return edges, partial
}

// Affected is a dataset that a change upstream would reach, Depth edges away, and the jobs that would bring it.
type Affected struct {
	ID    string
	Depth int
	Jobs  []string
}

// Impact returns all that lies downstream of a table, nearest first.
func Impact(all state.Lineage, table string) (affected []Affected) {
	depths, jobs := distances(all, table, Downstream), map[string][]string{}
	for _, e := range all {
		if _, reached := depths[e.Source]; reached && e.Target != table {
			jobs[e.Target] = append(jobs[e.Target], e.Job)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(jobs)) {
		slices.Sort(jobs[id])
		affected = append(affected, Affected{id, depths[id], slices.Compact(jobs[id])})
	}
	slices.SortStableFunc(affected, func(a, b Affected) int { return a.Depth - b.Depth })
	return affected
}
