package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

// A sourceFlow is what outlives a source's processes: the dataset, what was seeded
// in it, and the last checkpoint.
type sourceFlow struct {
	t        *trial
	binary   string
	dataset  Dataset
	settings Settings
	env      sdk.Env
	// seeded has each record at its id, less one.
	seeded  []sourceRecord
	saved   sourceCheckpoint
	reloads []sdk.ReloadRequest
	// changes says that the source emits changes, and evolves that it finds columns by itself.
	changes, evolves bool
	// follows says that the source has been seen to read records that came later.
	follows bool
	// exactTypes holds each column to its type in the dataset's schema.
	exactTypes bool
	// readAs is the source's name for the dataset.
	readAs   sdk.Dataset
	released bool
}

// A sourceRecord has JSON values by column.
type sourceRecord map[string]string

// sourceLateColumn is the text field that a dataset's schema lacks.
const sourceLateColumn = "late"

func newSourceFlow(t *trial, schema *arrow.Schema) *sourceFlow {
	if t.Source != nil && t.Source.Seed == nil {
		t.notChecked("the test's config has no way to seed the source")
	}
	f := &sourceFlow{t: t, binary: t.Binary, env: t.newEnv()}
	f.dataset, f.settings = t.setUp(schema)
	config := t.config(f.settings)
	t.cleanup(func() { f.release(config) })
	return f
}

// release drops what a Retainer made. It also runs once the case has ended, so it
// fails nothing: the retain case is the judge of Release.
func (f *sourceFlow) release(config host.Config) {
	if f.released || !f.t.declared().Retains() {
		return
	}
	f.released = true
	ctx, cancel := context.WithTimeout(context.WithoutCancel(f.t.ctx), f.t.Patience)
	defer cancel()
	p, err := host.Launch(ctx, host.Options{Binary: f.t.Binary})
	if err != nil {
		return
	}
	defer p.Close()
	if p.Open(ctx, config, f.env) == nil {
		_ = p.Release(ctx)
	}
}

// records makes n records, with texts of at least size bytes.
func (f *sourceFlow) records(n, size int) []sourceRecord {
	records := make([]sourceRecord, n)
	for i := range records {
		word := fmt.Sprintf("%016x", f.t.random.Uint64())
		records[i] = sourceRecord{
			"key":  fmt.Sprintf(`"k%d"`, f.t.random.IntN(5)),
			"text": `"` + strings.Repeat(word, max(1, (size+15)/16)) + `"`,
		}
	}
	return records
}

// seedFew adds a handful of small records.
func (f *sourceFlow) seedFew() { f.seed(f.records(3+f.t.random.IntN(4), 0)) }

// seed gives records their ids, and adds them to the dataset.
func (f *sourceFlow) seed(records []sourceRecord) {
	f.needMore()
	first, lines := len(f.seeded)+1, make([]json.RawMessage, len(records))
	columns := f.columns()
	for i, record := range records {
		record["id"] = strconv.Itoa(first + i)
		separator := '{'
		for _, name := range columns {
			if value, ok := record[name]; ok {
				lines[i], separator = fmt.Appendf(lines[i], "%c%q:%s", separator, name, value), ','
			}
		}
		lines[i] = append(lines[i], '}')
	}
	f.seeded = append(f.seeded, records...)
	f.t.must(fmt.Sprintf("seed records %d to %d", first, len(f.seeded)), func(ctx context.Context) error {
		return f.t.Source.Seed(ctx, f.dataset, lines)
	})
}

// needMore ends the case for a source of a fixed input that has come to its end.
func (f *sourceFlow) needMore() {
	if !f.follows && !f.t.can("splits") && f.saved.decided && len(f.saved.list(false)) == 0 {
		f.t.notChecked("the source has finished its only split, and the rest of the case takes one that reads records which come later")
	}
}

func (f *sourceFlow) columns() (names []string) {
	for _, field := range f.dataset.Schema.Fields() {
		names = append(names, field.Name)
	}
	return append(names, sourceLateColumn)
}

// discard has the outside system drop what the source has released.
func (f *sourceFlow) discard() {
	if f.t.Source.Discard != nil {
		f.t.must("discard what the source has released", func(ctx context.Context) error { return f.t.Source.Discard(ctx, f.dataset) })
	}
}

// rewind makes an earlier cut the last checkpoint, as if the hub had taken no later one.
// The source must not have heard of those.
func (f *sourceFlow) rewind(to sourceCheckpoint) {
	f.t.step("go back to the checkpoint with %d rows, at %s", len(to.rows), to.describe())
	f.saved, f.env.Scratch = to, f.t.tempDir()
}

// catchUp runs a bounded attempt to its end, after which the target must be whole.
func (f *sourceFlow) catchUp(o sourceOptions) *sourceAttempt {
	a := f.start(o)
	a.finish()
	f.wantAll(f.saved.rows)
	return a
}

// wantAll looks for lost records. Doubled and altered ones are caught as they come.
func (f *sourceFlow) wantAll(rows []sourceRow) {
	if len(rows) == len(f.seeded) {
		return
	}
	have := make([]bool, len(f.seeded))
	for _, row := range rows {
		have[row.id-1] = true
	}
	f.t.failf("lost %d of %d records; the first has id %d", len(f.seeded)-len(rows), len(f.seeded), slices.Index(have, false)+1)
}

// wantOrder passes over a snapshot's rows, which have none.
func (f *sourceFlow) wantOrder() {
	last := map[string]int{}
	for _, row := range f.saved.rows {
		if row.snapshot {
			continue
		}
		key := f.seeded[row.id-1]["key"]
		if row.id < last[key] {
			f.t.failf("out of order: of key %s, record %d came after record %d", key, row.id, last[key])
		}
		last[key] = row.id
	}
}
