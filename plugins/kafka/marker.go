package kafka

import (
	"context"
	"fmt"
	"math"

	"github.com/IBM/sarama"

	"github.com/runnelhq/runnel/plugins/internal/marker"
	"github.com/runnelhq/runnel/sdk"
)

// markerForm is that of an offset's metadata.
var markerForm = marker.Form{Layout: "runnel %d %d %d", Cure: "another client uses the group, so start the flow with --fresh"}

// markers keeps a sink's marker as an offset of a group of its own, since offsets are all
// that a transaction can hold beside records. An offset needs a partition, so the marker
// goes under the first of a topic that was written, and the newest of them counts.
type markers struct{ coordinator }

// read asks for all the group's offsets, since the flow may once have had other topics. That
// answer leaves out a partition whose first offset is just being committed, so it also
// asks for the likely ones by name.
func (g *markers) read(ctx context.Context, likely map[string][]int32) (newest sdk.Marker, err error) {
	for _, partitions := range []map[string][]int32{likely, nil} {
		if partitions != nil && len(partitions) == 0 {
			continue
		}
		texts, err := g.fetch(ctx, partitions)
		if err != nil {
			return newest, err
		}
		for _, text := range texts {
			m, err := markerForm.Parse(fmt.Sprintf("the metadata of an offset of group %q", g.id), text)
			if err != nil {
				return newest, err
			}
			if m.Generation > newest.Generation || m.Generation == newest.Generation && m.N > newest.N {
				newest = m
			}
		}
	}
	return newest, nil
}

// fetch returns the metadata of offsets, and fails while a transaction is still to settle one.
func (g *markers) fetch(ctx context.Context, partitions map[string][]int32) (texts []string, err error) {
	err = g.call(ctx, func(b *sarama.Broker) (sarama.KError, error) {
		req := sarama.NewOffsetFetchRequest(protocolVersion, g.id, partitions)
		req.RequireStable = true
		resp, err := b.FetchOffset(req)
		switch {
		case req.Version < 7: // sarama has lowered it to the broker's, which cannot wait for stable offsets
			return sarama.ErrUnsupportedVersion, nil
		case err != nil:
			return 0, err
		}
		return eachOffset(resp, func(_ topicPartition, block *sarama.OffsetFetchResponseBlock) { texts = append(texts, block.Metadata) }), nil
	})
	return texts, err
}

func (g *markers) write(ctx context.Context, t *transaction, m sdk.Marker) error {
	text := markerForm.Text(m)
	return g.call(ctx, func(b *sarama.Broker) (sarama.KError, error) {
		resp, err := b.TxnOffsetCommit(&sarama.TxnOffsetCommitRequest{
			Version: 2, TransactionalID: t.id, GroupID: g.id, ProducerID: t.producer.id, ProducerEpoch: t.producer.epoch,
			Topics: map[string][]*sarama.PartitionOffsetMetadata{
				t.anchor: {{Offset: int64(m.N & math.MaxInt64), LeaderEpoch: -1, Metadata: &text}},
			},
		})
		if err != nil {
			t.unanswered.Store(true)
			return 0, err
		}
		return codeOf(resp.Topics[t.anchor]), nil
	})
}
