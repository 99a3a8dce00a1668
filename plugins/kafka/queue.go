package kafka

import (
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

const (
	// batchBytes is under the least default of message.max.bytes in any version of Kafka.
	batchBytes = 1_000_000
	// These are the most that Kafka's framing adds.
	batchFraming  = 61
	recordFraming = 32
)

func framedSize(r *sarama.Record) int { return len(r.Key) + len(r.Value) + recordFraming }

// A queue holds a parcel's records for one partition, by their places in the parcel.
//
// Only its first batch is ever under way, so no retry can change their order. That batch
// stays as it is until the broker has answered for it, since it knows a repeat by its numbers.
type queue struct {
	to      topicPartition
	waiting []int
	batch   *sarama.RecordBatch // of the first of waiting, or nil
	bytes   int                 // of batch
	// most limits a batch's records during the search for one that the broker refuses.
	most int
}

// cut makes the next batch. A record over the limit goes alone, for the broker to judge.
func (q *queue) cut(p *parcel, limit int) {
	first := p.times[q.waiting[0]]
	latest, records := first, make([]*sarama.Record, 0, min(len(q.waiting), q.most))
	q.bytes = batchFraming
	for n, i := range q.waiting[:cap(records)] {
		r := &p.records[i]
		if n > 0 && q.bytes+framedSize(r) > limit {
			break
		}
		r.OffsetDelta, r.TimestampDelta = int64(n), time.Duration(p.times[i]-first)*time.Millisecond
		records, latest, q.bytes = append(records, r), max(latest, p.times[i]), q.bytes+framedSize(r)
	}
	q.batch = &sarama.RecordBatch{
		Version: 2, PartitionLeaderEpoch: -1, Records: records, LastOffsetDelta: int32(len(records) - 1),
		FirstTimestamp: time.UnixMilli(first), MaxTimestamp: time.UnixMilli(latest),
	}
}

func (q *queue) written() {
	q.waiting, q.batch, q.most = q.waiting[len(q.batch.Records):], nil, min(2*q.most, parcelRecords)
}

// tooLarge follows the refusal of a batch for its size. Nothing of it was written.
func (q *queue) tooLarge(p *parcel, r *route) {
	if len(q.batch.Records) > 1 {
		r.batchBytes = min(r.batchBytes, q.bytes/2)
	} else {
		p.refused[q.waiting[0]] = fmt.Sprintf("the record has %d bytes, which is more than topic %q takes: raise its max.message.bytes",
			framedSize(q.batch.Records[0])-recordFraming, q.to.topic)
		q.waiting = q.waiting[1:]
	}
	q.batch = nil
}

// invalid follows the refusal of a batch for what some of its records hold. Kafka names them
// since 2.4. Otherwise they are found by halving.
func (q *queue) invalid(p *parcel, answer *sarama.ProduceResponseBlock) {
	count, found := len(q.batch.Records), false
	refuse := func(n int, why *string) {
		text := answer.Err.Error()
		if why != nil {
			text = *why
		}
		p.refused[q.waiting[n]], found = fmt.Sprintf("topic %q refuses the record: %s", q.to.topic, text), true
	}
	for _, e := range answer.RecordErrors {
		if n := int(e.BatchIndex); n >= 0 && n < count {
			refuse(n, e.BatchIndexErrorMessage)
		}
	}
	if !found && count == 1 {
		refuse(0, answer.ErrorMessage)
	} else if !found {
		q.most = count / 2
	}
	q.batch, q.waiting = nil, slices.DeleteFunc(q.waiting, func(i int) bool {
		_, refused := p.refused[i]
		return refused
	})
}
