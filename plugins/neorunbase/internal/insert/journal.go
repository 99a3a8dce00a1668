package insert

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// journal keeps records in a file that has no name, and so ends with the process.
type journal struct {
	dir  string
	file *os.File
}

func (j *journal) add(rec arrow.RecordBatch) (err error) {
	if j.file == nil {
		if j.file, err = os.CreateTemp(j.dir, "journal-"); err == nil {
			err = os.Remove(j.file.Name())
		}
	}
	if err == nil {
		buffer := bufio.NewWriter(j.file)
		stream := ipc.NewWriter(buffer, ipc.WithSchema(rec.Schema()))
		err = errors.Join(stream.Write(rec), stream.Close(), buffer.Flush())
	}
	if err != nil {
		return fmt.Errorf("keep the transaction's rows: %w", err)
	}
	return nil
}

// read returns a function that gives the records in turn.
func (j *journal) read() func() (arrow.RecordBatch, error) {
	in := bufio.NewReader(io.NewSectionReader(j.file, 0, math.MaxInt64))
	return func() (rec arrow.RecordBatch, err error) {
		stream, err := ipc.NewReader(in)
		if err == nil {
			defer stream.Release()
			for stream.Next() {
				rec = stream.RecordBatch()
				rec.Retain()
			}
			err = stream.Err()
		}
		if err != nil || rec == nil {
			return nil, errors.Join(errors.New("cannot read the transaction's rows back"), err)
		}
		return rec, nil
	}
}

func (j *journal) close() {
	if j.file != nil {
		_ = j.file.Close() // Nothing reads it again.
	}
}
