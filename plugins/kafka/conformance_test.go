package kafka_test

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/runnelhq/runnel/conformance"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

func TestConformance(t *testing.T) {
	const partitions = 3
	broker := kafkabed.New(t, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "8388608"}))
	large := *broker
	large.ClientOptions = []kgo.Opt{kgo.ProducerBatchMaxBytes(6 << 20)}
	report := conformance.Test(t, conformance.Suite{
		Binary: conformance.Build(t, "github.com/runnelhq/runnel/cmd/runnel-plugin-kafka"),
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
	for _, name := range report.With(conformance.NotChecked) {
		if name != "source/previous-version" && name != "source/secrets" {
			t.Errorf("%s was not checked", name)
		}
	}
}
