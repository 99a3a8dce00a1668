package sdk

import (
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/runnelhq/runnel/sdk/internal/wire"
	pb "github.com/runnelhq/runnel/sdk/proto/pluginv1"
)

// toStatus gives an error the gRPC code of its class.
func toStatus(err error) error {
	if err == nil {
		return nil
	}
	if field, ok := errors.AsType[*FieldError](err); ok {
		s := status.New(codes.InvalidArgument, wire.Text(field.Err.Error()))
		if detailed, err := s.WithDetails(&pb.FieldProblem{Path: field.Path}); err == nil {
			s = detailed
		}
		return s.Err()
	}
	if errors.Is(err, ErrAhead) {
		return status.Error(codes.OutOfRange, wire.Text(err.Error()))
	} else if IsFatal(err) {
		return status.Error(codes.FailedPrecondition, wire.Text(err.Error()))
	}
	return status.Error(codes.Unknown, wire.Text(err.Error()))
}
