package faults

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/test/testbed"
)

// The two masters that are lost do no work. So the flows keep their workers, sources and targets, and lack only the quorum.
func TestWithoutAQuorumWritesAreRefusedAndNothingUndecidedIsCommitted(t *testing.T) {
	seed, h := testbed.Seed(t), newHub(t)
	masters := h.Nodes[1:3]
	for _, n := range masters {
		n.Flags = []string{"--roles", "master"}
	}
	h.Add("w", "--roles", "worker")
	h.open()
	h.run(h.appended(seed, 2), h.upserted(seed, 2), h.replica(seed))
	h.create("edited", h.editedSpec(firstValue))

	// A flow that was committing when the quorum went gets no further than that, which shows little.
	undecided := 0
	for round := 0; round < 2 || undecided == 0; round++ {
		if round == 10 {
			t.Fatal("no flow ever had a checkpoint waiting for its decision")
		}
		harm, askable := killed, []*client.Client{h.direct[h.Nodes[0]], h.direct[h.Nodes[3]]}
		if round%2 == 0 {
			harm, askable = silent, append(askable, h.front, h.direct[masters[0]], h.direct[masters[1]])
		}
		for _, n := range masters {
			harm.do(n)
		}
		undecided += h.wantStandstill(askable)
		for _, n := range masters {
			harm.undo(n)
		}
		h.awaitWhole()
		h.awaitRows(h.front)
	}
	h.insist("the edited flow", func(ctx context.Context) error {
		f, err := h.front.Flow(ctx, "edited")
		if err == nil && f.Revision != 1 {
			t.Errorf("a refused edit was made: %s", f.Spec)
		}
		return err
	})
	h.wantExact()
}

// wantStandstill follows the loss of the quorum. It returns how many flows have since staged a checkpoint, and wait for its decision.
func (h *hub) wantStandstill(askable []*client.Client) (undecided int) {
	// Only what a coordinator has asked for by now can have been decided.
	asked := func(f *flow) (n uint64) {
		for _, steps := range h.steps {
			steps.of(f)
			n = max(n, steps.decided[f.name])
		}
		return n
	}
	inFlight, held := map[*flow]uint64{}, map[*flow]uint64{}
	for _, f := range h.flows {
		inFlight[f] = asked(f)
	}
	for _, f := range h.flows {
		held[f] = h.lake.marker(f.name)
	}
	// Each refusal takes some seconds. The second meets nodes that know of no leader.
	for range 2 {
		var asking sync.WaitGroup
		for _, via := range askable {
			asking.Go(func() {
				ctx, cancel := context.WithTimeout(h.t.Context(), requestWait)
				defer cancel()
				_, err := via.UpdateFlow(ctx, "edited", client.FlowEdit{Spec: toJSON(h.editedSpec(firstValue + 1))})
				if !client.IsCode(err, client.CodeUnavailable) || !strings.Contains(err.Error(), "no quorum") {
					h.t.Errorf("an edit without a quorum gives %v", err)
				}
			})
		}
		asking.Wait()
	}
	for _, f := range h.flows {
		at := h.lake.marker(f.name)
		h.t.Logf("%s held checkpoint %d and holds %d; it had asked for %d, and has for %d", f.name, held[f], at, inFlight[f], asked(f))
		if at > inFlight[f] {
			h.t.Errorf("%s has committed a checkpoint that cannot have been decided", f.name)
		} else if asked(f) > inFlight[f] {
			undecided++
		}
	}
	return undecided
}
