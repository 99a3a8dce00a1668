package sdk

import (
	"context"
	"errors"
	"io"

	"github.com/runnelhq/runnel/sdk/internal/wire"
	pb "github.com/runnelhq/runnel/sdk/proto/pluginv1"
)

func (s *sinkServer) Transact(stream pb.SinkService_TransactServer) error {
	sink, err := opened[TransactionalSink](s.server)
	if err != nil {
		return err
	}
	wire.ExpectBatches()
	defer idleness.worked()
	// A cancelled transaction may still be rolling back when the next one comes.
	s.transacting.Lock()
	defer s.transacting.Unlock()
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	ctx, c := stream.Context(), checkpointFromWire(first.GetCheckpoint())
	s.progressOnly(stream)
	marker, err := sink.Begin(ctx)
	s.server.replies.attach(nil)
	if err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			sink.Rollback(context.WithoutCancel(ctx))
		}
	}()
	held, err := c.In(marker)
	if err == nil {
		err = stream.Send(&pb.TransactResponse{Message: &pb.TransactResponse_Begun{Begun: &pb.Begun{Committed: held}}})
	}
	if held || err != nil {
		return err
	}
	if err := s.fill(stream, sink, c); err != nil {
		return err
	}
	if req, err := stream.Recv(); !req.GetCommit() {
		return errors.Join(errors.New("the hub did not commit the transaction"), err)
	}
	s.progressOnly(stream)
	defer s.server.replies.attach(nil)
	err = sink.Commit(ctx, Marker{Generation: c.Generation, N: c.N})
	committed = err == nil
	return err
}

// progressOnly serves Begin and Commit, which may be slow, and can refuse no row.
func (s *sinkServer) progressOnly(stream pb.SinkService_TransactServer) {
	s.server.replies.attach(func(m *pb.WriteResponse) error {
		if !m.GetProgress() {
			return errors.New("a transactional sink may refuse and print only in Write and Flush")
		}
		return stream.Send(asTransactResponse(m))
	})
}

// fill writes a transaction's batches, and says when no refusal can follow.
func (s *sinkServer) fill(stream pb.SinkService_TransactServer, sink Sink, c Checkpoint) error {
	replies := &s.server.replies
	replies.attach(func(m *pb.WriteResponse) error { return stream.Send(asTransactResponse(m)) })
	defer replies.attach(nil)
	for ctx, known := stream.Context(), (targets{}); ; {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return errors.New("the transaction ended before its last batch")
		} else if err != nil {
			return err
		}
		if req.GetLast() {
			break
		}
		b, err := known.batch(req.GetHeader(), req.GetBody(), req.GetTargetSchema(), c.N)
		if err == nil {
			err = sink.Write(ctx, b)
		}
		if err != nil {
			return err
		}
	}
	if buffered, ok := sink.(PlainSink); ok {
		if err := buffered.Flush(stream.Context()); err != nil {
			return err
		}
	}
	replies.attach(nil)
	return stream.Send(&pb.TransactResponse{Message: &pb.TransactResponse_Prepared{Prepared: true}})
}

func asTransactResponse(m *pb.WriteResponse) *pb.TransactResponse {
	switch {
	case m.GetRefused() != nil:
		return &pb.TransactResponse{Message: &pb.TransactResponse_Refused{Refused: m.GetRefused()}}
	case m.GetProgress():
		return &pb.TransactResponse{Message: &pb.TransactResponse_Progress{Progress: true}}
	}
	return &pb.TransactResponse{Message: &pb.TransactResponse_Console{Console: m.GetConsole()}}
}
