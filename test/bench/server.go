package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

const (
	idleFlows = 50
	busyFlow  = "busy"
	// busyCopies of the events outlast the listings at any speed.
	busyCopies = 500
	// settleTime lies between the last flow's last row and the measuring of idle flows.
	settleTime = 15 * time.Second

	listsPerRound = 500
	listEvery     = 10 * time.Millisecond

	maxListRatio = 20   // of the idle server's p99
	maxIdleCPU   = 0.05 // of a core
	maxIdleMB    = 100
)

// manyFlows measures a server with no flow running, then with fifty idle ones, and then with a busy one too.
func (b *bench) manyFlows(s *servers) error {
	few, err := loadEvents(b.dir, b.rows/100, b.seed, false)
	s.must(err)
	var names, tables []string
	for i := range idleFlows {
		names, tables = append(names, fmt.Sprint("idle", i)), append(tables, fmt.Sprint("bench.idle", i))
	}
	broker, input := kafkabed.New(s, kfake.SeedTopics(partitions, names...)), b.endlessInput(s)
	h := b.startHub(s, "--allow-path", input)
	for i, name := range names {
		s.must(produce(s.ctx, broker, name, few.Path))
		h.create(name, kafkaFlow(broker.Addr, name, "ice."+tables[i], time.Second))
	}
	h.create(busyFlow, obj{"source": obj{"type": "file", "path": filepath.Join(input, "*.jsonl")}, "sink": sinkOf(obj{})})

	quiet := h.timeLists("no flow running", b.rounds)
	before := footprints(h.pid())

	for _, name := range names {
		h.start(name)
	}
	for _, name := range names {
		h.awaitRows(name, few.Rows)
	}
	fmt.Printf("%d flows have written %d events each\n", idleFlows, few.Rows)
	s.sleep(settleTime)
	h.measureIdle(before, b.idle)

	h.start(busyFlow)
	h.await("the busy flow's first rows", func() bool { return h.running(busyFlow).ProcessedRows > 0 })
	rows, began := h.running(busyFlow).ProcessedRows, time.Now()
	loaded := h.timeLists("all flows running", b.rounds)
	rows = h.running(busyFlow).ProcessedRows - rows
	fmt.Printf("  The busy flow moved %.0f rows a second meanwhile.\n", float64(rows)/time.Since(began).Seconds())
	h.stop(busyFlow)
	ratio := loaded.percentile(99) / quiet.percentile(99)
	fmt.Printf("List: p99 is %.1f times the idle server's. Target %d: %s\n", ratio, maxListRatio, verdict(ratio <= maxListRatio))

	for _, name := range names {
		h.running(name)
	}
	_, err = b.check(s.ctx, contents{idleFlows * few.Rows, idleFlows * few.Checksum}, testbed.EmbeddedCatalog(h.dataDir), tables...)
	return err
}

// endlessInput returns a folder that has the events under many names.
func (b *bench) endlessInput(s *servers) string {
	e, err := loadEvents(b.dir, b.rows, b.seed, false)
	s.must(err)
	dir := s.TempDir()
	for i := range busyCopies {
		s.must(os.Link(e.Path, filepath.Join(dir, fmt.Sprintf("%03d.jsonl", i))))
	}
	return dir
}

// timeLists returns the milliseconds that each listing of the flows took. It leaves
// the answers undecoded, since that would add the same to every time and flatter a ratio.
func (h *hub) timeLists(when string, rounds int) (took series) {
	req, err := http.NewRequestWithContext(h.s.ctx, http.MethodGet, h.url+"/v1/api/flows", nil)
	h.s.must(err)
	req.Header.Set("Authorization", h.authorization)
	for ticks := time.Tick(listEvery); len(took) < rounds*listsPerRound; {
		<-ticks
		began := time.Now()
		resp, err := http.DefaultClient.Do(req)
		h.s.must(err)
		_, err = io.Copy(io.Discard, resp.Body)
		took = append(took, time.Since(began).Seconds()*1000)
		_ = resp.Body.Close()
		if h.s.must(err); resp.StatusCode != http.StatusOK {
			h.s.Fatalf("the list of flows answers %s", resp.Status)
		}
	}
	fmt.Printf("%d lists with %s: median %.2f ms, p99 %.2f, most %.2f; load %s\n",
		len(took), when, took.median(), took.percentile(99), slices.Max(took), loadAverage())
	return took
}

// measureIdle watches the server and its plugins. before is the server without them.
func (h *hub) measureIdle(before byProgram, span time.Duration) {
	const looks = 8
	first, began := footprints(h.pid()), time.Now()
	last, most := first, first
	for range looks {
		h.s.sleep(span / looks)
		if last = footprints(h.pid()); last.sum().pss > most.sum().pss {
			most = last
		}
	}
	seconds := time.Since(began).Seconds()
	if first.sum().processes == 0 {
		fmt.Println("Idle flows: not measured, since that needs Linux's /proc")
		return
	} else if first.sum().processes != last.sum().processes {
		h.s.Fatalf("the server had %d processes, and now has %d", first.sum().processes, last.sum().processes)
	}
	for _, program := range slices.Sorted(maps.Keys(most)) {
		f, base := most[program], before[program]
		fmt.Printf("  %-8s %2d processes, %.2f%% of a core; for each flow %.1f MB RSS, %.1f MB PSS\n", strings.TrimPrefix(program, "runnel-plugin-"),
			f.processes, 100*(last[program].cpu-first[program].cpu)/seconds, (f.rss-base.rss)/idleFlows, (f.pss-base.pss)/idleFlows)
	}
	cpu := (last.sum().cpu - first.sum().cpu) / seconds
	fmt.Printf("Idle CPU: %.2f%% of a core over %.0f s; load %s. Target under %.0f%%: %s\n",
		100*cpu, seconds, loadAverage(), 100*maxIdleCPU, verdict(cpu < maxIdleCPU))
	rss, pss := (most.sum().rss-before.sum().rss)/idleFlows, (most.sum().pss-before.sum().pss)/idleFlows
	// RSS counts the plugins' code again for each flow, though the machine holds it once.
	fmt.Printf("Idle memory: at most %.1f MB PSS for each flow. Target under %d: %s. By RSS, which repeats shared code, %.1f MB: %s\n",
		pss, maxIdleMB, verdict(pss < maxIdleMB), rss, verdict(rss < maxIdleMB))
}
