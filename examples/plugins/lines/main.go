// Lines is a source that follows a growing file of JSON lines.
package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/rows"
)

type config struct {
	Path string `json:"path" jsonschema_description:"The file to follow."`
}

func poll(ctx context.Context, c config, offset int64, emit rows.Emit[int64]) error {
	file, err := rows.Trust(ctx).Open(c.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	for lines := bufio.NewReader(io.NewSectionReader(file, offset, math.MaxInt64)); err == nil; {
		var line []byte
		if line, err = lines.ReadBytes('\n'); errors.Is(err, io.EOF) {
			return nil // a line without its end is read next time
		} else if offset += int64(len(line)); err == nil {
			err = emit(line, offset)
		}
	}
	return err
}

func main() { sdk.Serve(sdk.Connector{Name: "lines", Version: "1.0.0", Source: rows.Source(poll)}) }
