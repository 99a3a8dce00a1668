package host

import (
	"context"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
	pb "github.com/runnelhq/runnel/sdk/proto/pluginv1"
)

// Transaction is one checkpoint on its way into an [sdk.TransactionalSink]. Call
// Write, Prepare and Commit in that order. Ending its context rolls it back.
type Transaction struct {
	stream   pb.SinkService_TransactClient
	targets  targets
	prepared chan struct{}
	settled  bool // only receive uses it
	done     chan struct{}
	// err is set before done closes. It is io.EOF if the sink ended the stream well.
	err   error
	early error
}

// Begin starts a transaction. It returns nil if the target holds c already.
func (p *Plugin) Begin(ctx context.Context, c sdk.Checkpoint, replies Replies) (*Transaction, error) {
	stream, err := p.sink.Transact(ctx)
	if err != nil {
		return nil, p.failed(err)
	}
	_ = stream.Send(&pb.TransactRequest{Checkpoint: checkpointToWire(c)}) // Recv returns the cause
	early := sdk.Fatalf("plugin %s broke the protocol: it did not see a transaction through", p.Name)
	r, err := stream.Recv()
	for ; r.GetProgress(); r, err = stream.Recv() {
		_ = p.reply(replies, r) // progress cannot fail
	}
	switch {
	case errors.Is(err, io.EOF) || err == nil && r.GetBegun() == nil:
		return nil, early
	case err != nil:
		return nil, p.failed(err)
	case r.GetBegun().GetCommitted():
		_, _ = stream.Recv() // its end
		return nil, nil
	}
	t := &Transaction{stream: stream, targets: targets{}, prepared: make(chan struct{}), done: make(chan struct{}), early: early}
	go func() {
		defer close(t.done)
		for t.err == nil {
			t.err = t.receive(p, replies)
		}
	}()
	return t, nil
}

func (t *Transaction) receive(p *Plugin, replies Replies) error {
	r, err := t.stream.Recv()
	switch {
	case errors.Is(err, io.EOF):
		return err
	case err != nil:
		return p.failed(err)
	case t.settled && (r.GetPrepared() || r.GetRefused() != nil):
		return sdk.Fatalf("plugin %s broke the protocol: it went on with a transaction's rows after saying that they were prepared", p.Name)
	case r.GetPrepared():
		t.settled = true
		close(t.prepared)
	}
	return p.reply(replies, r)
}

// ended returns why the stream ended before its time.
func (t *Transaction) ended() error {
	if <-t.done; errors.Is(t.err, io.EOF) {
		return t.early
	}
	return t.err
}

// Write is as [Writer.Write].
func (t *Transaction) Write(rows Rows, target *arrow.Schema) error {
	schema, err := t.targets.ifNew(rows.Dataset, target)
	if err == nil && t.stream.Send(&pb.TransactRequest{Body: rows.body, Header: rows.header(), TargetSchema: schema}) != nil {
		return t.ended()
	}
	return err
}

// Prepare returns once the sink has taken every row, and sent every refusal.
func (t *Transaction) Prepare() error {
	_ = t.stream.Send(&pb.TransactRequest{Last: true})
	select {
	case <-t.prepared:
		return nil
	case <-t.done:
		return t.ended()
	}
}

// Commit publishes the rows with their marker. After an error, it is unknown whether it did.
func (t *Transaction) Commit() error {
	select {
	case <-t.done:
		return t.ended()
	default:
	}
	_ = t.stream.Send(&pb.TransactRequest{Commit: true})
	_ = t.stream.CloseSend()
	if <-t.done; errors.Is(t.err, io.EOF) {
		return nil
	}
	return t.err
}
