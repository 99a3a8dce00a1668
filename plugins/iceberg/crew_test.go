package iceberg

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/key"
	"github.com/runnelhq/runnel/test/testbed"
)

func task(index, count int) func(*sdk.Env) {
	return func(env *sdk.Env) { env.Task.Index, env.Task.Count = index, count }
}

func ownerOf(t testing.TB, s *arrow.Schema, keys []string, row object, count int) int {
	cells := object{}
	for _, name := range keys {
		cells[name] = row[name]
	}
	encoder, err := key.New(parseRows(t, s, toJSON(t, []object{cells})), keys)
	must(t, err)
	return key.Owner(encoder.Append(nil, 0), count)
}

// crew is a random run of a flow with several writers, of which the trial's feed is the first.
type crew struct {
	*trial
	// appended is what the table should hold if it has no key.
	appended []object
	writers  []*feed
	written  map[*feed]bool
	last     sdk.Checkpoint
	tokens   []sdk.Token
	// deposed are the last attempt's writers, and late what they do when they wake.
	deposed []*feed
	late    []func()
	// scratch holds the folders of processes that have ended.
	scratch []string
}

func (c *crew) keyed() bool { return c.settings["write"] != nil }

// rescale starts an attempt with 1 to 3 writers, and leaves the last one alive.
func (c *crew) rescale() {
	for _, w := range c.deposed {
		must(c.lake.t, w.Close())
		c.scratch = append(c.scratch, w.env.Scratch)
	}
	attempts := uint64(1)
	if c.deposed, c.late = c.writers, nil; c.deposed != nil {
		attempts = c.env.Task.Epoch + 1
		c.depose()
	}
	c.writers, c.written = make([]*feed, 1+c.IntN(3)), map[*feed]bool{}
	c.Shuffle(len(c.scratch), func(i, j int) { c.scratch[i], c.scratch[j] = c.scratch[j], c.scratch[i] })
	for i := range c.writers {
		machine := lakeOf(c.lake.t, c.lake.Catalog)
		if len(c.scratch) > 0 {
			machine.scratch, c.scratch = c.scratch[0], c.scratch[1:]
		}
		c.writers[i] = &feed{attempt: machine.start(c.settings, epoch(attempts), budget(c.budget), task(i, len(c.writers))), dataset: c.dataset, n: c.last.N + 1}
	}
	c.feed = c.writers[0]
	c.publish()
	for _, w := range c.writers {
		must(c.t, w.Abort(c.t.Context(), c.last))
	}
	c.evolveAll()
}

// depose notes the calls that the attempt may yet make.
func (c *crew) depose() {
	first, last, tokens, ctx := c.feed, c.last, c.tokens, c.t.Context()
	c.late = append(c.late, func() {
		if err := first.Commit(ctx, last, tokens); !errors.Is(err, sdk.ErrAhead) {
			must(c.t, err)
		}
	}, func() { first.propose(first.schema, sdk.Keys(first.target)...) })
	for _, w := range c.writers {
		c.late = append(c.late, func() { must(c.t, w.Abort(ctx, last)) }, func() {
			_, _ = w.Stage(ctx, w.checkpoint(w.n)) // its successor's Abort may have taken its files
		})
	}
	c.Shuffle(len(c.late), func(i, j int) { c.late[i], c.late[j] = c.late[j], c.late[i] })
}

func (c *crew) wake() {
	for len(c.late) > 0 && c.IntN(2) == 0 {
		c.late[0]()
		c.late = c.late[1:]
	}
}

func (c *crew) evolveAll() {
	if c.propose(); !c.keyed() {
		c.target = c.evolve(c.dataset, c.schema)
	}
	for _, w := range c.writers {
		w.schema, w.target = c.schema, c.target
	}
}

