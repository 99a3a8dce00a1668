package faults

import (
	"math"
	"testing"

	"github.com/anishathalye/porcupine"
)

// A request edits a flow, or reads it if it has no value. The last read follows all that has an answer.
type request struct {
	value      int64
	ifRevision uint64
	last       bool
}

// A version is what a read gives, and an outcome what an edit does.
type (
	version struct {
		revision uint64
		value    int64
	}
	outcome string
)

const made, refused, unknown outcome = "made", "refused", "unknown"

// modelFor returns the rules of one flow's edits. An edit with an unknown outcome stays open, and one
// that was never made takes its turn after the last read.
//
// The search would try every subset of the open edits. So no edit may make a revision that was read with
// another value, or that is beyond all reads. That rules out no order which would pass, as a revision never comes twice.
func modelFor(history []porcupine.Operation) porcupine.Model {
	values, newest := map[uint64]int64{}, uint64(0)
	for _, op := range history {
		if seen, ok := op.Output.(version); ok {
			values[seen.revision], newest = seen.value, max(newest, seen.revision)
		}
	}
	over := version{}
	return porcupine.Model{
		Init: func() any { return version{1, firstValue} },
		Step: func(state, input, output any) (bool, any) {
			now, req := state.(version), input.(request)
			switch {
			case now == over:
				return output == unknown, over
			case req.last:
				return output == now, over
			case req.value == 0:
				return output == now, now
			case output == refused:
				// An edit without a condition may lose a race.
				return req.ifRevision != now.revision, now
			}
			next := version{now.revision + 1, req.value}
			read, known := values[next.revision]
			return (req.ifRevision == 0 || req.ifRevision == now.revision) && next.revision <= newest && (!known || read == req.value), next
		},
	}
}

func TestTheModelKnowsAWrongHistory(t *testing.T) {
	type call struct {
		request
		output any
	}
	read := func(revision uint64, value int64) call { return call{request{}, version{revision, value}} }
	edit := func(value int64, ifRevision uint64, o outcome) call {
		return call{request{value: value, ifRevision: ifRevision}, o}
	}
	for name, c := range map[string]struct {
		fine  bool
		calls []call
	}{
		"edits in turn":          {true, []call{edit(7, 1, made), edit(8, 1, refused), edit(9, 0, made), read(3, 9)}},
		"an edit that is late":   {true, []call{edit(7, 0, unknown), edit(8, 0, made), read(2, 8), read(3, 7)}},
		"edits that never came":  {true, []call{edit(7, 0, unknown), edit(8, 1, unknown), read(1, firstValue)}},
		"a stale read":           {false, []call{edit(7, 0, made), read(1, firstValue), read(2, 7)}},
		"a lost edit":            {false, []call{edit(7, 0, made), edit(8, 0, made), read(2, 8)}},
		"an edit made twice":     {false, []call{edit(7, 0, unknown), edit(8, 0, made), read(4, 7)}},
		"a refused edit is made": {false, []call{edit(7, 0, refused), read(2, 7)}},
		"a refusal for nothing":  {false, []call{edit(7, 1, refused), read(1, firstValue)}},
		"an ignored condition":   {false, []call{edit(7, 1, made), edit(8, 1, made), read(3, 8)}},
	} {
		c.calls[len(c.calls)-1].last = true
		var history []porcupine.Operation
		for i, call := range c.calls {
			op := porcupine.Operation{Input: call.request, Output: call.output, Call: int64(2 * i), Return: int64(2*i + 1)}
			if call.output == unknown {
				op.Return = math.MaxInt64
			}
			history = append(history, op)
		}
		if got := porcupine.CheckOperations(modelFor(history), history); got != c.fine {
			t.Errorf("%s: linearizable is %v", name, got)
		}
	}
}
