package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/test/testbed"
)

const (
	editorCount, editedFlows = 4, 2
	editorPause              = 100 * time.Millisecond
	// An editor leaves a node that has not answered by then, and never learns the outcome.
	editorWait = 2 * time.Second
	firstValue = 1000
)

// editors read and edit stopped flows, on random nodes and through nginx.
type editors struct {
	*hub
	began time.Time
	stops []func()
	// values makes each edit's value one of its own.
	values, throughNginx atomic.Int64

	mu        sync.Mutex
	histories [editedFlows][]porcupine.Operation
	tally     map[string]int
}

func editedName(flow int) string { return fmt.Sprint("edited", flow) }

// editedSpec carries a value as its interval.
func (h *hub) editedSpec(value int64) obj {
	return obj{"source": obj{"type": "kafka", "bootstrapServers": h.broker.Addr, "topic": "unread"}, "sink": obj{"type": "console"}, "checkpointIntervalMs": value}
}

func (h *hub) startEditors(seed uint64) *editors {
	e := &editors{hub: h, began: time.Now(), tally: map[string]int{}}
	for flow := range editedFlows {
		h.create(editedName(flow), h.editedSpec(firstValue))
	}
	for id := range editorCount {
		random, known := rand.New(rand.NewPCG(seed, uint64(10+id))), [editedFlows]uint64{}
		e.stops = append(e.stops, h.repeat(editorPause, func() error {
			via, flow := h.front, random.IntN(editedFlows)
			if i := random.IntN(2 * len(h.Nodes)); i < len(h.Nodes) {
				via = h.direct[h.Nodes[i]]
			}
			var req request
			if random.IntN(4) == 0 {
				req = request{value: firstValue + e.values.Add(1), ifRevision: known[flow] * random.Uint64N(2)}
			}
			seen, err := e.send(id, via, flow, req)
			known[flow] = max(known[flow], seen.revision)
			return err
		}))
	}
	return e
}

func (e *editors) madeThroughNginx() int64 { return e.throughNginx.Load() }

// send makes a request and records it. It fails only on an answer that no fault explains.
func (e *editors) send(id int, via *client.Client, flow int, req request) (seen version, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), editorWait)
	defer cancel()
	var saved client.SavedFlow
	called := time.Since(e.began)
	if req.value == 0 {
		saved.Flow, err = via.Flow(ctx, editedName(flow))
	} else {
		saved, err = via.UpdateFlow(ctx, editedName(flow), client.FlowEdit{Spec: toJSON(e.editedSpec(req.value)), Revision: req.ifRevision})
	}
	op := porcupine.Operation{ClientId: id, Input: req, Call: int64(called), Return: int64(time.Since(e.began))}

	e.mu.Lock()
	defer e.mu.Unlock()
	record := func(kind string, output any) {
		op.Output = output
		e.histories[flow] = append(e.histories[flow], op)
		e.tally[kind]++
	}
	refusal, answered := errors.AsType[*client.Error](err)
	switch {
	case err == nil:
		var spec struct{ CheckpointIntervalMs int64 }
		if err := json.Unmarshal(saved.Spec, &spec); err != nil {
			return seen, err
		}
		if req.value != 0 {
			if record("edits", made); via == e.front {
				e.throughNginx.Add(1)
			}
		}
		// The answer to an edit shows the flow too, perhaps after yet another.
		seen, op.Input = version{saved.Revision, spec.CheckpointIntervalMs}, request{last: req.last}
		record("reads", seen)
	case client.IsCode(err, client.CodeConflict) && req.value != 0:
		record("conflicts", refused)
	case answered && refusal.Code != client.CodeUnavailable:
		return seen, fmt.Errorf("%+v is refused as %s: %w", req, refusal.Code, err)
	case req.value == 0, errors.Is(err, syscall.ECONNREFUSED), strings.Contains(err.Error(), "nothing was done"):
		// It is left out of the history, so no read may ever show its value.
		e.tally["failures"]++
	default:
		op.Return = math.MaxInt64
		record("unknown outcomes", unknown)
	}
	return seen, nil
}

// wantLinearizable ends the editors, and judges what they saw.
func (e *editors) wantLinearizable(faults int) {
	for _, stop := range e.stops {
		stop()
	}
	for flow := range editedFlows {
		testbed.Eventually(e.t, "a last read", func() bool {
			seen, err := e.send(0, e.front, flow, request{last: true})
			must(e.t, err)
			return seen.revision > 0
		})
		model := modelFor(e.histories[flow])
		if verdict, info := porcupine.CheckOperationsVerbose(model, e.histories[flow], testbed.Patience); verdict != porcupine.Ok {
			path := filepath.Join(e.t.ArtifactDir(), editedName(flow)+".html")
			must(e.t, porcupine.VisualizePath(model, info, path))
			e.t.Errorf("the history of %s is %s; go test -artifacts keeps %s", editedName(flow), verdict, path)
		}
	}
	e.t.Logf("the editors had %v", e.tally)
	if e.tally["edits"] < 3*faults || e.tally["reads"] < 15*faults || e.tally["failures"] == 0 || e.tally["conflicts"] == 0 {
		e.t.Error("that is too little to tell")
	}
}
