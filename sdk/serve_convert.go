package sdk

import (
	"github.com/runnelhq/runnel/sdk/internal/wire"
	pb "github.com/runnelhq/runnel/sdk/proto/pluginv1"
)

func datasetToWire(d Dataset) *pb.Dataset {
	return &pb.Dataset{Namespace: wire.Text(d.Namespace), Name: wire.Text(d.Name)}
}

func datasetFromWire(d *pb.Dataset) Dataset {
	return Dataset{Namespace: d.GetNamespace(), Name: d.GetName()}
}

func splitToWire(s Split) *pb.Split {
	return &pb.Split{Id: s.ID, Dataset: datasetToWire(s.Dataset), Position: s.Position, After: s.After}
}

func splitFromWire(s *pb.Split) Split {
	return Split{ID: s.GetId(), Dataset: datasetFromWire(s.GetDataset()), Position: s.GetPosition(), After: s.GetAfter()}
}

func rejectToWire(r Reject) *pb.Reject {
	return &pb.Reject{Reason: r.Reason, Error: wire.Text(r.Error), Source: wire.Text(r.Source), Payload: r.Payload}
}

func checkpointFromWire(c *pb.Checkpoint) Checkpoint {
	return Checkpoint{Generation: c.GetGeneration(), Epoch: c.GetEpoch(), N: c.GetN()}
}

func batchToWire(b Batch) (*pb.BatchHeader, []byte, error) {
	h := &pb.BatchHeader{Dataset: datasetToWire(b.Dataset), Kinds: wire.Convert[byte](b.Kinds), Event: pb.Event(b.Event)}
	if b.Record == nil || b.Record.NumRows() == 0 {
		return h, nil, nil
	}
	h.Rows = b.Record.NumRows()
	for column, rows := range b.Absent {
		h.Absent = append(h.Absent, &pb.Absent{Column: column, Rows: rows})
	}
	body, err := wire.EncodeRecord(b.Record)
	if err != nil {
		return nil, nil, Fatalf("dataset %s: %w", b.Dataset, err)
	}
	return h, body, nil
}

func batchFromWire(h *pb.BatchHeader, body []byte) (Batch, error) {
	b := Batch{
		Dataset: datasetFromWire(h.GetDataset()), Event: Event(h.GetEvent()),
		Kinds: wire.Convert[RowKind](h.GetKinds()), Absent: wire.AbsentCells(h),
	}
	var err error
	if b.Record, err = wire.DecodeRows(body, h.GetRows()); err != nil {
		return b, Fatalf("dataset %s: the source sent a %w", b.Dataset, err)
	}
	return b, nil
}

func targetToWire(t Target) (*pb.Target, error) {
	schema, err := wire.EncodeSchema(t.Schema)
	return &pb.Target{
		Schema: schema, Misfit: pb.Misfit(t.Misfit),
		Marker: &pb.Marker{Generation: t.Marker.Generation, N: t.Marker.N},
	}, err
}
