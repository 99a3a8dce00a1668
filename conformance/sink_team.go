package conformance

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/key"
)

// A sinkTeam is the processes of one attempt. The first is also the committer.
type sinkTeam []*sinkAttempt

// startTeam opens the next epoch's processes, and has them finish what earlier ones left.
// A transactional sink has only one, since all rows reach it through the hub's spool.
func (f *sinkFlow) startTeam(count int) (team sinkTeam) {
	if f.plan.SinkKind == sdk.Transactional {
		count = 1
	}
	f.t.step("start an attempt with %d writers", count)
	f.env.Task.Epoch++
	for index := range count {
		team = append(team, f.openTask(index, count))
	}
	for _, a := range team {
		a.run(a.recovery())
	}
	return team
}

func (team sinkTeam) each(do func(*process)) {
	for _, a := range team {
		do(a.process)
	}
}

// writerOf gives a key to its owner, and any other row to a writer by chance.
func (team sinkTeam) writerOf(c sinkChange) int {
	first := team[0]
	if first.flow.plan.Keyed == nil {
		return first.t.random.IntN(len(team))
	}
	typ := arrow.PrimitiveTypes.Int64
	if first.target != nil && first.target.HasField("id") {
		typ = first.target.Field(first.target.FieldIndices("id")[0]).Type
	}
	id := array.NewBuilder(memory.DefaultAllocator, typ)
	err := sinkAppend(id, c.row["id"])
	encoder, unfit := key.Of(id.NewArray())
	if err := errors.Join(err, unfit); err != nil {
		first.t.failf("the target's column id, of type %s: %v", typ, err)
	}
	return key.Owner(encoder.Append(nil, 0), len(team))
}

// stage shares a batch out, and stages the writers that got a row. The checkpoint is not decided yet.
func (team sinkTeam) stage(b *sinkBatch) *sinkCheckpoint {
	first := team[0]
	c := first.next(b)
	if len(team) == 1 {
		steps, _ := sinkSplit(first.steps(c), "decide")
		first.run(steps)
		return c
	}
	if first.Evolves() && first.proposed != b.wanted {
		first.t.must("Evolve", func(ctx context.Context) error { return first.evolve(ctx, b.wanted) })
	}
	shares := make([][]sinkChange, len(team))
	for _, change := range b.changes {
		i := team.writerOf(change)
		shares[i] = append(shares[i], change)
	}
	for i, a := range team {
		if len(shares[i]) == 0 {
			continue
		}
		a.t.step("writer %d", i)
		a.proposed, a.target = first.proposed, first.target
		part := a.next(&sinkBatch{schema: b.schema, wanted: b.wanted, changes: shares[i]})
		steps, _ := sinkSplit(a.steps(part), "decide")
		a.run(steps)
		c.tokens = append(c.tokens, part.tokens...)
	}
	return c
}

// publish decides and commits a staged checkpoint, and checks the target.
func (team sinkTeam) publish(c *sinkCheckpoint) {
	f := team[0].flow
	f.decide(c)
	team[0].run(team[0].commit(c))
	f.pending = nil
	f.check(f.want)
}

// changes makes new rows and, for a keyed target, replaces or deletes some that any writer may have written.
func (f *sinkFlow) changes() *sinkBatch {
	b := f.rows(30)
	for _, id := range slices.Sorted(maps.Keys(f.want)) {
		switch choice := f.t.random.IntN(6); {
		case f.plan.Keyed == nil || id == 1:
		case choice == 0 && f.accepts(sdk.Delete):
			b.changes = append(b.changes, f.change(sdk.Delete, id))
		case choice < 3:
			b.changes = append(b.changes, f.replace(id))
		}
	}
	return b
}

func sinkTakesWriters(t *trial) {
	f, a := startSinkFlow(t)
	a.Close()
	for _, count := range []int{3, 2} {
		team := f.startTeam(count)
		team.publish(team.stage(f.changes()))
		t.step("most writers have nothing")
		team.publish(team.stage(f.batch(f.insert())))
		team.publish(team.stage(f.changes()))
		f.decide(team.stage(f.changes()))
		team.each((*process).kill)
	}
	f.start().deliver(f.changes())
}

func sinkOutlivesDeposed(t *trial) {
	f, a := startSinkFlow(t)
	a.Close()
	old := f.startTeam(2)
	last := f.decided
	c := old.stage(f.changes())
	f.decide(c)
	old.each((*process).freeze)

	team := f.startTeam(3)
	lateN := f.decided.N + 1
	team.publish(team.stage(f.changes()))
	done := team.stage(f.changes())
	team.publish(done)
	staged := team.stage(f.changes())

	old.each((*process).wake)
	if err := old[0].try(old[0].commit(c)); err == nil {
		t.failf("the deposed commit met no error, though the target holds checkpoint %d: ask Checkpoint.In", done.N)
	}
	// Any of these may be refused. None may do harm.
	for _, a := range old {
		if t.can("abort") {
			_ = t.attempt("Abort, late", func(ctx context.Context) error { return a.Abort(ctx, last) })
		}
		late := a.next(f.changes())
		late.N = lateN
		steps, _ := sinkSplit(a.steps(late), "decide")
		_ = a.try(steps)
	}
	old.each((*process).Close)
	f.check(f.want)
	// A marker that was set back would let this through.
	team[0].run(team[0].commit(done))
	team.publish(staged)
}
