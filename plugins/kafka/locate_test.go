package kafka

import (
	"maps"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

var impatient = settings{"default.api.timeout.ms": "200"}

func recreate(t *testing.T, b *kafkabed.Broker, values []string) {
	t.Helper()
	must(t, b.DeleteTopic("orders"))
	must(t, b.CreateTopic("orders", 1, nil))
	produce(t, b, 0, values)
}

// losses happen to a flow that has read ids 0 to 4. They are the field case
// kafka-out-of-range.
var losses = map[string]struct {
	happen  func(*testing.T, *kafkabed.Broker)
	message string
	left    []string
}{
	"deleted records": {
		func(t *testing.T, b *kafkabed.Broker) {
			produce(t, b, 0, ids(5, 10))
			must(t, b.DeleteRecords("orders", 0, 8))
		},
		"the earliest is 8", ids(8, 10),
	},
	"recreated shorter": {func(t *testing.T, b *kafkabed.Broker) { recreate(t, b, ids(100, 103)) }, "made again", ids(100, 103)},
	"recreated longer":  {func(t *testing.T, b *kafkabed.Broker) { recreate(t, b, ids(100, 110)) }, "made again", ids(100, 110)},
}

func TestLossWhileStopped(t *testing.T) {
	for name, loss := range losses {
		t.Run(name, func(t *testing.T) {
			b := ordersBroker(t, 1)
			produce(t, b, 0, ids(0, 5))
			f := newFlow(t, b, nil)
			f.drain()
			loss.happen(t, b)
			wantFatal(t, f.tryDrain(), `topic "orders" partition 0`, "wanted offset 5", loss.message, "failOnDataLoss")
			f.wantRows(ids(0, 5))

			f.settings["failOnDataLoss"] = false
			f.drain()
			f.settings["failOnDataLoss"] = true
			f.drain()
			f.wantRows(ids(0, 5), loss.left)
			equal(t, "loss events", f.seen.lossage, 1)
		})
	}
}

// betweenFetches does something after a running source has sent a fetch and
// before the broker reads it.
func betweenFetches(b *kafkabed.Broker, do func()) {
	var once sync.Once
	b.Intercept(kmsg.Fetch, func(kmsg.Request) kmsg.Response {
		once.Do(func() { b.SleepControl(do) })
		return nil
	})
}

func TestLossWhileRunning(t *testing.T) {
	for name, loss := range losses {
		for _, fail := range []bool{true, false} {
			t.Run(name+" failOnDataLoss "+strconv.FormatBool(fail), func(t *testing.T) {
				t.Parallel()
				b := ordersBroker(t, 1)
				produce(t, b, 0, ids(0, 5))
				f := newFlow(t, b, settings{"failOnDataLoss": fail})
				run := f.start()
				betweenFetches(b, func() {
					loss.happen(t, b)
					time.Sleep(verifyEvery)
				})
				if fail {
					wantFatal(t, run.failure(), "wanted offset 5", loss.message)
					f.wantRows(ids(0, 5))
					return
				}
				run.untilRows(5 + len(loss.left))
				run.stop()
				f.wantRows(ids(0, 5), loss.left)
				equal(t, "loss events", f.seen.lossage, 1)
			})
		}
	}
}

func TestShorterLogIsLossEvenWithoutTopicIDs(t *testing.T) {
	b := ordersBroker(t, 1, kfake.MaxVersions(kversion.V2_7_0()))
	produce(t, b, 0, ids(0, 5))
	f := newFlow(t, b, nil)
	f.drain()
	recreate(t, b, ids(100, 103))
	wantFatal(t, f.tryDrain(), "wanted offset 5", "the log ends at 3")
	f.settings["failOnDataLoss"] = false
	f.drain()
	f.wantRows(ids(0, 5), ids(100, 103))
}

func TestOffsetInsideAnOpenTransactionIsNoLoss(t *testing.T) {
	b := ordersBroker(t, 1)
	open := begin(t, b, ids(0, 4))
	must(t, b.CommitOffset("billing", "orders", 0, 2))
	f := newFlow(t, b, settings{"groupId": "billing"})
	f.drain()
	must(t, open.Commit())
	f.drain()
	f.wantRows(ids(2, 4))
}

func TestDeletedTopic(t *testing.T) {
	b := ordersBroker(t, 1)
	produce(t, b, 0, ids(0, 2))
	f := newFlow(t, b, settings{"topic": "ord%", "partitionDiscoveryMs": 10, "properties": impatient})
	run := f.start()
	must(t, b.DeleteTopic("orders"))
	wantFatal(t, run.failure(), `topic "orders" partition 0`, "was deleted", "excludeTopics")

	f.settings["failOnDataLoss"] = false
	run = f.start()
	equal(t, "loss events", f.snapshot().lossage, 1)
	must(t, b.CreateTopic("orders", 1, nil))
	produce(t, b, 0, ids(2, 4))
	run.untilRows(4)
	f.wantRows(ids(0, 4))
}

func TestLeadersMove(t *testing.T) {
	b := ordersBroker(t, 4, kfake.NumBrokers(3))
	f := newFlow(t, b, settings{"properties": settings{"fetch.max.wait.ms": "20"}})
	run := f.start()
	for round := range 12 {
		produce(t, b, int32(round%4), ids(round*50, round*50+50))
		b.ShufflePartitionLeaders()
	}
	run.untilRows(600)
	run.stop()
	f.wantRows(ids(0, 600))
}

func TestBrokerLeavesTheCluster(t *testing.T) {
	b := ordersBroker(t, 1, kfake.NumBrokers(2))
	must(t, b.MoveTopicPartition("orders", 0, 0))
	f := newFlow(t, b, nil)
	run := f.start()
	b.Addr = b.ListenAddrs()[1]
	must(t, b.RemoveNode(0))
	produce(t, b, 0, ids(0, 3))
	run.untilRows(3)
	f.wantRows(ids(0, 3))
}

func TestBrokerRestarts(t *testing.T) {
	dir := t.TempDir()
	first, err := kafkabed.Start(kfake.DataDir(dir), kfake.SeedTopics(1, "orders"))
	must(t, err)
	produce(t, first, 0, ids(0, 3))
	f := newFlow(t, first, nil)
	run := f.start()
	first.Close()

	addr, err := net.ResolveTCPAddr("tcp", first.Addr)
	must(t, err)
	produce(t, kafkabed.New(t, kfake.DataDir(dir), kfake.Ports(addr.Port)), 0, ids(3, 6))
	run.untilRows(6)
	f.wantRows(ids(0, 6))
}

func TestOutageNamesTheBroker(t *testing.T) {
	b, err := kafkabed.Start(kfake.SeedTopics(1, "orders"))
	must(t, err)
	f := newFlow(t, b, settings{"partitionDiscoveryMs": 10, "properties": impatient})
	run := f.start()
	b.Close()
	wantOutage(t, run.failure(), "orders-0", b.Addr)
	wantOutage(t, f.tryDrain(), b.Addr, "bootstrapServers")
}

func TestSilentBrokerIsAnOutage(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	addr := silent.Addr().String()
	f := newFlow(t, &kafkabed.Broker{Addr: addr}, settings{"properties": settings{"socket.connection.setup.timeout.ms": "50"}})
	wantOutage(t, f.tryDrain(), addr, "no answer within 50ms")

	b := ordersBroker(t, 1)
	produce(t, b, 0, ids(0, 1))
	maps.Copy(f.settings, settings{"bootstrapServers": []string{addr + "," + b.Addr}, "properties": settings{"socket.connection.setup.timeout.ms": "1000"}})
	f.drain()
	f.wantRows(ids(0, 1))
}

func TestElectionsAreWaitedFor(t *testing.T) {
	b := ordersBroker(t, 1)
	produce(t, b, 0, ids(0, 3))
	b.Fault(
		kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "orders", Err: kerr.LeaderNotAvailable, Count: 2},
		kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.OffsetNotAvailable, Count: 2},
		kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch, kmsg.OffsetCommit}, Err: kerr.CoordinatorLoadInProgress, Count: 2},
		kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.NotLeaderForPartition, Count: 2},
	)
	f := newFlow(t, b, settings{"groupId": "billing"})
	f.drain()
	f.wantRows(ids(0, 3))
}

func TestOneDeadPartitionFailsTheRun(t *testing.T) {
	b := ordersBroker(t, 2)
	b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Partitions: []int32{1}, Err: kerr.KafkaStorageError, Count: -1})
	err := newFlow(t, b, settings{"properties": impatient}).launch().failure()
	wantOutage(t, err, "orders-1", b.Addr)
}

func TestBoundedReadEndsWhereTheLastOffsetsAreHollow(t *testing.T) {
	b := ordersBroker(t, 1)
	produce(t, b, 0, ids(0, 3))
	b.Intercept(kmsg.Fetch, func(req kmsg.Request) kmsg.Response { return fetchResponse(req, 3, nil) })
	f := newFlow(t, b, settings{"properties": impatient})
	f.onBatch = func(b sdk.SourceBatch) {
		if len(b.Positions) > 0 {
			t.Errorf("the position moved past unread offsets")
		}
	}
	f.drain()
	equal(t, "lag", f.seen.lag.Records, 3)
}
