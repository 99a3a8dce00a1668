// Package console is the sink that prints each row as a line of JSON.
package console

import (
	"context"
	"fmt"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/format"
)

// Connector is the console plugin.
var Connector = sdk.Connector{
	Name:    "console",
	Version: "0.1.0",
	Summary: "Prints each row as a line of JSON.",
	Sink:    sdk.SinkOf(newSink),
}

const (
	opColumn = "__op"
	// writeBytes is how many bytes of whole lines go out in one write.
	writeBytes = 64 << 10
)

// ops spells the row kinds. An update is shown once, by its new row.
var ops = map[sdk.RowKind]string{sdk.Insert: "c", sdk.UpdateAfter: "u", sdk.Delete: "d", sdk.Snapshot: "r"}

// Config is empty: the sink has no settings.
type Config struct{}

type sink struct {
	env   *sdk.Env
	lines []byte
}

func newSink(env *sdk.Env, _ Config) (*sink, error) { return &sink{env: env}, nil }

func (*sink) Plan() sdk.Plan {
	return sdk.Plan{RowKinds: []sdk.RowKind{sdk.UpdateBefore, sdk.UpdateAfter, sdk.Delete, sdk.Snapshot}}
}

func (s *sink) Write(_ context.Context, b sdk.SinkBatch) error {
	if b.Record == nil {
		return nil
	}
	encoder := format.NewRowEncoder(b.Record.Schema())
	addOp := len(b.Kinds) > 0 && !b.Record.Schema().HasField(opColumn)
	for row := range int(b.Record.NumRows()) {
		if len(b.Kinds) > 0 && b.Kinds[row] == sdk.UpdateBefore {
			continue
		}
		s.lines = encoder.AppendRow(s.lines, b.Record, row)
		if addOp {
			s.lines = withOp(s.lines, ops[b.Kinds[row]])
		}
		s.lines = append(s.lines, '\n')
		if len(s.lines) >= writeBytes {
			if err := s.print(); err != nil {
				return err
			}
		}
	}
	return s.print()
}

// Flush has nothing to wait for, since Write holds no row back.
func (*sink) Flush(context.Context) error { return nil }

func (s *sink) print() error {
	if len(s.lines) == 0 {
		return nil
	}
	_, err := s.env.Console.Write(s.lines)
	s.lines = s.lines[:0]
	if err != nil {
		return fmt.Errorf("print rows: %w", err)
	}
	return nil
}

// withOp adds the op to the object with which line ends.
func withOp(line []byte, op string) []byte {
	line = line[:len(line)-1]
	if line[len(line)-1] != '{' {
		line = append(line, ',')
	}
	return append(line, `"`+opColumn+`":"`+op+`"}`...)
}
