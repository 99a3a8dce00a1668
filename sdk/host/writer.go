package host

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/internal/wire"
	pb "github.com/runnelhq/runnel/sdk/proto/pluginv1"
)

// Replies takes what a sink sends back while it writes. Its calls come one at a
// time, beside the Writer's; an error from either ends the Writer.
type Replies struct {
	Console io.Writer
	// Refuse is called before the Stage of the row's checkpoint returns.
	Refuse func(sdk.Reject) error
	// Progress may be nil.
	Progress func()
}

// Writer is a sink's Write stream. Call Write and Stage one at a time.
type Writer struct {
	stream  pb.SinkService_WriteClient
	targets targets
	staged  chan sdk.Token
	done    chan struct{}
	err     error // set before done closes
}

// NewWriter opens the Write stream, which lasts until ctx ends.
func (p *Plugin) NewWriter(ctx context.Context, replies Replies) (*Writer, error) {
	ctx, cancel := context.WithCancel(ctx)
	stream, err := p.sink.Write(ctx)
	if err != nil {
		cancel()
		return nil, p.failed(err)
	}
	w := &Writer{stream: stream, targets: targets{}, staged: make(chan sdk.Token), done: make(chan struct{})}
	go func() {
		defer cancel()
		defer close(w.done)
		for w.err == nil {
			w.err = w.receive(ctx, p, replies)
		}
	}()
	return w, nil
}

func (w *Writer) receive(ctx context.Context, p *Plugin, replies Replies) error {
	r, err := w.stream.Recv()
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("plugin %s stopped writing", p.Name)
	} else if err != nil {
		return p.failed(err)
	}
	if r.GetStaged() == nil {
		return p.reply(replies, r)
	}
	select {
	case w.staged <- r.GetStaged().GetToken():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reply is what the answers of Write and of Transact share.
type reply interface {
	GetConsole() []byte
	GetRefused() *pb.Reject
	GetProgress() bool
}

func (p *Plugin) reply(to Replies, r reply) error {
	switch {
	case len(r.GetConsole()) > 0:
		if _, err := to.Console.Write(r.GetConsole()); err != nil {
			return sdk.Fatalf("print rows: %w", err)
		}
	case r.GetRefused() != nil:
		reject := rejectFromWire(r.GetRefused())
		reject.Error = p.opts.Redact(reject.Error)
		return to.Refuse(reject)
	case r.GetProgress() && to.Progress != nil:
		to.Progress()
	}
	return nil
}

// targets holds the schema that a stream last sent for each dataset.
type targets map[sdk.Dataset]*arrow.Schema

func (t targets) ifNew(d sdk.Dataset, s *arrow.Schema) ([]byte, error) {
	if t[d] == s {
		return nil, nil
	}
	t[d] = s
	return wire.EncodeSchema(s)
}

// Wait blocks until the stream has ended, and returns why.
func (w *Writer) Wait() error {
	<-w.done
	return w.err
}

// Write queues rows of a checkpoint, and blocks while the sink is behind. The
// target is the dataset's schema from Evolve, or nil.
func (w *Writer) Write(rows Rows, checkpoint uint64, target *arrow.Schema) error {
	schema, err := w.targets.ifNew(rows.Dataset, target)
	if err != nil {
		return err
	}
	m := &pb.WriteRequest{Body: rows.body, Header: rows.header(), Checkpoint: checkpoint, TargetSchema: schema}
	if w.stream.Send(m) != nil {
		return w.Wait()
	}
	return nil
}

// Stage sends a barrier and waits for the sink to stage or flush all before it.
func (w *Writer) Stage(c sdk.Checkpoint) (sdk.Token, error) {
	if w.stream.Send(&pb.WriteRequest{Barrier: checkpointToWire(c)}) != nil {
		return nil, w.Wait()
	}
	select {
	case token := <-w.staged:
		return token, nil
	case <-w.done:
		return nil, w.err
	}
}
