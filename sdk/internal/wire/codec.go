package wire

import (
	"encoding/binary"
	"fmt"
	"io"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/runnelhq/runnel/sdk/proto/pluginv1"
)

// codec is protobuf, byte for byte, but spares a batch's body two of its three
// copies, and gives it an allocation of its own so that Arrow's buffers are
// aligned. It relies on the body being field 1.
type codec struct{}

// bodyTag starts field 1 of wire type "bytes".
const bodyTag = 1<<3 | byte(protowire.BytesType)

func bodyOf(message any) *[]byte {
	switch m := message.(type) {
	case *pb.ReadResponse:
		return &m.Body
	case *pb.WriteRequest:
		return &m.Body
	case *pb.TransactRequest:
		return &m.Body
	case *pb.ScanResponse:
		return &m.Body
	}
	return nil
}

func (codec) Name() string { return "proto" }

// Marshal hands the body to gRPC uncopied, so it must not change afterwards.
func (codec) Marshal(v any) (mem.BufferSlice, error) {
	message, ok := v.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("marshal %T: not a protobuf message", v)
	}
	var out mem.BufferSlice
	if field := bodyOf(v); field != nil && len(*field) > 0 {
		body := *field
		*field = nil
		defer func() { *field = body }()
		out = append(out, mem.SliceBuffer(binary.AppendUvarint([]byte{bodyTag}, uint64(len(body)))), mem.SliceBuffer(body))
	}
	rest, err := proto.Marshal(message)
	if err != nil {
		return nil, err
	}
	return append(out, mem.SliceBuffer(rest)), nil
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	message, ok := v.(proto.Message)
	if !ok {
		return fmt.Errorf("unmarshal %T: not a protobuf message", v)
	}
	field := bodyOf(v)
	if field == nil || data.Len() == 0 {
		return proto.Unmarshal(data.Materialize(), message)
	}
	r := data.Reader()
	defer func() { _ = r.Close() }()
	if tag, err := r.ReadByte(); err != nil || tag != bodyTag {
		return proto.Unmarshal(data.Materialize(), message)
	}
	size, err := binary.ReadUvarint(r)
	if err != nil || size > uint64(r.Remaining()) {
		return fmt.Errorf("unmarshal %T: the body is cut short", v)
	}
	body, rest := make([]byte, size), make([]byte, r.Remaining()-int(size))
	for _, part := range [][]byte{body, rest} {
		if _, err := io.ReadFull(r, part); err != nil {
			return err
		}
	}
	if err := proto.Unmarshal(rest, message); err != nil {
		return err
	}
	if *field == nil {
		*field = body
	}
	return nil
}
