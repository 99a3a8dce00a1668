package checkpoint

import (
	"cmp"
	"maps"
	"slices"

	"github.com/runnelhq/runnel/sdk"
)

// Source is where a source stands: its splits, and its enumerator's state.
type Source struct {
	Splits map[string]Split  `json:"splits,omitempty"`
	State  map[string][]byte `json:"state,omitempty"`
}

// Split is a split that is being read, or whose end the enumerator has yet to hear of.
type Split struct {
	sdk.Split
	// Order keeps the enumerator's order across restarts.
	Order    uint64 `json:"order"`
	Finished bool   `json:"finished,omitempty"`
}

// Delta is a change to a Source. A nil entry deletes.
type Delta struct {
	Splits map[string]*Split `json:"splits,omitempty"`
	State  map[string][]byte `json:"state,omitempty"`
}

// IsZero reports whether the delta changes nothing.
func (d Delta) IsZero() bool { return len(d.Splits) == 0 && len(d.State) == 0 }

// Apply changes s by d.
func (s *Source) Apply(d Delta) {
	s.allocate()
	for id, split := range d.Splits {
		if split == nil {
			delete(s.Splits, id)
		} else {
			s.Splits[id] = *split
		}
	}
	for key, value := range d.State {
		if value == nil {
			delete(s.State, key)
		} else {
			s.State[key] = value
		}
	}
}

func (s *Source) allocate() {
	if s.Splits == nil {
		s.Splits = map[string]Split{}
	}
	if s.State == nil {
		s.State = map[string][]byte{}
	}
}

// Clone returns a Source that can be changed apart from s.
func (s Source) Clone() Source {
	c := Source{Splits: maps.Clone(s.Splits), State: maps.Clone(s.State)}
	c.allocate()
	return c
}

// list returns the splits that keep accepts, in the enumerator's order.
func (s Source) list(keep func(Split) bool) []sdk.Split {
	var kept []Split
	for _, split := range s.Splits {
		if keep(split) {
			kept = append(kept, split)
		}
	}
	slices.SortFunc(kept, func(a, b Split) int { return cmp.Compare(a.Order, b.Order) })
	out := make([]sdk.Split, len(kept))
	for i, split := range kept {
		out[i] = split.Split
	}
	return out
}
