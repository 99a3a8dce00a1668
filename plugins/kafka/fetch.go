package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/runnelhq/runnel/sdk"
)

const (
	fetchVersion = 12
	// smallestFetch is also the first, since how well a topic compresses is unknown.
	smallestFetch = 128 << 10
	// largestBatch leaves room in the 100 MiB that sarama allows a response.
	largestBatch = 64 << 20
	// recordOverhead is what sarama and the gatherer keep beside a record's bytes.
	recordOverhead = 160
	// verifyEvery spaces the checks that records came from the topic that was meant.
	verifyEvery = 250 * time.Millisecond
	// emptyPause keeps a broker that answers at once with nothing from being hammered.
	emptyPause = 50 * time.Millisecond
	// idleWait is the longest poll of a quiet broker. A record ends it at once, but a
	// partition that is new to that broker waits for the next.
	idleWait = 4 * time.Second
)

func init() {
	// sarama has this limit only as a global, and leaves it off.
	sarama.MaxDecompressedBatchSize = 256 << 20
}

type fetchLimits struct {
	minBytes, maxBytes int32
	partitionBytes     int32 // 0 shares maxBytes out
	wait               time.Duration
	// longestWait is what wait may grow to while nothing arrives.
	longestWait time.Duration
}

// waitAfter returns how long to poll a broker that has had nothing for so long.
func (l fetchLimits) waitAfter(silence time.Duration) time.Duration {
	return max(l.wait, min(silence/2, l.longestWait))
}

func readFetchLimits(ps *properties, requestTimeout time.Duration) fetchLimits {
	l := fetchLimits{
		minBytes:       ps.number(1, "fetch.min.bytes"),
		maxBytes:       min(ps.number(4<<20, "fetch.max.bytes"), largestBatch),
		partitionBytes: ps.number(0, "max.partition.fetch.bytes", "fetch.message.max.bytes"),
		wait:           ps.millis(500, "fetch.max.wait.ms", "fetch.wait.max.ms"),
	}
	// A wait that the user set holds, and with a minimum size a longer one would delay records.
	if l.minBytes <= 1 && !ps.get("fetch.max.wait.ms", "fetch.wait.max.ms").given {
		l.longestWait = min(idleWait, requestTimeout/2)
	}
	if l.wait >= requestTimeout {
		ps.fail(ps.get("fetch.max.wait.ms").errorf("is %d, and must be less than request.timeout.ms", l.wait.Milliseconds()))
	}
	return l
}

// wanted is one partition's part in a fetch, and what came of it.
type wanted struct {
	// partition is the reader's: only its name may be read during the fetch.
	partition *partition
	topicID   string
	epoch     int32
	from, end int64

	committed
	// answered says that the broker accepted the offset, and gave stable.
	answered bool
	stable   int64
	err      error
}

// fetch is one request to one broker.
type fetch struct {
	fetcher *fetcher
	limits  fetchLimits
	parts   []wanted
	// size is roughly the memory that the response holds.
	size int64
	// moved says that some partition got further.
	moved bool
}

// fetcher fetches from one broker, one request at a time.
type fetcher struct {
	cluster *cluster
	addr    string

	// bytes is the next request's limit. Brokers count compressed bytes, so it
	// follows what responses have come to in memory.
	bytes int32
	// floor is raised for brokers that cut a first batch which is over the limits.
	floor int32
	// silence is how long fetches have been answered with nothing.
	silence time.Duration

	unverified map[string]bool // topics that gave records since verifiedAt
	verifiedAt time.Time
}

func newFetcher(c *cluster, addr string) *fetcher {
	return &fetcher{cluster: c, addr: addr, bytes: smallestFetch, unverified: map[string]bool{}}
}

// run fills in the fetch's results.
func (f *fetcher) run(ctx context.Context, fe *fetch) {
	started := time.Now()
	var resp *sarama.FetchResponse
	err := f.cluster.call(ctx, f.addr, func(b *sarama.Broker) (err error) {
		resp, err = b.Fetch(f.request(fe))
		return err
	})
	if err == nil && resp.ErrorCode != 0 {
		err = fmt.Errorf("fetch from %s: %w", f.addr, sarama.KError(resp.ErrorCode))
	}
	if err == nil {
		f.unpack(fe, resp)
		err = f.resize(fe)
	}
	if err == nil {
		err = f.verify(ctx, fe)
	}
	f.silence += time.Since(started)
	if err != nil || fe.moved || slices.ContainsFunc(fe.parts, func(w wanted) bool { return !w.answered }) {
		f.silence = 0
	}
	if err != nil {
		for i := range fe.parts {
			fe.parts[i].err = err
		}
	} else if !fe.moved {
		sleep(ctx, min(emptyPause, fe.limits.wait)-time.Since(started))
	}
}

