package e2e

import (
	"testing"

	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

// The keyed part of the case kafka-tombstone.
func TestATombstoneDeletesItsKey(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	p.spec["operations"] = []obj{operation("FILTER", "v <> ''"), operation("SELECT", "id, UPPER(v) AS v")}
	p.set("sink", obj{"upsertKeys": []string{"id"}})
	must(t, broker.Produce(topic,
		kafkabed.Record{Key: []byte(`{"id":1}`), Value: []byte(`{"id":1,"v":"a"}`)},
		kafkabed.Record{Key: []byte(`{"id":1}`)},
		kafkabed.Record{Key: []byte(`{"id":2}`), Value: []byte(`{"id":2,"v":"b"}`)},
		kafkabed.Record{Key: []byte(`{"id":2}`), Value: []byte{}},
		kafkabed.Record{Key: []byte(`3`), Value: []byte(`{"id":3,"v":"c"}`)},
	))
	wantCounts(t, p.runUntilIdle(), 4, map[string]int{"empty_payload": 1})
	must(t, broker.Produce(topic, kafkabed.Record{Key: []byte(`3`)}))
	wantCounts(t, p.runUntilIdle(), 1, nil)
	wantRows(t, p.events(), `{"id":2,"v":"B"}`)
}

func TestDebeziumEnvelopesDriveAReplica(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.spec["operations"] = []obj{operation("SELECT", "COALESCE(after.id, before.id) AS id, after.name AS name, op")}
	p.set("sink", obj{"write": obj{"mode": "cdc", "keys": []string{"id"}, "opColumn": "op"}})
	p.put("1.jsonl", `{"before":null,"after":{"id":1,"name":"a"},"op":"r"}`, `{"before":null,"after":{"id":2,"name":"b"},"op":"c"}`)
	p.runUntilIdle()
	p.put("2.jsonl", `{"before":null,"after":{"id":1,"name":"z"},"op":"u"}`, `{"before":{"id":2},"after":null,"op":"d"}`)
	p.runUntilIdle()
	wantRows(t, p.events(), `{"id":1,"name":"z"}`)
}

func TestARecordWithoutItsKeyIsRejectedWhole(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.set("sink", obj{"write": obj{"mode": "upsert", "keys": []string{"shop", "id"}, "deleteWhen": "v = 'gone'"}})
	keyless := []string{`{"shop":"x","id":null,"v":"null"}`, `{"id":1,"v":"missing"}`}
	p.put("1.jsonl", append(keyless, `{"shop":"x","id":1,"v":"a"}`, `{"shop":"y","id":1,"v":"b"}`, `{"shop":"x","id":1,"v":"gone"}`)...)
	wantCounts(t, p.runUntilIdle(), 3, map[string]int{"schema_mismatch": 2})
	wantRows(t, p.events(), `{"shop":"y","id":1,"v":"b"}`)
	rejects := p.rejects()
	wantSame(t, "rejects", payloads(rejects), keyless)
	for _, r := range rejects {
		wantWords(t, r.Error, "key")
	}
}
