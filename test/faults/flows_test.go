package faults

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/runnelhq/runnel/sdk/client"
	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

const (
	partitions = 6
	// A producer sends so many records, so often.
	batch, batchEvery = 10, 50 * time.Millisecond
	// Updates and deletes go to the newest keys only. So the last word on some key is in each
	// checkpoint, and no later change hides one that was lost or came out of turn.
	recentKeys = 100
)

// A flow fills the table of its name, from a source that a producer keeps writing.
type flow struct {
	name    string
	spec    obj
	workers int
	columns []string
	// produce sends a batch. Once calm has returned, it is called no more, and rows says what the table must hold.
	produce func() error
	calm    func()
	rows    func() []string
	sent    int64
	broken  []string

	status client.Flow
	// moves counts the changes of coordinator that were seen.
	moves int
	on    string
}

func (f *flow) saw(status client.Flow) {
	if f.status = status; len(status.Workers) > 0 && status.Workers[0] != f.on {
		if f.on != "" {
			f.moves++
		}
		f.on = status.Workers[0]
	}
}

func (h *hub) table(name string) obj {
	return obj{"type": "table", "table": h.lake.Name + ".db." + name}
}

func (h *hub) kafkaFlow(name string, workers int) *flow {
	must(h.t, h.broker.CreateTopic(name, partitions, nil))
	return &flow{name: name, workers: workers, columns: []string{"id", "v"}, spec: obj{
		"source": obj{"type": "kafka", "bootstrapServers": h.broker.Addr, "topic": name, "format": "json", "autoOffsetReset": "earliest"},
		"sink":   h.table(name), "numWorkers": workers, "checkpointIntervalMs": 1000,
	}}
}

// appended has some records that are not JSON, and an errorSink for them.
func (h *hub) appended(seed uint64, workers int) *flow {
	f, random := h.kafkaFlow("appended", workers), rand.New(rand.NewPCG(seed, 1))
	f.spec["errorSink"] = h.table("rejected")
	var rows []string
	f.rows = func() []string { return rows }
	f.produce = func() error {
		var records []kafkabed.Record
		for range batch {
			value := fmt.Sprintf(`{"broken":%d`, len(f.broken))
			if random.IntN(200) == 0 || len(f.broken) == 0 {
				f.broken = append(f.broken, value)
			} else {
				v := random.Int32()
				value, rows = string(toJSON(obj{"id": f.sent, "v": v})), append(rows, fmt.Sprint(f.sent, "|", v))
				f.sent++
			}
			records = append(records, kafkabed.Values(random.Int32N(partitions), value)...)
		}
		return h.broker.Produce(f.name, records...)
	}
	return f
}

// upserted has tombstones too. A key's partition is not its writer's, so rows cross the exchange.
func (h *hub) upserted(seed uint64, workers int) *flow {
	f, random := h.kafkaFlow("upserted", workers), rand.New(rand.NewPCG(seed, 2))
	f.spec["sink"].(obj)["upsertKeys"] = []string{"id"}
	rows := map[int64]string{}
	f.rows = func() []string { return slices.Collect(maps.Values(rows)) }
	f.produce = func() error {
		var records []kafkabed.Record
		for range batch {
			id := f.sent/3 + random.Int64N(recentKeys)
			record := kafkabed.Record{Partition: int32(id % partitions), Key: toJSON(obj{"id": id})}
			if rows[id] != "" && random.IntN(5) == 0 {
				delete(rows, id)
			} else {
				record.Value, rows[id] = toJSON(obj{"id": id, "v": f.sent}), fmt.Sprint(id, "|", f.sent)
			}
			records = append(records, record)
			f.sent++
		}
		return h.broker.Produce(f.name, records...)
	}
	return f
}

// replica follows a table of PostgreSQL. Its producer waits for the snapshot, so that each change counts as one row.
func (h *hub) replica(seed uint64) *flow {
	const loaded = 1000
	h.lake.psql(fmt.Sprintf("CREATE TABLE replica (id bigint PRIMARY KEY, v bigint); INSERT INTO replica SELECT -g, 0 FROM generate_series(1, %d) g", loaded))
	f := &flow{name: "replica", workers: 1, columns: []string{"id", "v"}, sent: loaded, spec: obj{
		"source": obj{"type": "cdc", "connector": "postgres", "url": h.lake.postgres.URL("postgres"), "tables": []string{"public.replica"}},
		"sink":   h.table("replica"), "write": obj{"mode": "cdc"}, "checkpointIntervalMs": 1000,
	}}
	conn, random := h.lake.connect("postgres"), rand.New(rand.NewPCG(seed, 3))
	f.rows = func() []string { return h.lake.psql("SELECT id, v FROM replica") }
	f.produce = func() error {
		var transaction strings.Builder
		for range batch {
			statement := "INSERT INTO replica VALUES (%d, 0) ON CONFLICT (id) DO UPDATE SET v = replica.v + 1;"
			if random.IntN(5) == 0 {
				statement = "DELETE FROM replica WHERE id = %d;"
			}
			fmt.Fprintf(&transaction, statement, (f.sent-loaded)/3+random.Int64N(recentKeys)-recentKeys)
		}
		results, err := conn.PgConn().Exec(context.Background(), transaction.String()).ReadAll()
		for _, result := range results {
			f.sent += result.CommandTag.RowsAffected()
		}
		return err
	}
	return f
}

