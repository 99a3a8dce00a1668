package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

const sinkTopic = "out"

// writeKafka starts a broker, and makes the flow write its topic.
func (p *project) writeKafka(partitions int32, settings obj, opts ...kfake.Opt) *kafkabed.Broker {
	p.t.Helper()
	broker := kafkabed.New(p.t, append(opts, kfake.SeedTopics(partitions, sinkTopic))...)
	p.spec["sink"] = with(obj{"type": "kafka", "bootstrapServers": broker.Addr, "topic": sinkTopic}, settings)
	return broker
}

// wantTopic compares key=value in order, without the stamps that differ from run to run.
func wantTopic(t *testing.T, broker *kafkabed.Broker, name string, want ...string) {
	t.Helper()
	var got []string
	for _, c := range broker.Committed(t, name) {
		var row map[string]json.RawMessage
		if json.Unmarshal(c.Value, &row) == nil && row["__seq"] != nil {
			delete(row, "__seq")
			delete(row, "__commit_ts")
			c.Value = []byte(toJSON(row))
		}
		got = append(got, c.String())
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		t.Fatalf("topic %s holds\n%.2000s\nwant\n%.2000s", name, got, want)
	}
}

// The field case kafka-tombstone.
func TestKafkaToKafkaKeepsNullAndEmpty(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	from, to := p.readKafka(1), p.writeKafka(1, obj{"format": "raw", "transactional": true})
	p.set("source", obj{"format": "raw"})
	p.spec["operations"] = []obj{operation("FILTER", "`offset` > 0")}
	must(t, from.Produce(topic,
		kafkabed.Record{Value: []byte("filtered")},
		kafkabed.Record{Key: []byte(`{"id":1}`), Value: []byte(`{"id":1,"v":"a"}`)},
		kafkabed.Record{Key: []byte(`{"id":1}`), Value: nil},
		kafkabed.Record{Key: []byte{}, Value: []byte{}},
		kafkabed.Record{Value: []byte("\x00\xff")},
	))
	p.runUntilIdle()
	wantTopic(t, to, sinkTopic, `{"id":1}={"id":1,"v":"a"}`, `{"id":1}=null`, "=", "null=\x00\xff")
}

// The field case json-big-integers is among these rows.
func TestKafkaSinkRejectsWhatTheBrokerRefuses(t *testing.T) {
	t.Parallel()
	for _, transactional := range []bool{false, true} {
		p := newProject(t)
		broker := p.writeKafka(1, obj{"keyField": "id", "transactional": transactional})
		p.set("source", obj{"schema": obj{"d": "DECIMAL(22,2)"}})
		p.spec["operations"] = []obj{operation("SELECT", "id, d, v")}
		large := fmt.Sprintf(`{"id":2,"d":null,"v":%q}`, strings.Repeat("x", 2<<20))
		p.put("a.jsonl", `{"id":9007199254740993,"d":12345678901234567890.12}`, large, `{"id":9007199254740992,"d":0.1}`)

		if s := p.runUntilIdle(); s.RejectsByReason["sink_refused"] != 1 {
			t.Errorf("status = %+v, want one row refused", s)
		}
		wantTopic(t, broker, sinkTopic,
			`9007199254740993={"id":9007199254740993,"d":12345678901234567890.12,"v":null}`,
			`9007199254740992={"id":9007199254740992,"d":0.10,"v":null}`)
		wantSame(t, "rejects", payloads(p.rejects()), []string{large})
	}
}

// The field cases pg-pk-update, pg-toast and pg-numeric.
func TestChangesToKafka(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	db := p.readPostgres(`
		CREATE TABLE t (id int PRIMARY KEY, v text); ALTER TABLE t ALTER v SET STORAGE PLAIN;
		CREATE TABLE big (id int PRIMARY KEY, f float8, v text); ALTER TABLE big ALTER v SET STORAGE EXTERNAL;
		INSERT INTO t VALUES (1, 'a')`)
	broker := p.writeKafka(1, obj{"topic": "shop.{dataset}", "keyField": "id", "transactional": true},
		kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(1))
	p.spec["datasets"] = obj{"public.big": obj{"topic": "large"}}

	// A record is a whole row, and has no earlier value to keep.
	refused := p.start("--until-idle")
	refused.wantExit(1)
	wantWords(t, refused.stderr(), "big", "REPLICA IDENTITY FULL")
	db.sql(`ALTER TABLE big REPLICA IDENTITY FULL`)
	p.output("flows", "resnapshot", flowName, "public.big")
	p.runUntilIdle()

	db.sql(`
		UPDATE t SET id = 2 WHERE id = 1; DELETE FROM t; TRUNCATE t;
		INSERT INTO big VALUES (1, 'NaN', repeat('x', 10000)); UPDATE big SET f = 'Infinity'`)
	p.runUntilIdle()
	wantTopic(t, broker, "shop.t",
		`1={"__op":"r","id":1,"v":"a"}`, `1=null`, `2={"__op":"c","id":2,"v":"a"}`, `2=null`, `null={"__op":"t"}`)
	text := strings.Repeat("x", 10000)
	wantTopic(t, broker, "large", `1={"__op":"c","f":"NaN","id":1,"v":"`+text+`"}`, `1={"__op":"u","f":"Infinity","id":1,"v":"`+text+`"}`)
}