// request lists the partitions in a random order. Brokers fill a response from
// the front, so that gives each partition its turn, also at the first place,
// where a batch over the limits is sent whole.
func (f *fetcher) request(fe *fetch) *sarama.FetchRequest {
	req := &sarama.FetchRequest{
		Version:      fetchVersion,
		MaxWaitTime:  int32(fe.limits.wait.Milliseconds()),
		MaxBytes:     max(min(f.bytes, fe.limits.maxBytes), f.floor),
		Isolation:    sarama.ReadCommitted,
		SessionEpoch: -1, // No session, which would fix the order.
	}
	req.MinBytes = min(fe.limits.minBytes, req.MaxBytes)
	each := fe.limits.partitionBytes
	if each == 0 {
		each = max(1<<20, req.MaxBytes/int32(len(fe.parts)))
	}
	// sarama writes them in a map's order, which in a small map favours the first added.
	for _, i := range rand.Perm(len(fe.parts)) {
		w := &fe.parts[i]
		req.AddBlock(w.partition.topic, w.partition.index, w.from, max(each, f.floor), w.epoch)
	}
	return req
}

func (f *fetcher) unpack(fe *fetch, resp *sarama.FetchResponse) {
	for i := range fe.parts {
		w := &fe.parts[i]
		block := resp.GetBlock(w.partition.topic, w.partition.index)
		if block == nil {
			continue // A throttled response is empty.
		}
		if block.Err != sarama.ErrNoError {
			w.err = topicError(f.addr, w.partition.topic, block.Err)
			continue
		}
		w.answered, w.stable = true, block.LastStableOffset
		if w.stable < 0 {
			w.stable = block.HighWaterMarkOffset
		}
		fe.size += sizeOf(block)
		w.committed = readCommitted(block, w.from, w.end)
		if w.next > w.from {
			fe.moved, f.unverified[w.partition.topic] = true, true
		}
	}
}

func sizeOf(block *sarama.FetchResponseBlock) (size int64) {
	for _, set := range block.RecordsSet {
		if set.RecordBatch == nil {
			for _, m := range set.MsgSet.Messages {
				size += int64(len(m.Msg.Key) + len(m.Msg.Value) + 3*recordOverhead*len(m.Messages()))
			}
			continue
		}
		for _, r := range set.RecordBatch.Records {
			size += int64(len(r.Key) + len(r.Value) + recordOverhead)
			for _, h := range r.Headers {
				size += int64(len(h.Key) + len(h.Value) + recordOverhead/2)
			}
		}
	}
	return size
}

// resize aims the next response at no more than twice maxBytes of memory.
func (f *fetcher) resize(fe *fetch) error {
	limit, bytes := int64(fe.limits.maxBytes), int64(f.bytes)
	switch {
	case fe.size > 2*limit:
		bytes = bytes * limit / fe.size
	case fe.size < limit && fe.size > bytes/2:
		bytes *= 2
	}
	f.bytes = int32(max(smallestFetch, min(bytes, limit)))

	if fe.moved {
		f.floor /= 2
		return nil
	}
	i := slices.IndexFunc(fe.parts, func(w wanted) bool { return w.cut })
	if i < 0 {
		return nil
	}
	if f.floor == largestBatch {
		return sdk.Fatalf("the batch at %s@%d is damaged or over %d MiB. Pass over it with kafka-delete-records.sh "+
			"and failOnDataLoss: false", fe.parts[i].partition, fe.parts[i].from, largestBatch>>20)
	}
	f.floor = min(2*max(f.floor, f.bytes), largestBatch)
	return nil
}

var errOtherTopic = errors.New("the topic's id has changed")

// verify catches a topic that was made again and refilled between two fetches.
// sarama's fetches name topics and not their ids, so the broker cannot tell.
func (f *fetcher) verify(ctx context.Context, fe *fetch) error {
	if len(f.unverified) == 0 || time.Since(f.verifiedAt) < verifyEvery {
		return nil
	}
	var resp *sarama.MetadataResponse
	err := f.cluster.call(ctx, f.addr, func(b *sarama.Broker) (err error) {
		resp, err = requestMetadata(b, slices.Collect(maps.Keys(f.unverified)), false)
		return err
	})
	if err != nil {
		return err
	}
	topics := describeTopics(f.addr, resp)
	for i := range fe.parts {
		if w := &fe.parts[i]; !sameTopic(w.topicID, topics[w.partition.topic].id) {
			w.err = fmt.Errorf("topic %q on %s: %w", w.partition.topic, f.addr, errOtherTopic)
		}
	}
	clear(f.unverified)
	f.verifiedAt = time.Now()
	return nil
}
