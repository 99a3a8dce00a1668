package checkpoint

import (
	"cmp"
	"slices"

	"github.com/runnelhq/runnel/sdk"
)

// Dataset is what the hub knows of a dataset's target.
type Dataset struct {
	// DatasetStatus has no state unless the source reports one.
	sdk.DatasetStatus
	// Rejected counts the changes that have missed the target since its last reload began.
	Rejected int64 `json:"rejected,omitempty"`
	// Written says that the target has been given rows. Recipe is the digest of what made them.
	Written bool   `json:"written,omitempty"`
	Recipe  string `json:"recipe,omitempty"`
	// Keys are the columns of a keyed target's key.
	Keys []string `json:"keys,omitempty"`
	// Stale says that a keyed target has lost those rows, or now has another recipe.
	Stale bool `json:"stale,omitempty"`
}

// Differs reports whether the target is known to differ from the source.
func (d Dataset) Differs() bool { return d.Diverged || d.Stale || d.Rejected > 0 }

// Explain says what is wrong with the dataset, if anything is.
func (d Dataset) Explain() string {
	switch {
	case d.Message != "":
		return d.Message
	case d.Rejected > 0:
		return "changes were rejected: see `runnel flows rejects`, mend their cause, then run `runnel flows replay` or `runnel flows resnapshot`"
	case d.Stale:
		return "the target or the flow's operations have changed: run `runnel flows resnapshot`"
	}
	return ""
}

// Datasets is sorted by name, and never changed in place.
type Datasets []Dataset

func (all Datasets) search(d sdk.Dataset) (int, bool) {
	return slices.BinarySearchFunc(all, d, func(have Dataset, want sdk.Dataset) int {
		return cmp.Or(cmp.Compare(have.Dataset.Namespace, want.Namespace), cmp.Compare(have.Dataset.Name, want.Name))
	})
}

// Get returns a dataset's entry, which has no state if there was none.
func (all Datasets) Get(d sdk.Dataset) Dataset {
	if i, found := all.search(d); found {
		return all[i]
	}
	return Dataset{DatasetStatus: sdk.DatasetStatus{Dataset: d}}
}

// With returns all with these entries set, or dropped if they say so.
func (all Datasets) With(changed ...Dataset) Datasets {
	if len(changed) == 0 {
		return all
	}
	out := slices.Clone(all)
	for _, d := range changed {
		i, found := out.search(d.Dataset)
		if found {
			out = slices.Delete(out, i, i+1)
		}
		if d.State != sdk.Removed {
			out = slices.Insert(out, i, d)
		}
	}
	return out
}

// WithRejected adds rejected changes, by dataset name, to those that the source has reported on.
func (all Datasets) WithRejected(counts map[string]int64) Datasets {
	out := slices.Clone(all)
	for i, d := range out {
		if d.State != 0 {
			out[i].Rejected += counts[d.Dataset.String()]
		}
	}
	return out
}
