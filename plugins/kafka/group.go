package kafka

import (
	"context"

	"github.com/IBM/sarama"
)

// group reads and writes a consumer group's offsets without joining it, since
// the hub assigns the partitions. One call runs at a time.
type group struct {
	cluster     *cluster
	id          string
	coordinator string // empty until found, and after any failure
}

// call sends a request to the coordinator. The request returns its error code.
func (g *group) call(ctx context.Context, request func(*sarama.Broker) (sarama.KError, error)) error {
	addr, err := g.find(ctx)
	if err != nil {
		return err
	}
	g.coordinator = ""
	var code sarama.KError
	err = g.cluster.call(ctx, addr, func(b *sarama.Broker) (err error) {
		code, err = request(b)
		return err
	})
	if err != nil {
		return err
	}
	if code != sarama.ErrNoError {
		return groupError(addr, g.id, code)
	}
	g.coordinator = addr
	return nil
}

func (g *group) find(ctx context.Context) (string, error) {
	if g.coordinator != "" {
		return g.coordinator, nil
	}
	var resp *sarama.FindCoordinatorResponse
	addr, err := g.cluster.callAny(ctx, func(b *sarama.Broker) (err error) {
		resp, err = b.FindCoordinator(&sarama.FindCoordinatorRequest{
			Version: 2, CoordinatorKey: g.id, CoordinatorType: sarama.CoordinatorGroup,
		})
		return err
	})
	switch {
	case err != nil:
		return "", err
	case resp.Err != sarama.ErrNoError:
		return "", groupError(addr, g.id, resp.Err)
	case resp.Coordinator == nil:
		return "", groupError(addr, g.id, sarama.ErrConsumerCoordinatorNotAvailable)
	}
	return resp.Coordinator.Addr(), nil
}

// offsets returns the committed offsets of those partitions that have one.
func (g *group) offsets(ctx context.Context, partitions []topicPartition) (map[topicPartition]int64, error) {
	offsets := map[topicPartition]int64{}
	err := g.call(ctx, func(b *sarama.Broker) (sarama.KError, error) {
		req := sarama.NewOffsetFetchRequest(protocolVersion, g.id, nil)
		for _, tp := range partitions {
			req.AddPartition(tp.topic, tp.index)
		}
		resp, err := b.FetchOffset(req)
		if err != nil {
			return 0, err
		}
		if resp.Err == sarama.ErrGroupIDNotFound {
			return sarama.ErrNoError, nil // Kafka never says so, but some of its imitators do.
		}
		for topic, blocks := range resp.Blocks {
			for index, block := range blocks {
				if block.Err != sarama.ErrNoError {
					return block.Err, nil
				}
				if block.Offset >= 0 {
					offsets[topicPartition{topic, index}] = block.Offset
				}
			}
		}
		return resp.Err, nil
	})
	return offsets, err
}

func (g *group) commit(ctx context.Context, offsets map[topicPartition]int64) error {
	return g.call(ctx, func(b *sarama.Broker) (sarama.KError, error) {
		req := sarama.NewOffsetCommitRequest(&sarama.Config{Version: protocolVersion}, g.id)
		for tp, offset := range offsets {
			req.AddBlockWithLeaderEpoch(tp.topic, tp.index, offset, -1, 0, "")
		}
		resp, err := b.CommitOffset(req)
		if err != nil {
			return 0, err
		}
		for _, codes := range resp.Errors {
			for _, code := range codes {
				// A deleted topic needs no offset.
				if code != sarama.ErrNoError && code != sarama.ErrUnknownTopicOrPartition {
					return code, nil
				}
			}
		}
		return sarama.ErrNoError, nil
	})
}
