package faults

import (
	"context"
	"slices"
	"testing"

	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/test/testbed"
)

func TestRescalingUnderLoadIsExact(t *testing.T) {
	seed, h := testbed.Seed(t), newHub(t)
	h.open()
	h.run(h.appended(seed, 1), h.upserted(seed, 1))
	h.wantAllWorkersWriting()
	for _, workers := range []int{3, 2} {
		for _, f := range h.flows {
			h.stop(f)
			f.workers, f.spec["numWorkers"] = workers, workers
			h.insist("an edit", func(ctx context.Context) error {
				return errorOf(h.front.UpdateFlow(ctx, f.name, client.FlowEdit{Spec: toJSON(f.spec)}))
			})
			h.start(f)
		}
		h.wantAllWorkersWriting()
	}
	h.wantExact()
}

// wantAllWorkersWriting waits until the nodes that stage a flow's checkpoints are those of its status, and as many as it wants.
func (h *hub) wantAllWorkersWriting() {
	h.awaitWhole()
	h.awaitRows(h.front)
	before := map[*flow]uint64{}
	for _, f := range h.flows {
		before[f] = h.lake.marker(f.name)
	}
	h.awaitRows(h.front)
	h.awaitFlows("each worker to stage rows", h.front, func(f *flow) string {
		var staging []string
		for _, n := range h.Nodes {
			if h.steps[n].of(f).n >= max(before[f]+1, h.lake.marker(f.name)) {
				staging = append(staging, n.Name)
			}
		}
		if len(staging) != f.workers || !slices.Equal(staging, slices.Sorted(slices.Values(f.status.Workers))) {
			return "is staged on " + string(toJSON(staging))
		}
		return ""
	})
}