// shuffle hands changes to the owners of their keys.
func (c *crew) shuffle(changes []change) {
	parts := make([][]change, len(c.writers))
	owner := func(ch change) int { return ownerOf(c.t, c.schema, []string{"kind", "id"}, ch.row, len(c.writers)) }
	for i := range changes {
		if changes[i].kind == sdk.UpdateBefore && owner(changes[i]) != owner(changes[i+1]) {
			changes[i].kind = sdk.Delete
		}
		parts[owner(changes[i])] = append(parts[owner(changes[i])], changes[i])
	}
	for i, part := range parts {
		if len(part) > 0 {
			c.writers[i].send(part...)
			c.written[c.writers[i]] = true
		}
	}
	c.model.apply(changes)
}

func (c *crew) work() {
	for range c.IntN(5) {
		w := c.writers[c.IntN(len(c.writers))]
		switch n := c.IntN(30); {
		case n == 0 && c.keyed():
			c.clock++
			for _, w := range c.writers {
				w.event(sdk.Truncate, c.clock)
				c.written[w] = true
			}
			c.model.event(sdk.Truncate, c.clock)
		case n < 5:
			w.flush()
		case n < 7:
			c.compact()
		case n == 7 && !c.wide:
			c.wide = true
			c.evolveAll()
		case c.keyed():
			c.shuffle(c.changes())
		default:
			c.clock++
			c.appended, c.written[w] = append(c.appended, c.row(c.IntN(trialKeys))), true
			w.send(insert(c.appended[len(c.appended)-1]))
		}
		c.wake()
	}
}

// decide stages the writers that have had something.
func (c *crew) decide() {
	refused := 0
	c.last, c.tokens = c.checkpoint(c.n), nil
	for _, w := range c.writers {
		if c.written[w] {
			c.tokens = append(c.tokens, slices.DeleteFunc(w.stage(w.n), func(t sdk.Token) bool { return len(t) == 0 })...)
		}
		w.n, w.refused, refused = w.n+1, nil, refused+len(w.refused)
	}
	clear(c.written)
	wantEqual(c.t, "refused rows", refused, c.model.refused)
	c.model.refused = 0
}

func (c *crew) publish() {
	c.wake()
	must(c.t, c.Commit(c.t.Context(), c.last, c.tokens))
}

// want returns the table as it should be once the rows so far are committed.
func (c *crew) want() *model {
	m := c.model.clone()
	m.closed = append(m.closed, c.appended...)
	return m
}

func (c *crew) run(checkpoints int) {
	c.rescale()
	for range checkpoints {
		undone, rows := c.model.clone(), len(c.appended)
		if c.work(); c.IntN(10) == 0 {
			c.model, c.appended = undone, c.appended[:rows]
			c.rescale()
			continue
		}
		c.decide()
		decided := c.want()
		if c.IntN(5) == 0 {
			c.compact()
		}
		switch c.IntN(10) {
		case 0:
			c.publish()
			fallthrough
		case 1:
			c.rescale()
		case 2, 3, 4:
			c.work()
			c.publish()
			c.check(decided)
			c.decide()
			decided = c.want()
			c.publish()
		case 5:
			if c.publish(); c.keyed() {
				c.meddle()
			}
			decided = c.want()
		default:
			c.publish()
		}
		c.wake()
		c.check(decided)
	}
}

func TestWritersAndRescalingAgreeWithAMap(t *testing.T) {
	t.Parallel()
	const appends = 12 // the mode after the keyed ones
	seeds, checkpoints := 1, 20
	if os.Getenv("RUNNEL_SOAK") != "" {
		seeds, checkpoints = 8, 40
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			var names, want []string
			for mode := range uint64(appends + 1) {
				c := &crew{trial: newTrial(seed, mode%appends)}
				if mode == appends {
					c.dataset.Name = "append"
					delete(c.settings, "write")
				}
				passed := t.Run(c.dataset.Name, func(t *testing.T) {
					c.lake = lakeOf(t, l.Catalog)
					c.run(checkpoints)
				})
				if passed && c.attempt != nil && !strings.HasSuffix(c.dataset.Name, "equality") {
					names, want = append(names, "db."+c.dataset.Name), append(want, listed(c.want().rows()))
				}
			}
			for i, table := range testbed.ReadIcebergTables(t, l.Catalog, names...) {
				wantEqual(t, "PyIceberg's rows of "+names[i], listed(table.Rows), want[i])
			}
		})
	}
}