// repeat calls do in the background, with pauses, until the function that it returns is called.
func (h *hub) repeat(pause time.Duration, do func() error) (stop func()) {
	quit := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			if err := do(); err != nil {
				h.t.Error(err)
				return
			}
			select {
			case <-quit:
				return
			case <-time.After(pause):
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(quit)
		running.Wait()
	})
	h.t.Cleanup(stop)
	return stop
}

// run starts flows and their producers, and returns once rows land.
func (h *hub) run(flows ...*flow) {
	h.flows = flows
	for _, f := range flows {
		h.create(f.name, f.spec)
		h.start(f)
	}
	for _, f := range flows {
		if f.sent > 0 {
			h.awaitFlows("the snapshot", h.front, func(other *flow) string {
				if other == f && (f.status.TotalProcessedRows < f.sent || f.status.SourcePhase != "streaming") {
					return "is loading"
				}
				return ""
			})
		}
		f.calm = h.repeat(batchEvery, f.produce)
	}
	h.awaitWhole()
	h.awaitRows(h.front)
}

func (h *hub) create(name string, spec obj) {
	h.insist("a new flow", func(ctx context.Context) error {
		return errorOf(h.front.CreateFlow(ctx, client.NewFlow{Name: name, Spec: toJSON(spec)}))
	})
}

func (h *hub) start(f *flow) {
	h.insist("the start of "+f.name, func(ctx context.Context) error { return errorOf(h.front.Start(ctx, f.name, client.StartRequest{})) })
}

func (h *hub) stop(f *flow) {
	h.insist("the stop of "+f.name, func(ctx context.Context) (err error) {
		f.status, err = h.front.Stop(ctx, f.name)
		return err
	})
	if f.status.Status != "STOPPED" {
		h.t.Fatalf("%s is %s after a stop: %s", f.name, f.status.Status, f.status.ErrorMessage)
	}
}

// wantExact ends the producers and then the flows, and compares the targets and the counts with what was sent.
func (h *hub) wantExact() {
	for _, f := range h.flows {
		f.calm()
	}
	h.awaitFlows("the last rows", h.front, func(f *flow) string {
		if s := f.status; s.TotalProcessedRows < f.sent || s.TotalRejectedRows < int64(len(f.broken)) {
			return fmt.Sprintf("counts %d of %d rows and %d of %d rejects", s.TotalProcessedRows, f.sent, s.TotalRejectedRows, len(f.broken))
		}
		return ""
	})
	for _, f := range h.flows {
		h.stop(f)
		h.wantCounts(f)
	}
	for _, f := range h.flows {
		table := testbed.ReadIceberg(h.t, h.lake.Catalog, "db."+f.name)
		if wantTable(h.t, f.name, table, f.columns, f.rows()); len(table.Schema) != len(f.columns) {
			h.t.Errorf("%s has the columns %v", f.name, table.Schema)
		}
		if len(f.broken) > 0 {
			wantTable(h.t, "the errorSink", testbed.ReadIceberg(h.t, h.lake.Catalog, "db.rejected"), []string{"__payload"}, f.broken)
			testbed.WantSame(h.t, "kept rejects", h.keptRejects(f), f.broken)
		}
	}
}

func (h *hub) wantCounts(f *flow) {
	var runs []client.JobStatus
	h.insist("the runs of "+f.name, func(ctx context.Context) (err error) {
		runs, err = h.front.Runs(ctx, f.name)
		return err
	})
	var processed, rejected, unparsed int64
	for _, run := range runs {
		processed, rejected, unparsed = processed+run.ProcessedRows, rejected+run.RejectedRows, unparsed+run.RejectsByReason["json_parse"]
		if run.Status != "STOPPED" || run.FilteredRows+run.SkippedRows+run.DataLossEvents > 0 {
			h.t.Errorf("a run of %s ended as %s", f.name, toJSON(run))
		}
	}
	s, broken := f.status, int64(len(f.broken))
	got := []int64{s.TotalProcessedRows, processed, s.TotalRejectedRows, rejected, unparsed, s.KeptRejects}
	if want := []int64{f.sent, f.sent, broken, broken, broken, broken}; !slices.Equal(got, want) {
		h.t.Errorf("%s counts %v, want %v: rows in all and by runs; rejects in all, by runs, by reason and kept", f.name, got, want)
	}
}

func (h *hub) keptRejects(f *flow) (payloads []string) {
	h.insist("the rejects of "+f.name, func(ctx context.Context) error {
		return errorOf(h.front.Rejects(ctx, f.name, client.RejectsOptions{Raw: true}, func(r io.Reader) error {
			text, err := io.ReadAll(r)
			payloads = strings.Fields(string(text))
			return err
		}))
	})
	return payloads
}
