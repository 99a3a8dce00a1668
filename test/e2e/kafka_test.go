package e2e

import (
	"encoding/json"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

const topic = "orders"

// readKafka starts a broker, and makes the flow read its topic from the start.
func (p *project) readKafka(partitions int32, opts ...kfake.Opt) *kafkabed.Broker {
	p.t.Helper()
	broker := kafkabed.New(p.t, append(opts, kfake.SeedTopics(partitions, topic))...)
	p.spec["source"] = obj{
		"type": "kafka", "bootstrapServers": broker.Addr, "topic": topic, "format": "json", "autoOffsetReset": "earliest",
	}
	return broker
}

func produce(t *testing.T, broker *kafkabed.Broker, partition int32, values ...string) {
	t.Helper()
	must(t, broker.Produce(topic, kafkabed.Values(partition, values...)...))
}

// Ontul Flow's manual gives this spec. Only the connection is added to it.
const referenceSpec = `{
  "source": { "type": "kafka", "connectionId": "kafka-prod", "topic": "orders", "format": "json" },
  "sink": { "type": "table", "table": "ice.sales.orders" },
  "errorSink": { "type": "table", "table": "ice.sales.orders_rejected" }
}`

func TestReferenceSpecRunsAsWritten(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	p.spec = obj{"connections": []obj{{"id": "kafka-prod", "type": "KAFKA", "properties": obj{"bootstrap.servers": broker.Addr}}}}
	must(t, json.Unmarshal([]byte(referenceSpec), &p.spec))
	produce(t, broker, 0, `{"order_id":1,"amount":70.5}`, `{"order_id":`)

	wantCounts(t, p.runUntilIdle(), 1, map[string]int{"json_parse": 1})
	tables := testbed.ReadIcebergTables(t, testbed.EmbeddedCatalog(p.dataDir), "sales.orders", "sales.orders_rejected")
	wantRows(t, tables[0], `{"order_id":1,"amount":70.5}`)
	wantSame(t, "places of rejects", column(tables[1], "__source"), []string{"orders-0@1"})
}

func TestTombstoneIsSkippedAndEmptyValueRejected(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	p.spec["operations"] = []obj{operation("FILTER", "id > 0"), operation("SELECT", "id, UPPER(v) AS v")}
	must(t, broker.Produce(topic,
		kafkabed.Record{Key: []byte(`{"id":1}`), Value: []byte(`{"id":1,"v":"a"}`)},
		kafkabed.Record{Key: []byte(`{"id":1}`), Value: nil},
		kafkabed.Record{Key: []byte(`{"id":2}`), Value: []byte(`{"id":2,"v":"b"}`)},
		kafkabed.Record{Key: []byte(`{"id":3}`), Value: []byte{}},
	))

	s := p.runUntilIdle()
	wantCounts(t, s, 2, map[string]int{"empty_payload": 1})
	if s.SkippedRows != 1 {
		t.Errorf("skippedRows = %d, want the tombstone", s.SkippedRows)
	}
	wantCounts(t, p.runUntilIdle(), 0, nil)
	wantRows(t, p.events(), `{"id":1,"v":"A"}`, `{"id":2,"v":"B"}`)
}

func TestAbortedTransactionIsInvisibleAndNoLoss(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	transact := func(value string, end func(*kafkabed.Transaction) error) {
		txn, err := broker.Begin(topic, kafkabed.Values(0, value)...)
		must(t, err)
		must(t, end(txn))
	}
	transact(`{"v":"a"}`, (*kafkabed.Transaction).Commit)
	transact(`{"v":"b"}`, (*kafkabed.Transaction).Abort)
	transact(`{"v":"c"}`, (*kafkabed.Transaction).Commit)

	for _, rows := range []int{2, 0} {
		s := p.runUntilIdle()
		wantCounts(t, s, rows, nil)
		if s.SourceLag != 0 || s.DataLossEvents != 0 {
			t.Errorf("status = %+v, want no lag and no loss", s)
		}
	}
	wantRows(t, p.events(), `{"v":"a"}`, `{"v":"c"}`)
}

func TestDeletedRecordsFailTheFlow(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	produce(t, broker, 0, ids(0, 5)...)
	wantCounts(t, p.runUntilIdle(), 5, nil)
	produce(t, broker, 0, ids(5, 10)...)
	must(t, broker.DeleteRecords(topic, 0, 8))

	p.runToFailure(topic, "0", "5", "8", "failOnDataLoss")

	p.set("source", obj{"failOnDataLoss": false})
	if s := p.runUntilIdle(); s.DataLossEvents != 1 {
		t.Errorf("status = %+v, want the accepted loss counted", s)
	}
	wantRows(t, p.events(), append(ids(0, 5), ids(8, 10)...)...)
}

func TestRecreatedTopicFailsTheFlow(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(1)
	produce(t, broker, 0, ids(0, 5)...)
	wantCounts(t, p.runUntilIdle(), 5, nil)
	must(t, broker.DeleteTopic(topic))
	must(t, broker.CreateTopic(topic, 1, nil))

	produce(t, broker, 0, ids(100, 103)...)
	p.runToFailure(topic)
	// Now the saved offset exists again, and only the topic's id gives it away.
	produce(t, broker, 0, ids(103, 110)...)
	p.runToFailure(topic)
	wantRows(t, p.events(), ids(0, 5)...)
}

func TestLatestIsResolvedOnlyOnce(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(2)
	p.set("source", obj{"autoOffsetReset": "latest", "partitionDiscoveryMs": 100})
	produce(t, broker, 0, `{"v":"before the start"}`)
	wantCounts(t, p.runUntilIdle(), 0, nil)

	must(t, broker.AddPartitions(topic, 1))
	produce(t, broker, 1, `{"v":"silent partition"}`)
	produce(t, broker, 2, `{"v":"added while stopped"}`)
	hub := p.start()
	p.awaitRows(hub, "ice.db.events", 2)

	must(t, broker.AddPartitions(topic, 1))
	produce(t, broker, 3, `{"v":"added while running"}`)
	p.awaitRows(hub, "ice.db.events", 3)
	hub.stop()
	wantRows(t, p.events(), `{"v":"silent partition"}`, `{"v":"added while stopped"}`, `{"v":"added while running"}`)
}

func TestGroupOffsetsFollowTheCommit(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	broker := p.readKafka(2)
	p.set("source", obj{"groupId": "billing"})
	produce(t, broker, 0, ids(0, 5)...)
	produce(t, broker, 1, ids(5, 7)...)
	must(t, broker.CommitOffset("billing", topic, 0, 3))

	wantCounts(t, p.runUntilIdle(), 4, nil)
	offsets, err := broker.GroupOffsets("billing", topic)
	must(t, err)
	if want := (map[int32]int64{0: 5, 1: 2}); !maps.Equal(offsets, want) {
		t.Errorf("the group's offsets are %v, want %v", offsets, want)
	}
}
