package iceberg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
)

const avroSyncSize = 16

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.DefaultCompression) // only a wrong level fails
	return w
}}

// deflateAgain recompresses the blocks of an Avro file that iceberg-go has just
// written. Go's own deflate ends each with an empty stored block, which is legal,
// but on which icebird, the JavaScript reader, fails.
func deflateAgain(file []byte) ([]byte, error) {
	marker := file[len(file)-avroSyncSize:]
	headerEnd := bytes.Index(file, marker) + avroSyncSize
	out, rest := bytes.Clone(file[:headerEnd]), file[headerEnd:]
	w := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(w)
	for len(rest) > 0 {
		count, n := binary.Varint(rest)
		size, m := binary.Varint(rest[n:])
		rest = rest[n+m:]
		var block bytes.Buffer
		w.Reset(&block)
		_, err := io.Copy(w, flate.NewReader(bytes.NewReader(rest[:size])))
		if err := errors.Join(err, w.Close()); err != nil {
			return nil, err
		}
		out = binary.AppendVarint(binary.AppendVarint(out, count), int64(block.Len()))
		out, rest = append(append(out, block.Bytes()...), marker...), rest[size+avroSyncSize:]
	}
	return out, nil
}
