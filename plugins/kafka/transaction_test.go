package kafka

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

func (w *writer) wantMarker(want sdk.Marker) {
	w.t.Helper()
	got, err := w.Begin(w.t.Context())
	must(w.t, err)
	equal(w.t, "marker", got, want)
}

func (w *writer) prepare(b sdk.SinkBatch) {
	w.t.Helper()
	must(w.t, w.Write(w.t.Context(), b))
	must(w.t, w.Flush(w.t.Context()))
}

// The field case plugin-orphan, in its variant.
func TestOvertakenCommitIsRefused(t *testing.T) {
	b := ordersBroker(t, 1)
	stale := newWriter(t, b, exactly)
	stale.wantMarker(sdk.Marker{})
	stale.prepare(idBatch(t, 0, 3))
	newWriter(t, b, exactly).deliver(idBatch(t, 0, 3))

	wantOutage(t, stale.Commit(t.Context(), sdk.Marker{N: 1}), "newer attempt")
	stale.Rollback(t.Context())
	stale.wantMarker(sdk.Marker{N: 1})
	testbed.WantSame(t, "values", valuesIn(t, b, "orders"), ids(0, 3))
}

func TestExpiredTransactionIsNoSuccess(t *testing.T) {
	b := ordersBroker(t, 1)
	w := newWriter(t, b, exactly, withProperties("transaction.timeout.ms", "1000"))
	w.wantMarker(sdk.Marker{})
	w.prepare(idBatch(t, 0, 3))
	testbed.Eventually(t, "the broker to abort", func() bool { return b.PartitionInfo("orders", 0).LastStableOffset > 0 })
	wantOutage(t, w.Commit(t.Context(), sdk.Marker{N: 1}), "transaction.timeout.ms")
	w.wantMarker(sdk.Marker{})
	wantRecords(t, b, "orders")

	wantFatal(t, newWriter(t, b, exactly, withProperties("transaction.timeout.ms", "2000000000")).try(), "transaction.max.timeout.ms")
}

func TestRollbackLetsReadersGoOn(t *testing.T) {
	b := ordersBroker(t, 1)
	w := newWriter(t, b, exactly)
	w.wantMarker(sdk.Marker{})
	w.prepare(idBatch(t, 0, 3))
	produce(t, b, 0, []string{"other"})
	wantRecords(t, b, "orders")
	w.Rollback(t.Context())
	wantRecords(t, b, "orders", "null=other")
}

// A write can outlive its connection. Only an abort that raises the epoch keeps it out of the next transaction.
func TestUnansweredWriteIsFencedAndNotJustAborted(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit} {
		t.Run(key.Name(), func(t *testing.T) {
			b := ordersBroker(t, 1)
			var mended atomic.Bool
			var aborts atomic.Int32
			b.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				b.KeepControl()
				if mended.Load() {
					return nil, nil, false
				}
				return nil, errors.New("hang up"), true
			})
			b.Intercept(kmsg.EndTxn, func(req kmsg.Request) kmsg.Response {
				if !req.(*kmsg.EndTxnRequest).Commit {
					aborts.Add(1)
				}
				return nil
			})
			w := newWriter(t, b, exactly, withProperties("default.api.timeout.ms", "30"))
			wantOutage(t, w.try(idBatch(t, 0, 3)), b.Addr)
			equal(t, "aborts under the old epoch", aborts.Load(), 0)

			mended.Store(true)
			w.deliver(idBatch(t, 0, 3))
			testbed.WantSame(t, "values", valuesIn(t, b, "orders"), ids(0, 3))
		})
	}
}

func TestMarkerOutlivesAChangeOfTopic(t *testing.T) {
	b := kafkabed.New(t, kfake.SeedTopics(1, "a", "b", "c"))
	last := sdk.Marker{}
	for i, m := range []sdk.Marker{{N: 9}, {Generation: 1, N: 2}, {Generation: 1, N: 1 << 63}} {
		w := newWriter(t, b, exactly, settings{"topic": []string{"b", "a", "c"}[i]})
		w.wantMarker(last)
		w.prepare(idBatch(t, 0, 1))
		must(t, w.Commit(t.Context(), m))
		last = m
	}
	newWriter(t, b, exactly, settings{"topic": "a"}).wantMarker(last)
}

// Kafka ends a transaction after it has answered, and meanwhile gives these codes. The stand-in never does.
func TestBeginWaitsForTheLastTransaction(t *testing.T) {
	b := ordersBroker(t, 1)
	newWriter(t, b, exactly).deliver(idBatch(t, 0, 1))
	var inits, fetches atomic.Int32
	b.Intercept(kmsg.InitProducerID, func(req kmsg.Request) kmsg.Response {
		if inits.Add(1) > 2 {
			return nil
		}
		return &kmsg.InitProducerIDResponse{Version: req.GetVersion(), ErrorCode: kerr.ConcurrentTransactions.Code}
	})
	b.Intercept(kmsg.OffsetFetch, func(request kmsg.Request) kmsg.Response {
		if fetches.Add(1) > 2 || !request.(*kmsg.OffsetFetchRequest).RequireStable {
			return nil
		}
		return &kmsg.OffsetFetchResponse{Version: request.GetVersion(), Topics: []kmsg.OffsetFetchResponseTopic{{
			Topic: "orders", Partitions: []kmsg.OffsetFetchResponseTopicPartition{{Offset: -1, ErrorCode: kerr.UnstableOffsetCommit.Code}},
		}}}
	})
	newWriter(t, b, exactly).wantMarker(sdk.Marker{N: 1})
	equal(t, "offsets were asked for again", fetches.Load() > 3, true)
}

func TestForeignOffsetIsNoMarker(t *testing.T) {
	b := ordersBroker(t, 1)
	w := newWriter(t, b, exactly)
	must(t, b.CommitOffset(w.env.Task.MarkerKey(), "orders", 0, 5))
	wantFatal(t, w.try(idBatch(t, 0, 1)), "no marker")
}

func TestNewerMarkerIsRefused(t *testing.T) {
	b := ordersBroker(t, 1)
	b.Intercept(kmsg.TxnOffsetCommit, func(req kmsg.Request) kmsg.Response {
		stored := req.(*kmsg.TxnOffsetCommitRequest).Topics[0].Partitions[0].Metadata
		if *stored != "runnel 1 0 1" {
			t.Errorf("the marker is stored as %q", *stored)
		}
		*stored = "runnel 2 of another form"
		return nil
	})
	w := newWriter(t, b, exactly)
	w.deliver(idBatch(t, 0, 1))
	wantFatal(t, w.try(idBatch(t, 1, 2)), "has version 2", "upgrade the plugin")
	testbed.WantSame(t, "values", valuesIn(t, b, "orders"), ids(0, 1))
}

func FuzzParseMarker(f *testing.F) {
	f.Add("runnel 1 0 18446744073709551615")
	f.Add("runnel 2 0 1")
	f.Fuzz(func(t *testing.T, text string) {
		if m, err := markerForm.Parse("it", text); err == nil {
			again, err := markerForm.Parse("it", markerForm.Text(m))
			must(t, err)
			equal(t, "marker", again, m)
		}
	})
}
