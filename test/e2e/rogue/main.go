// Rogue is a source that misbehaves as its file's name says. It speaks the protocol as
// docs/protocol.md gives it, without the SDK or go-plugin, which would prevent most of that.
package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"

	pb "github.com/runnelhq/runnel/sdk/proto/pluginv1"
)

var fault = filepath.Base(os.Args[0])

type rogue struct {
	pb.UnimplementedConnectorServiceServer
	pb.UnimplementedSourceServiceServer
}

func (rogue) Describe(context.Context, *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	role := &pb.RoleDescription{ConfigSchema: []byte(`{"type":"object"}`), Capabilities: []string{"check"}}
	return &pb.DescribeResponse{Name: fault, Version: "1", Source: role}, nil
}

func (rogue) Plan(context.Context, *pb.PlanRequest) (*pb.PlanResponse, error) {
	return &pb.PlanResponse{}, nil
}

func (rogue) Open(context.Context, *pb.OpenRequest) (*pb.OpenResponse, error) {
	return &pb.OpenResponse{}, nil
}

func (rogue) Check(context.Context, *pb.CheckRequest) (*pb.CheckResponse, error) {
	if fault == "hangs" {
		select {}
	}
	return &pb.CheckResponse{}, nil
}

// body returns rows rows of {"id":7} as an Arrow stream.
func body(rows int, opts ...ipc.Option) []byte {
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}, nil)
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for range rows {
		b.Field(0).(*array.Int64Builder).Append(7)
	}
	var out bytes.Buffer
	w := ipc.NewWriter(&out, append(opts, ipc.WithSchema(schema))...)
	_ = w.Write(b.NewRecordBatch())
	_ = w.Close()
	return out.Bytes()
}

func (rogue) Read(stream pb.SourceService_ReadServer) error {
	for {
		if m, err := stream.Recv(); err != nil {
			return err
		} else if m.GetNoMoreSplits() != nil {
			break
		}
	}
	m := &pb.ReadResponse{Header: &pb.BatchHeader{Dataset: &pb.Dataset{Name: "d"}, Rows: 1}, Body: body(1)}
	switch fault {
	case "panics":
		panic("out of ideas")
	case "chatters":
		fmt.Println(`{"status":"not from the hub"}`)
	case "cuts-a-batch":
		m.Body = m.Body[:len(m.Body)-16]
	case "miscounts":
		m.Header.Rows = 2
	case "claims-a-terabyte":
		const rows = 1000
		m.Header.Rows, m.Body = rows, body(rows, ipc.WithZstd())
		size := bytes.LastIndex(m.Body, binary.LittleEndian.AppendUint64(nil, rows*8))
		binary.LittleEndian.PutUint64(m.Body[size:], 1<<40)
	}
	return stream.Send(m)
}

func main() {
	socket := filepath.Join(os.Getenv("PLUGIN_UNIX_SOCKET_DIR"), "plugin")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		log.Fatal(err)
	}
	protocol := 1
	switch fault {
	case "greets":
		fmt.Println("Hello!")
	case "from-the-future":
		protocol = 99
	}
	fmt.Printf("1|%d|unix|%s|grpc\n", protocol, socket)
	server := grpc.NewServer()
	pb.RegisterConnectorServiceServer(server, rogue{})
	pb.RegisterSourceServiceServer(server, rogue{})
	log.Fatal(server.Serve(listener))
}
