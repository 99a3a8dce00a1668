// Package spool keeps a checkpoint's batches for a transactional sink, from the
// barrier until its transaction has committed.
//
// A spool is the line "runnel-spool 1", then its batches. A batch is the sizes of its
// three parts, each a little-endian uint32; its header, its target's schema if that
// is new, and its body; and the CRC-32C of all that.
package spool

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/runnelhq/runnel/internal/durable"
	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/host"
)

const (
	magic        = "runnel-spool 1\n"
	tokenVersion = 1
	sizesBytes   = 3 * 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// token is what a checkpoint holds of a spool.
type token struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
}

// Writer writes one spool.
type Writer struct {
	file    *os.File
	out     *bufio.Writer
	size    int64
	targets map[sdk.Dataset]*arrow.Schema
}

// Create starts a spool in dir.
func Create(dir, name string) (*Writer, error) {
	if err := durable.MkdirAll(dir); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	w := &Writer{file: file, out: bufio.NewWriterSize(file, 64<<10), size: int64(len(magic)), targets: map[sdk.Dataset]*arrow.Schema{}}
	_, _ = w.out.WriteString(magic) // a later write reports the error
	return w, nil
}

// Add appends a batch.
func (w *Writer) Add(rows host.Rows, target *arrow.Schema) error {
	header, body, err := rows.Parts()
	var schema []byte
	if err == nil && target != w.targets[rows.Dataset] {
		w.targets[rows.Dataset] = target
		schema, err = host.EncodeSchema(target)
	}
	if err != nil {
		return err
	}
	var sizes []byte
	for _, part := range [][]byte{header, schema, body} {
		sizes = binary.LittleEndian.AppendUint32(sizes, uint32(len(part)))
	}
	var crc uint32
	for _, part := range [][]byte{sizes, header, schema, body} {
		crc, w.size = crc32.Update(crc, castagnoli, part), w.size+int64(len(part))
		_, _ = w.out.Write(part)
	}
	n, err := w.out.Write(binary.LittleEndian.AppendUint32(nil, crc))
	w.size += int64(n)
	return err
}

// Bytes is the spool's size so far.
func (w *Writer) Bytes() int64 { return w.size }

// Seal makes the spool durable, and returns the token that names it.
func (w *Writer) Seal() (sdk.Token, error) {
	dir, name := filepath.Split(w.file.Name())
	err := errors.Join(w.out.Flush(), w.file.Sync(), w.file.Close(), durable.SyncDir(dir))
	return sdk.EncodeState(tokenVersion, token{name, w.size}), err
}

// Discard removes a spool that was not sealed.
func (w *Writer) Discard() {
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
}

func locate(dir string, t sdk.Token) (path string, size int64, err error) {
	var named token
	_, err = sdk.DecodeState(t, tokenVersion, &named)
	return filepath.Join(dir, filepath.Base(named.Name)), named.Bytes, err
}

// Replay passes a spool's batches to write, in order. An error from write is returned as it is.
func Replay(dir string, t sdk.Token, write func(host.Rows, *arrow.Schema) error) error {
	path, size, err := locate(dir, t)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return damaged(path, errors.New("it is gone"))
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return replay(path, &io.LimitedReader{R: bufio.NewReader(file), N: size}, write)
}

func damaged(path string, cause error) error {
	return sdk.Fatalf("cannot read the rows of the last checkpoint from %s: %v. Restore the file, or start over with --fresh", path, cause)
}

func replay(path string, in *io.LimitedReader, write func(host.Rows, *arrow.Schema) error) error {
	if first, err := take(in, int64(len(magic))); err != nil || string(first) != magic {
		return damaged(path, errors.New("it is no spool of a version that this Runnel reads"))
	}
	targets := map[sdk.Dataset]*arrow.Schema{}
	for in.N > 0 {
		rows, target, err := next(in)
		if err != nil {
			return damaged(path, err)
		} else if target != nil {
			targets[rows.Dataset] = target
		}
		if err := write(rows, targets[rows.Dataset]); err != nil {
			return err
		}
	}
	return nil
}

func take(in *io.LimitedReader, n int64) ([]byte, error) {
	if n > in.N {
		return nil, io.ErrUnexpectedEOF
	}
	data := make([]byte, n)
	_, err := io.ReadFull(in, data)
	return data, err
}

func next(in *io.LimitedReader) (rows host.Rows, target *arrow.Schema, err error) {
	sizes, err := take(in, sizesBytes)
	if err != nil {
		return rows, nil, err
	}
	crc := crc32.Checksum(sizes, castagnoli)
	var parts [3][]byte
	for i := range parts {
		if parts[i], err = take(in, int64(binary.LittleEndian.Uint32(sizes[4*i:]))); err != nil {
			return rows, nil, err
		}
		crc = crc32.Update(crc, castagnoli, parts[i])
	}
	if sum, err := take(in, crc32.Size); err != nil || binary.LittleEndian.Uint32(sum) != crc {
		return rows, nil, errors.New("a batch's checksum is wrong")
	}
	if target, err = host.DecodeSchema(parts[1]); err != nil {
		return rows, nil, err
	}
	rows, err = host.RowsOf(parts[0], parts[2])
	return rows, target, err
}

// Remove drops a spool that has been committed.
func Remove(dir string, t sdk.Token) error {
	path, _, err := locate(dir, t)
	if err != nil {
		return err
	}
	if err := os.Remove(path); err != nil {
		return fmt.Errorf("remove a spool: %w", err)
	}
	return nil
}
