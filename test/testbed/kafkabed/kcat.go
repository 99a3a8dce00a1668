package kafkabed

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"testing"
	"time"

	"github.com/runnelhq/runnel/test/testbed"
)

// Consumed is a record that was read.
type Consumed struct {
	Record
	Time time.Time
}

// Consume shows each committed record of a topic, as kcat reads it, in the order of its partition.
func (b *Broker) Consume(ctx context.Context, kcat, topic string, each func(Consumed)) error {
	cmd := exec.CommandContext(ctx, kcat, "-C", "-b", b.Addr, "-t", topic, "-e", "-q", "-f", `%p %T %K %S\n%k%s`,
		"-X", "isolation.level=read_committed", "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=5", "-X", "queued.min.messages=10000000")
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = testbed.Env(), &stderr
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	err = parseConsumed(bufio.NewReaderSize(pipe, 1<<20), each)
	_, _ = io.Copy(io.Discard, pipe) // so that kcat ends after a line that made no sense
	if err = errors.Join(err, cmd.Wait()); err != nil {
		return fmt.Errorf("read %s with kcat: %w\n%s", topic, err, &stderr)
	}
	return nil
}

func parseConsumed(out *bufio.Reader, each func(Consumed)) error {
	for {
		header, err := out.ReadString('\n')
		if header == "" && errors.Is(err, io.EOF) {
			return nil
		}
		var c Consumed
		var millis, keySize, valueSize int64
		if _, err := fmt.Sscan(header, &c.Partition, &millis, &keySize, &valueSize); err != nil {
			return err
		}
		if c.Key, err = readSized(out, keySize); err != nil {
			return err
		}
		if c.Value, err = readSized(out, valueSize); err != nil {
			return err
		}
		c.Time = time.UnixMilli(millis)
		each(c)
	}
}

func readSized(r io.Reader, size int64) ([]byte, error) {
	if size < 0 {
		return nil, nil
	}
	part := make([]byte, size)
	_, err := io.ReadFull(r, part)
	return part, err
}

// Committed returns what [Broker.Consume] shows.
func (b *Broker) Committed(t testing.TB, topic string) (all []Consumed) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := b.Consume(ctx, testbed.Tool(t, "kcat"), topic, func(c Consumed) { all = append(all, c) }); err != nil {
		t.Fatal(err)
	}
	return all
}

// String gives key=value, with null for a null one.
func (c Consumed) String() string {
	text := func(part []byte) string {
		if part == nil {
			return "null"
		}
		return string(part)
	}
	return text(c.Key) + "=" + text(c.Value)
}
