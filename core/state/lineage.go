package state

import (
	"maps"
	"slices"
)

// Lineage is kept up to this many edges, and about this many bytes.
const (
	maxEdges     = 10_000
	maxEdgeBytes = 32 << 20
)

// Lineage says where data has gone. Its edges outlive their flows, as the data does. They
// are in the order of their last change, and are replaced whole, so a shallow copy is safe.
type Lineage []Edge

// Edge says that a job has moved one dataset into another.
type Edge struct {
	Link
	// Columns are the target's. They are nil until the source's schema is known.
	Columns []Column `json:"columns,omitempty"`
	// Filters are the source's columns that decide which rows the target has.
	Filters []string `json:"filters,omitempty"`
	// Partial says that there were more columns than an edge holds.
	Partial bool `json:"partial,omitempty"`
	// Updated is when the edge last changed, in epoch ms.
	Updated int64 `json:"updated"`
}

// Link is what tells one edge from another.
type Link struct {
	Source string `json:"source"`
	Target string `json:"target"`
	// Job is a name, which all the runs of a flow share.
	Job   string `json:"job"`
	Owner string `json:"owner,omitempty"`
	// Rejects says that the target is an error sink.
	Rejects bool `json:"rejects,omitempty"`
}

// Column is a column of a target, and those of the source that it is made of.
type Column struct {
	Name string   `json:"name"`
	From []string `json:"from,omitempty"`
	// Copy says that it has the values of its one source column, unchanged.
	Copy bool `json:"copy,omitempty"`
}

// Size is about the bytes that the column takes in a snapshot.
func (c Column) Size() int { return 32 + len(c.Name) + namesSize(c.From) }

func namesSize(names []string) (size int) {
	for _, name := range names {
		size += len(name) + 3
	}
	return size
}

func (e Edge) size() int {
	size := 80 + len(e.Source) + len(e.Target) + len(e.Job) + len(e.Owner) + namesSize(e.Filters)
	for _, c := range e.Columns {
		size += c.Size()
	}
	return size
}

// Covers reports whether next adds nothing to e.
func (e Edge) Covers(next Edge) bool {
	same := func(a, b Column) bool { return a.Name == b.Name && a.Copy == b.Copy && slices.Equal(a.From, b.From) }
	return e.Link == next.Link && (len(next.Columns) == 0 ||
		e.Partial == next.Partial && slices.Equal(e.Filters, next.Filters) && slices.EqualFunc(e.Columns, next.Columns, same))
}

// Has reports whether recording an edge would change nothing.
func (l Lineage) Has(next Edge) bool {
	return slices.ContainsFunc(l, func(e Edge) bool { return e.Covers(next) })
}

func (s *State) applyLineage(edges []Edge) error {
	for _, next := range edges {
		if !s.Lineage.Has(next) {
			s.Lineage = append(slices.DeleteFunc(s.Lineage, func(e Edge) bool { return e.Link == next.Link }), next)
		}
	}
	s.Lineage = s.Lineage.trimmed()
	return nil
}

// trimmed drops the oldest edges of whoever has the most, so that one owner cannot push out the others.
func (l Lineage) trimmed() Lineage {
	total, byOwner := 0, map[string]int{}
	for _, e := range l {
		size := e.size()
		total, byOwner[e.Owner] = total+size, byOwner[e.Owner]+size
	}
	for len(l) > maxEdges || total > maxEdgeBytes {
		// The owners are sorted so that every node breaks a tie alike.
		owner := slices.MaxFunc(slices.Sorted(maps.Keys(byOwner)), func(a, b string) int { return byOwner[a] - byOwner[b] })
		i := slices.IndexFunc(l, func(e Edge) bool { return e.Owner == owner })
		size := l[i].size()
		total, byOwner[owner], l = total-size, byOwner[owner]-size, slices.Delete(l, i, i+1)
	}
	return l
}
