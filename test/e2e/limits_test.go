package e2e

import (
	"crypto/rand"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// noise returns text that compresses badly, so that it stays large on every hop.
func noise(size int) string {
	raw := make([]byte, size/2)
	_, _ = rand.Read(raw) // It never fails.
	return hex.EncodeToString(raw)
}

// inEachSource runs a test on a file and on a topic. send adds records to it.
func inEachSource(t *testing.T, test func(t *testing.T, p *project, send func(records ...string))) {
	t.Run("file", func(t *testing.T) {
		t.Parallel()
		p, files := newProject(t), 0
		test(t, p, func(records ...string) {
			files++
			p.put("orders-"+strconv.Itoa(files)+".jsonl", records...)
		})
	})
	t.Run("kafka", func(t *testing.T) {
		t.Parallel()
		const limit = 64 << 20
		p := newProject(t)
		broker := p.readKafka(1, kfake.BrokerConfigs(map[string]string{"message.max.bytes": strconv.Itoa(limit)}))
		broker.ClientOptions = []kgo.Opt{kgo.ProducerBatchMaxBytes(limit)}
		test(t, p, func(records ...string) { produce(t, broker, 0, records...) })
	})
}

func TestLargeValuesAndBatchesPassIntact(t *testing.T) {
	t.Parallel()
	inEachSource(t, func(t *testing.T, p *project, send func(...string)) {
		// With an operation the hub decodes each batch and builds a new one.
		p.spec["operations"] = []obj{operation("FILTER", "id >= 0")}
		records := []string{toJSON(obj{"id": 0, "v": noise(5 << 20)})}
		for id := 1; id <= 1000; id++ {
			records = append(records, toJSON(obj{"id": id, "v": noise(10 << 10)}))
		}
		send(records...)
		wantCounts(t, p.runUntilIdle(), len(records), nil)
		wantRows(t, p.events(), records...)

		scanned := p.output("sql", "SELECT id, v FROM ice.db.events", "--format", "json")
		wantSame(t, "rows of runnel sql", strings.Fields(scanned), records)
	})
}

// recordOfSize returns a record of exactly size bytes.
func recordOfSize(size int) string {
	const frame = `{"id":1,"v":""}`
	return `{"id":1,"v":"` + strings.Repeat("x", size-len(frame)) + `"}`
}

// recordOfDepth returns a record with that many objects inside one another.
func recordOfDepth(depth int) string {
	return `{"id":1,"a":` + strings.Repeat(`{"a":`, depth-1) + "1" + strings.Repeat("}", depth)
}

func TestRecordsOverTheDefaultLimitsAreRejected(t *testing.T) {
	t.Parallel()
	inEachSource(t, func(t *testing.T, p *project, send func(...string)) {
		const limit = 32 << 20
		p.spec["operations"] = []obj{operation("SELECT", "id")}
		bottomless := `{"a":` + strings.Repeat("[", 1<<20)
		send(`{"id":0}`, recordOfSize(limit+1), recordOfDepth(101), bottomless, recordOfSize(limit), recordOfDepth(100), `{"id":2}`)

		s := p.runUntilIdle()
		wantCounts(t, s, 4, map[string]int{"too_large": 3})
		if s.RetryCount != 0 {
			t.Errorf("retryCount = %d, want no restart", s.RetryCount)
		}
		rejects := p.rejects()
		if !slices.ContainsFunc(rejects, func(r reject) bool {
			return hasWords(r.Error, strconv.Itoa(limit+1), "maxRecordBytes") && strings.Contains(r.Source, "orders-")
		}) {
			t.Errorf("no reject gives the size, the limit and the place: %.200v", rejects)
		}
		wantCounts(t, p.runUntilIdle(), 0, nil)
		wantRows(t, p.events(), `{"id":0}`, `{"id":1}`, `{"id":1}`, `{"id":2}`)
	})
}

func TestLimitsAreSettings(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.set("source", obj{"maxRecordBytes": 100, "maxDepth": 3})
	p.put("1.jsonl", recordOfSize(100), recordOfSize(101), recordOfDepth(3), recordOfDepth(4))
	wantCounts(t, p.runUntilIdle(), 2, map[string]int{"too_large": 2})
	rejects := p.rejects()
	if len(rejects) != 2 {
		t.Fatalf("rejects = %v, want 2", rejects)
	}
	wantWords(t, rejects[0].Error, "101", "100", "maxRecordBytes")
	wantWords(t, rejects[1].Error, "3", "maxDepth")
}

// Arrow's IPC format ends at 64 levels, so a deeper record must not become columns all the way down.
func TestARecordAtTheDepthLimitLandsWhole(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.put("1.jsonl", recordOfDepth(100))
	wantCounts(t, p.runUntilIdle(), 1, nil)

	const levels = 31 // the record itself is the first
	below := strings.Repeat(`{"a":`, 99-levels) + "1" + strings.Repeat("}", 99-levels)
	wantRows(t, p.events(), `{"id":1,"a":`+strings.Repeat(`{"a":`, levels)+toJSON(below)+strings.Repeat("}", levels+1))
}
