package kafka

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// These tests serve logs that the stand-in broker cannot hold, byte by byte.

func fetchResponse(req kmsg.Request, end int64, records []byte) kmsg.Response {
	p := kmsg.NewFetchResponseTopicPartition()
	p.HighWatermark, p.LastStableOffset, p.RecordBatches = end, end, append([]byte{}, records...)
	resp := req.ResponseKind().(*kmsg.FetchResponse)
	resp.Topics = []kmsg.FetchResponseTopic{{Topic: "orders", Partitions: []kmsg.FetchResponseTopicPartition{p}}}
	return resp
}

// entry is a batch or a message in a log, with its last offset.
type entry struct {
	last  int64
	bytes []byte
}

// recordBatch spans first to last, and holds {"id":N} at each kept offset N.
func recordBatch(first, last int64, kept ...int) entry {
	b := kmsg.RecordBatch{FirstOffset: first, Magic: 2, LastOffsetDelta: int32(last - first), ProducerID: -1, NumRecords: int32(len(kept))}
	for _, offset := range kept {
		r := kmsg.Record{OffsetDelta: int32(int64(offset) - first), Value: []byte(ids(offset, offset+1)[0])}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return entry{last, raw}
}

func message(magic, codec int8, offset int64, value []byte) entry {
	raw := (&kmsg.MessageV0{Offset: offset, Attributes: codec, Value: value}).AppendTo(nil)
	if magic == 1 {
		raw = (&kmsg.MessageV1{Offset: offset, Magic: 1, Attributes: codec, Timestamp: 1000, Value: value}).AppendTo(nil)
	}
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[12:], crc32.ChecksumIEEE(raw[16:]))
	return entry{offset, raw}
}

func plainMessage(magic int8, offset int) entry {
	return message(magic, 0, int64(offset), []byte(ids(offset, offset+1)[0]))
}

func gzippedMessages(magic int8, offsets ...int) entry {
	var inner bytes.Buffer
	w := gzip.NewWriter(&inner)
	for _, offset := range offsets {
		stored := offset
		if magic == 1 {
			stored -= offsets[0]
		}
		_, _ = w.Write(message(magic, 0, int64(stored), []byte(ids(offset, offset+1)[0])).bytes)
	}
	_ = w.Close()
	return message(magic, 1, int64(offsets[len(offsets)-1]), inner.Bytes())
}

func TestUnusualLogs(t *testing.T) {
	for name, c := range map[string]struct {
		log  []entry
		from int64
		want []string
	}{
		"compacted": {
			log:  []entry{recordBatch(0, 4, 1, 2), recordBatch(5, 6), recordBatch(9, 9), recordBatch(12, 14, 13), recordBatch(15, 19)},
			want: slices.Concat(ids(1, 3), ids(13, 14)),
		},
		"from inside a batch": {log: []entry{recordBatch(0, 2, 0, 1, 2), recordBatch(3, 3, 3)}, from: 2, want: ids(2, 4)},
		"upgraded through every format": {
			log: []entry{
				gzippedMessages(0, 0, 1, 2), plainMessage(0, 3), plainMessage(1, 4), gzippedMessages(1, 5, 6, 8), recordBatch(9, 10, 9, 10),
			},
			from: 1, want: slices.Concat(ids(1, 7), ids(8, 11)),
		},
		"from inside a compressed set": {log: []entry{gzippedMessages(1, 5, 6, 7)}, from: 6, want: ids(6, 8)},
	} {
		t.Run(name, func(t *testing.T) {
			end := c.log[len(c.log)-1].last + 1
			b := ordersBroker(t, 1)
			produce(t, b, 0, ids(0, int(end)))
			// Kafka sends the first entry whole, and cuts the rest at any byte.
			cuts := make(chan int, 1)
			b.Intercept(kmsg.Fetch, func(req kmsg.Request) kmsg.Response {
				from := req.(*kmsg.FetchRequest).Topics[0].Partitions[0].FetchOffset
				i := slices.IndexFunc(c.log, func(e entry) bool { return e.last >= from })
				var rest []byte
				for _, e := range c.log[i+1:] {
					rest = append(rest, e.bytes...)
				}
				cut := <-cuts
				cuts <- cut
				return fetchResponse(req, end, slices.Concat(c.log[i].bytes, rest[:min(cut, len(rest))]))
			})
			for _, cut := range []int{0, 5, 12, 17, 30, 60, 61, 66, 100, 125, 1000} {
				cuts <- cut
				f := newFlow(t, b, nil)
				f.started, f.splits["orders-0"] = true, splitAt(c.from)
				f.drain()
				f.wantRows(c.want)
				equal(t, "offset", f.offsets()["orders-0"], end)
				<-cuts
			}
		})
	}
}

func TestFetchGrowsForABrokerThatCutsTheFirstBatch(t *testing.T) {
	b := ordersBroker(t, 1)
	produce(t, b, 0, ids(0, 1))
	whole := recordBatch(0, 0, 0).bytes
	b.Intercept(kmsg.Fetch, func(req kmsg.Request) kmsg.Response {
		if req.(*kmsg.FetchRequest).Topics[0].Partitions[0].PartitionMaxBytes < 8<<20 {
			return fetchResponse(req, 1, whole[:len(whole)-1])
		}
		return fetchResponse(req, 1, whole)
	})
	f := newFlow(t, b, nil)
	f.drain()
	f.wantRows(ids(0, 1))
}

func TestDamagedBatchYieldsNoRows(t *testing.T) {
	b := ordersBroker(t, 1)
	produce(t, b, 0, ids(0, 1))
	damaged := bytes.Replace(recordBatch(0, 0, 0).bytes, []byte("id"), []byte("ID"), 1)
	b.Intercept(kmsg.Fetch, func(req kmsg.Request) kmsg.Response { return fetchResponse(req, 1, damaged) })
	f := newFlow(t, b, settings{"properties": impatient})
	wantOutage(t, f.tryDrain(), "orders-0", "CRC")
	f.wantRows()
}

func TestFetchSizeFollowsCompression(t *testing.T) {
	const limit = 4 << 20
	for _, ratio := range []int64{1, 5, 20} {
		f := newFetcher(nil, "")
		var size int64
		for range 20 {
			size = int64(f.bytes) * ratio
			if size > 2*limit {
				t.Fatalf("at a ratio of %d, a response takes %d bytes", ratio, size)
			}
			must(t, f.resize(&fetch{limits: fetchLimits{maxBytes: limit}, size: size, moved: true}))
		}
		if size < limit {
			t.Fatalf("at a ratio of %d, responses stay at %d bytes", ratio, size)
		}
	}
}
