package kafka

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

// writer plays the hub for one process of a sink.
type writer struct {
	*sink
	t       testing.TB
	n       uint64
	rejects []sdk.Reject
}

func sinkFrom(env *sdk.Env, addr string, more ...settings) (*sink, error) {
	all := settings{"bootstrapServers": []string{addr}, "topic": "orders"}
	for _, s := range more {
		maps.Copy(all, s)
	}
	text, err := json.Marshal(all)
	if err != nil {
		return nil, err
	}
	config, err := sdk.DecodeConfig[sinkConfig](text)
	if err != nil {
		return nil, err
	}
	return newSink(env, config)
}

func newWriter(t testing.TB, b *kafkabed.Broker, more ...settings) *writer {
	t.Helper()
	w := &writer{t: t}
	env := &sdk.Env{Task: sdk.Task{Incarnation: "i", Node: "sink"}, Log: hclog.NewNullLogger(), Progress: func() {}}
	env.Refuse = func(r sdk.Reject) error {
		w.rejects = append(w.rejects, r)
		return nil
	}
	var err error
	w.sink, err = sinkFrom(env, b.Addr, more...)
	must(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return w
}

var exactly = settings{"transactional": true}

func inBothKinds(t *testing.T, test func(t *testing.T, kind settings)) {
	t.Run("plain", func(t *testing.T) { test(t, nil) })
	t.Run("transactional", func(t *testing.T) { test(t, exactly) })
}

func withProperties(pairs ...string) settings {
	properties := settings{}
	for i := 0; i < len(pairs); i += 2 {
		properties[pairs[i]] = pairs[i+1]
	}
	return settings{"properties": properties}
}

// try is an attempt with one checkpoint.
func (w *writer) try(batches ...sdk.SinkBatch) error {
	if err := w.Check(w.t.Context()); err != nil {
		return err
	}
	return w.checkpoint(batches...)
}

func (w *writer) checkpoint(batches ...sdk.SinkBatch) (err error) {
	ctx := w.t.Context()
	if w.txn != nil {
		if _, err := w.Begin(ctx); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				w.Rollback(ctx)
			}
		}()
	}
	for _, b := range batches {
		if err := w.Write(ctx, b); err != nil {
			return err
		}
	}
	if err := w.Flush(ctx); err != nil || w.txn == nil {
		return err
	}
	w.n++
	return w.Commit(ctx, sdk.Marker{N: w.n})
}

func (w *writer) deliver(batches ...sdk.SinkBatch) {
	w.t.Helper()
	must(w.t, w.try(batches...))
}

func optional(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

var (
	idField   = optional("id", arrow.PrimitiveTypes.Int64)
	textField = optional("v", arrow.BinaryTypes.String)
)

func batchOf(t testing.TB, fields []arrow.Field, rows ...string) sdk.SinkBatch {
	t.Helper()
	text := strings.NewReader("[" + strings.Join(rows, ",") + "]")
	rec, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), text)
	must(t, err)
	return sdk.SinkBatch{Batch: sdk.Batch{Dataset: sdk.Dataset{Namespace: "public", Name: "Orders"}, Record: rec}}
}

func idBatch(t testing.TB, from, to int) sdk.SinkBatch {
	return batchOf(t, []arrow.Field{idField}, ids(from, to)...)
}

// valuesIn reads a topic with kcat.
func valuesIn(t testing.TB, b *kafkabed.Broker, topic string) (values []string) {
	for _, c := range b.Committed(t, topic) {
		values = append(values, string(c.Value))
	}
	return values
}

// wantRecords compares key=value in order, so it is for a topic of one partition.
func wantRecords(t testing.TB, b *kafkabed.Broker, topic string, want ...string) {
	t.Helper()
	var got []string
	for _, c := range b.Committed(t, topic) {
		got = append(got, c.String())
	}
	equal(t, "records of "+topic, strings.Join(got, "\n"), strings.Join(want, "\n"))
}

// judgeBatches has answer see the records of each request's first batch, and refuse the request by setting a code.
func judgeBatches(b *kafkabed.Broker, answer func(records []kmsg.Record, p *kmsg.ProduceResponseTopicPartition)) {
	b.Intercept(kmsg.Produce, func(request kmsg.Request) kmsg.Response {
		topic := request.(*kmsg.ProduceRequest).Topics[0]
		var batch kmsg.RecordBatch
		if batch.ReadFrom(topic.Partitions[0].Records) != nil {
			return nil
		}
		records := make([]kmsg.Record, batch.NumRecords)
		for i, rest := 0, batch.Records; i < len(records) && records[i].ReadFrom(rest) == nil; i++ {
			rest = rest[len(records[i].AppendTo(nil)):]
		}
		p := kmsg.ProduceResponseTopicPartition{Partition: topic.Partitions[0].Partition}
		if answer(records, &p); p.ErrorCode == 0 {
			return nil
		}
		resp := request.ResponseKind().(*kmsg.ProduceResponse)
		resp.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, Partitions: []kmsg.ProduceResponseTopicPartition{p}}}
		return resp
	})
}
