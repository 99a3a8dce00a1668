package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

const (
	topic      = "events"
	partitions = 4
)

// fillBroker starts a broker in this process, with the events in one topic.
func fillBroker(ctx context.Context, e events) (*kafkabed.Broker, error) {
	broker, err := kafkabed.Start(kfake.SeedTopics(partitions, topic))
	if err != nil {
		return nil, err
	}
	if err := produce(ctx, broker, topic, e.Path); err != nil {
		broker.Close()
		return nil, err
	}
	return broker, nil
}

// partitionOf goes by the event's id, which is its first field. So a key's events keep their order.
func partitionOf(event []byte) int32 {
	id, _ := strconv.Atoi(string(event[bytes.IndexByte(event, ':')+1 : bytes.IndexByte(event, ',')]))
	return int32(id % partitions)
}

func produce(ctx context.Context, broker *kafkabed.Broker, topic, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	client, err := broker.Client()
	if err != nil {
		return err
	}
	defer client.Close()

	outcome := kgo.AbortingFirstErrPromise(client)
	lines := bufio.NewScanner(f)
	for lines.Scan() {
		record := &kgo.Record{Topic: topic, Partition: partitionOf(lines.Bytes()), Value: bytes.Clone(lines.Bytes())}
		client.Produce(ctx, record, outcome.Promise())
	}
	return errors.Join(lines.Err(), client.Flush(ctx), outcome.Err())
}
