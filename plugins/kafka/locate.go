package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/runnelhq/runnel/sdk"
)

// setBack takes a partition out of the fetches until it is located again. It
// returns the cause if that needs a person, or has lasted too long.
func (r *reader) setBack(p *partition, cause error) error {
	if sdk.IsFatal(cause) {
		return cause
	}
	if r.outwaited(p) {
		return fmt.Errorf("partition %s has been unreadable for %s: %w", p, time.Since(p.failingSince).Round(time.Second), cause)
	}
	now := time.Now()
	if p.failingSince.IsZero() {
		p.failingSince = now
	}
	p.leader = leader{}
	r.locateAt = earlier(r.locateAt, now.Add(min(firstPause+now.Sub(p.failingSince), longestPause)))
	return nil
}

func (r *reader) outwaited(p *partition) bool {
	return !p.failingSince.IsZero() && time.Since(p.failingSince) > r.cluster.opts.patience
}

// locate finds the leaders that are missing, and checks that each of those
// partitions still holds the offset at which it is to be read.
func (r *reader) locate(ctx context.Context) error {
	r.locateAt = time.Time{}
	var lost []*partition
	var names []string
	for _, p := range r.partitions {
		if p.leader.addr == "" {
			lost, names = append(lost, p), append(names, p.topic)
		}
	}
	if len(lost) == 0 {
		return nil
	}
	slices.Sort(names)
	topics, outage := r.cluster.metadata(ctx, slices.Compact(names))
	leaders := map[topicPartition]leader{}
	for _, p := range lost {
		if l, ok := topics[p.topic].leaders[p.index]; ok {
			leaders[p.topicPartition] = l
		}
	}
	earliest := r.cluster.listOffsets(ctx, leaders, sarama.OffsetOldest)
	stable := r.cluster.listOffsets(ctx, leaders, sarama.OffsetNewest)

	for _, p := range lost {
		topic, tp := topics[p.topic], p.topicPartition
		_, exists := leaders[tp]
		var err error
		switch {
		case outage != nil:
			err = r.setBack(p, outage)
		case topic.err != nil:
			err = r.setBack(p, topic.err)
		case topic.id != "" && topic.id == p.formerID:
			err = r.setBack(p, errOtherTopic)
		case !exists && sameTopic(topic.id, p.topicID) && !r.outwaited(p):
			// A broker that is catching up may not know of it yet.
			err = r.setBack(p, sarama.ErrUnknownTopicOrPartition)
		case !exists:
			err = r.drop(ctx, p)
		case earliest[tp].err != nil:
			err = r.setBack(p, earliest[tp].err)
		case stable[tp].err != nil:
			err = r.setBack(p, stable[tp].err)
		default:
			err = r.resume(ctx, p, topic, earliest[tp].offset, stable[tp].offset)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resume puts a partition back into the fetches.
func (r *reader) resume(ctx context.Context, p *partition, topic topicInfo, earliest, stable int64) error {
	var loss string
	recreated := !sameTopic(topic.id, p.topicID)
	switch {
	case recreated:
		loss = fmt.Sprintf("the topic was deleted and made again (its id was %s, and is %s)", p.topicID, topic.id)
	case p.next < earliest:
		loss = "the records between were deleted before they were read"
	case p.next > stable && p.outOfRange:
		loss = fmt.Sprintf("the log ends at %d, so it was cut back or the topic was made again", stable)
	}
	if r.env.Bounded && (p.stable < 0 || recreated || p.end > stable && loss != "") {
		p.end = stable
	}
	p.leader, p.stable, p.outOfRange = topic.leaders[p.index], stable, false
	if loss == "" {
		if p.topicID == "" {
			p.topicID = topic.id
		}
		return nil
	}

	loss = fmt.Sprintf("topic %q partition %d: wanted offset %d, and the earliest is %d: %s", p.topic, p.index, p.next, earliest, loss)
	if r.config.FailOnDataLoss {
		return sdk.Fatalf("%s. To accept the loss and go on from the earliest offset, set failOnDataLoss: false", loss)
	}
	r.env.Log.Warn("going on from the earliest offset, because failOnDataLoss is false", "loss", loss)
	g := r.gatherers[p.topic]
	if err := r.flush(ctx, g); err != nil {
		return err
	}
	if recreated {
		p.formerID, p.topicID = p.topicID, topic.id
	}
	p.next, p.gathered, p.emitted, p.failingSince = earliest, earliest, earliest, time.Time{}
	return r.emitLoss(ctx, g, p.position())
}

// drop ends the split of a partition that no longer exists.
func (r *reader) drop(ctx context.Context, p *partition) error {
	loss := fmt.Sprintf("topic %q partition %d: wanted offset %d, and the partition no longer exists: its topic was deleted", p.topic, p.index, p.next)
	if r.config.FailOnDataLoss {
		return sdk.Fatalf("%s. Take the topic out of the flow (a wildcard's with excludeTopics), or set failOnDataLoss: false", loss)
	}
	r.env.Log.Warn("going on without a partition, because failOnDataLoss is false", "loss", loss)
	g := r.gatherers[p.topic]
	if err := r.flush(ctx, g); err != nil {
		return err
	}
	isDropped := func(q *partition) bool { return q == p }
	r.partitions, g.partitions = slices.DeleteFunc(r.partitions, isDropped), slices.DeleteFunc(g.partitions, isDropped)
	if len(g.partitions) == 0 {
		delete(r.gatherers, p.topic)
	}
	last := p.position()
	last.Finished = true
	return r.emitLoss(ctx, g, last)
}

func (r *reader) emitLoss(ctx context.Context, g *gatherer, at sdk.Position) error {
	return r.emit(ctx, sdk.SourceBatch{Batch: sdk.Batch{Dataset: g.dataset}, Positions: []sdk.Position{at}, DataLossEvents: 1})
}
