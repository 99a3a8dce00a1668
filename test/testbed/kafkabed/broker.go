// Package kafkabed runs a Kafka stand-in on loopback for tests and benchmarks.
//
// It is franz-go's kfake, which speaks Kafka's protocol from within the calling
// process. Topics are made and deleted with the embedded cluster's CreateTopic,
// DeleteTopic and DeleteRecords.
package kafkabed

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Broker is a running cluster, of one node unless an option says otherwise.
type Broker struct {
	*kfake.Cluster
	// Addr is the first node's host:port.
	Addr string
	// ClientOptions are added to the clients that the helpers make: the
	// credentials of a secured cluster, a codec, a batch size.
	ClientOptions []kgo.Opt
}

// Start runs a broker until its Close is called.
func Start(opts ...kfake.Opt) (*Broker, error) {
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1)}, opts...)...)
	if err != nil {
		return nil, fmt.Errorf("start the Kafka stand-in: %w", err)
	}
	b := &Broker{Cluster: cluster, Addr: cluster.ListenAddrs()[0]}
	b.Intercept(kmsg.OffsetFetch, b.answerForNewGroup)
	return b, nil
}

// New runs a broker until the test ends.
func New(t testing.TB, opts ...kfake.Opt) *Broker {
	t.Helper()
	b, err := Start(opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

// Intercept shows answer every request of one kind. It returns the response, or
// nil to leave the request to the broker.
func (b *Broker) Intercept(key kmsg.Key, answer func(kmsg.Request) kmsg.Response) {
	b.ControlKey(key.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		resp := answer(req)
		return resp, nil, resp != nil
	})
}

// answerForNewGroup corrects kfake, which refuses to fetch the offsets of a
// group that it has not seen. Kafka answers -1 for each partition.
func (b *Broker) answerForNewGroup(request kmsg.Request) kmsg.Response {
	req := request.(*kmsg.OffsetFetchRequest)
	resp := req.ResponseKind().(*kmsg.OffsetFetchResponse)
	if req.Version < 8 {
		if b.GroupInfo(req.Group) != nil {
			return nil
		}
		for _, asked := range req.Topics {
			topic := kmsg.OffsetFetchResponseTopic{Topic: asked.Topic}
			for _, p := range asked.Partitions {
				topic.Partitions = append(topic.Partitions,
					kmsg.OffsetFetchResponseTopicPartition{Partition: p, Offset: -1, LeaderEpoch: -1})
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return resp
	}
	for _, askedGroup := range req.Groups {
		if b.GroupInfo(askedGroup.Group) != nil {
			return nil
		}
		group := kmsg.OffsetFetchResponseGroup{Group: askedGroup.Group}
		for _, asked := range askedGroup.Topics {
			topic := kmsg.OffsetFetchResponseGroupTopic{Topic: asked.Topic, TopicID: asked.TopicID}
			for _, p := range asked.Partitions {
				topic.Partitions = append(topic.Partitions,
					kmsg.OffsetFetchResponseGroupTopicPartition{Partition: p, Offset: -1, LeaderEpoch: -1})
			}
			group.Topics = append(group.Topics, topic)
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}
