package kafkabed

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// patience ends a helper whose broker does not answer.
const patience = 2 * time.Minute

// Record is a record to produce. A nil key or value is null; an empty one is empty.
type Record struct {
	Partition  int32
	Key, Value []byte
}

// Values makes a record without a key of each value.
func Values(partition int32, values ...string) []Record {
	records := make([]Record, len(values))
	for i, v := range values {
		records[i] = Record{Partition: partition, Value: []byte(v)}
	}
	return records
}

// Client connects a franz-go client, which the caller closes. It sends each
// record to the partition that the record names, uncompressed.
func (b *Broker) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	defaults := []kgo.Opt{
		kgo.SeedBrokers(b.Addr),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DisableClientMetrics(),
	}
	return kgo.NewClient(slices.Concat(defaults, b.ClientOptions, opts)...)
}

func (b *Broker) withClient(use func(context.Context, *kgo.Client) error) error {
	client, err := b.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return use(ctx, client)
}

// Produce returns once the broker holds the records.
func (b *Broker) Produce(topic string, records ...Record) error {
	return b.withClient(func(ctx context.Context, client *kgo.Client) error {
		return produce(ctx, client, topic, records)
	})
}

func produce(ctx context.Context, client *kgo.Client, topic string, records []Record) error {
	sent := make([]*kgo.Record, len(records))
	for i, r := range records {
		sent[i] = &kgo.Record{Topic: topic, Partition: r.Partition, Key: r.Key, Value: r.Value}
	}
	if err := client.ProduceSync(ctx, sent...).FirstErr(); err != nil {
		return fmt.Errorf("produce to %s: %w", topic, err)
	}
	return nil
}

// Transaction is an open transaction. End it with Commit or Abort.
type Transaction struct{ client *kgo.Client }

// Begin produces records in a transaction of a new producer, and leaves it open.
func (b *Broker) Begin(topic string, records ...Record) (*Transaction, error) {
	client, err := b.Client(kgo.TransactionalID(rand.Text()))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err = client.BeginTransaction(); err == nil {
		err = produce(ctx, client, topic, records)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return &Transaction{client}, nil
}

// Commit makes the transaction's records visible.
func (t *Transaction) Commit() error { return t.end(kgo.TryCommit) }

// Abort hides the transaction's records for good.
func (t *Transaction) Abort() error { return t.end(kgo.TryAbort) }

func (t *Transaction) end(how kgo.TransactionEndTry) error {
	defer t.client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return t.client.EndTransaction(ctx, how)
}

// AddPartitions grows a topic by n partitions.
func (b *Broker) AddPartitions(topic string, n int) error {
	return b.withClient(func(ctx context.Context, client *kgo.Client) error {
		results, err := kadm.NewClient(client).CreatePartitions(ctx, n, topic)
		if err != nil {
			return err
		}
		return results.Error()
	})
}

// GroupOffsets returns a group's committed offsets in a topic, by partition.
func (b *Broker) GroupOffsets(group, topic string) (map[int32]int64, error) {
	offsets := map[int32]int64{}
	err := b.withClient(func(ctx context.Context, client *kgo.Client) error {
		committed, err := kadm.NewClient(client).FetchOffsets(ctx, group)
		if err != nil {
			return err
		}
		for partition, o := range committed[topic] {
			offsets[partition] = o.At
		}
		return committed.Error()
	})
	return offsets, err
}

// CommitOffset sets a group's offset in one partition.
func (b *Broker) CommitOffset(group, topic string, partition int32, offset int64) error {
	return b.withClient(func(ctx context.Context, client *kgo.Client) error {
		var offsets kadm.Offsets
		offsets.AddOffset(topic, partition, offset, -1)
		return kadm.NewClient(client).CommitAllOffsets(ctx, group, offsets)
	})
}
