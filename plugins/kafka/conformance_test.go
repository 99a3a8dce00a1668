package kafka_test

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/runnelhq/runnel/conformance"
	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

func TestConformance(t *testing.T) {
	binary := conformance.Build(t, "github.com/runnelhq/runnel/cmd/runnel-plugin-kafka")
	t.Run("plain", func(t *testing.T) { conformsPlainly(t, binary) })
	t.Run("transactional", func(t *testing.T) {
		wantChecked(t, conformance.Test(t, conformance.Suite{Binary: binary, Sink: sinkOn(t, roomyBroker(t), true), Run: "^sink/"}))
	})
}

const partitions = 3

func roomyBroker(t *testing.T) *kafkabed.Broker {
	return kafkabed.New(t, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "8388608"}))
}

func conformsPlainly(t *testing.T, binary string) {
	broker := roomyBroker(t)
	large := *broker
	large.ClientOptions = []kgo.Opt{kgo.ProducerBatchMaxBytes(6 << 20)}
	report := conformance.Test(t, conformance.Suite{
		Binary: binary,
		Sink:   sinkOn(t, broker, false),
		Source: &conformance.Source{
			Setup: func(_ context.Context, d conformance.Dataset) (conformance.Settings, error) {
				settings := conformance.Settings{"bootstrapServers": []string{broker.Addr}, "topic": d.Name, "groupId": d.Name}
				return settings, broker.CreateTopic(d.Name, partitions, nil)
			},
			Seed: func(_ context.Context, d conformance.Dataset, values []json.RawMessage) error {
				records, producer := make([]kafkabed.Record, len(values)), broker
				for i, value := range values {
					var fields struct{ Key string }
					if err := json.Unmarshal(value, &fields); err != nil {
						return err
					}
					key := []byte(fields.Key)
					records[i] = kafkabed.Record{Partition: int32(crc32.ChecksumIEEE(key) % partitions), Key: key, Value: value}
					if len(value) > 512<<10 {
						producer = &large
					}
				}
				return producer.Produce(d.Name, records...)
			},
			// As a cleaner does that follows the group's offsets.
			Discard: func(_ context.Context, d conformance.Dataset) error {
				offsets, err := broker.GroupOffsets(d.Name, d.Name)
				for partition, offset := range offsets {
					if err == nil {
						err = broker.DeleteRecords(d.Name, partition, offset)
					}
				}
				return err
			},
		},
	})
	wantChecked(t, report)
}

func sinkOn(t *testing.T, broker *kafkabed.Broker, transactional bool) *conformance.Sink {
	kcat := testbed.Tool(t, "kcat")
	return &conformance.Sink{
		Setup: func(_ context.Context, d conformance.Dataset) (conformance.Settings, error) {
			settings := conformance.Settings{"bootstrapServers": []string{broker.Addr}, "topic": d.Name, "transactional": transactional}
			if d.Schema.HasField("key") {
				settings["keyField"] = "key"
			}
			return settings, broker.CreateTopic(d.Name, partitions, nil)
		},
		Read: func(ctx context.Context, d conformance.Dataset) (rows []json.RawMessage, err error) {
			err = broker.Consume(ctx, kcat, d.Name, func(c kafkabed.Consumed) { rows = append(rows, c.Value) })
			return rows, err
		},
		Ordered: true,
	}
}

func wantChecked(t *testing.T, report conformance.Report) {
	for _, name := range report.With(conformance.NotChecked) {
		if !strings.HasSuffix(name, "/previous-version") && !strings.HasSuffix(name, "/secrets") {
			t.Errorf("%s was not checked", name)
		}
	}
}
