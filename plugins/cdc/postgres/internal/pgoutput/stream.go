package pgoutput

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/database"
	"github.com/runnelhq/runnel/plugins/cdc/postgres/internal/values"
)

const (
	blockSize = 1 << 20
	// blocks may be in flight between the connection and its reader.
	blocks = 4
	// statusEvery is well below any sane wal_sender_timeout.
	statusEvery = 300 * time.Millisecond
	headerSize  = 5
)

// Stream is a replication connection. One goroutine reads it, and another writes a
// status on a timer, so that the server hears from us however slow the flow is.
type Stream struct {
	// Blocks closes when the connection has failed; Err then says why. Give each
	// block back with Recycle.
	Blocks <-chan Block

	conn      net.Conn
	in        *pacer
	free      chan []byte
	err       error
	confirmed atomic.Uint64
	urgent    chan struct{}
	closing   chan struct{}
	running   sync.WaitGroup
}

// Block is a run of whole messages.
type Block struct{ buffer, rest []byte }

// Start takes over conn, and streams the transactions that commit at from or later.
func Start(ctx context.Context, conn *pgconn.PgConn, slot, publication string, from pglogrepl.LSN) (*Stream, error) {
	if err := conn.SyncConn(ctx); err != nil {
		database.Close(conn)
		return nil, err
	}
	raw, err := conn.Hijack()
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Conn.Close() })()
	command := fmt.Sprintf(`START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', "binary" 'true', publication_names %s)`,
		database.Quote(slot), from, database.Literal(database.Quote(publication)))
	if err := begin(raw.Conn, command); err != nil {
		_ = raw.Conn.Close()
		return nil, err
	}
	full := make(chan Block, blocks)
	s := &Stream{Blocks: full, conn: raw.Conn, in: newPacer(raw.Conn), free: make(chan []byte, blocks), urgent: make(chan struct{}, 1), closing: make(chan struct{})}
	for range blocks {
		s.free <- nil
	}
	s.running.Go(func() {
		defer close(full)
		s.err = s.receive(full)
	})
	s.running.Go(s.report)
	return s, nil
}

// Err is valid once Blocks has closed.
func (s *Stream) Err() error { return fmt.Errorf("the replication connection ended: %w", s.err) }

// Recycle takes back a block that has been read.
func (s *Stream) Recycle(b Block) {
	if cap(b.buffer) > blockSize {
		b.buffer = nil
	}
	s.free <- b.buffer
}

func (s *Stream) receive(full chan<- Block) error {
	var partial []byte
	for {
		var buffer []byte
		select {
		case buffer = <-s.free:
		case <-s.closing:
			return net.ErrClosed
		}
		if buffer == nil {
			buffer = make([]byte, blockSize)
		}
		buffer, whole, err := s.fill(append(buffer[:0], partial...))
		if err != nil {
			return err
		}
		partial = append(partial[:0], buffer[whole:]...)
		full <- Block{buffer, buffer[:whole]}
	}
}

// fill reads until buffer has a whole message, and then whatever else has arrived.
// It returns how many bytes are whole messages.
func (s *Stream) fill(buffer []byte) (_ []byte, whole int, err error) {
	for {
		if size := sizeOf(buffer); size > cap(buffer) {
			buffer = append(make([]byte, 0, size), buffer...)
		}
		n, err := s.in.read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
		for size := sizeOf(buffer); size <= len(buffer)-whole; size = sizeOf(buffer[whole:]) {
			whole += size
		}
		if whole > 0 {
			return buffer, whole, nil
		} else if err != nil {
			return nil, 0, err
		}
	}
}

// sizeOf is the size of the message at the start of b, as far as b tells.
func sizeOf(b []byte) int {
	if len(b) < headerSize {
		return headerSize
	}
	return max(headerSize, 1+int(int32(binary.BigEndian.Uint32(b[1:]))))
}

// Next reads the block's next message into m. It returns false at the end.
func (b *Block) Next(m *Message) (bool, error) {
	for len(b.rest) > 0 {
		size := sizeOf(b.rest)
		kind, body := b.rest[0], b.rest[headerSize:size]
		b.rest = b.rest[size:]
		switch kind {
		case 'd':
			return true, m.Parse(body)
		case 'E':
			return false, serverError(body)
		case 'c', 'C':
			return false, errors.New("the server ended replication, as it does when it shuts down")
		}
	}
	return false, nil
}

func serverError(body []byte) error {
	var response pgproto3.ErrorResponse
	if err := response.Decode(body); err != nil {
		return ErrDamaged
	}
	return pgconn.ErrorResponseToPgError(&response)
}

// Confirm lets the slot give up the transactions that commit before lsn.
func (s *Stream) Confirm(lsn pglogrepl.LSN) {
	s.confirmed.Store(uint64(lsn))
	select {
	case s.urgent <- struct{}{}:
	default:
	}
}

// report sends the confirmed position as written, flushed and applied. Until there is
// one it sends zero, which confirms nothing.
func (s *Stream) report() {
	timer := time.NewTicker(statusEvery)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-s.urgent:
		case <-s.closing:
			return
		}
		status, lsn := []byte{'d', 0, 0, 0, 38, 'r'}, s.confirmed.Load()
		for _, field := range []uint64{lsn, lsn, lsn, uint64(time.Now().UnixMicro() - values.EpochMicros)} {
			status = binary.BigEndian.AppendUint64(status, field)
		}
		// It asks for a keepalive, which says how far the server has read.
		if _, err := s.conn.Write(append(status, 1)); err != nil {
			return // The reader meets the same failure.
		}
	}
}

// Close ends the connection.
func (s *Stream) Close() {
	close(s.closing)
	_ = s.conn.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = s.conn.Write([]byte{'X', 0, 0, 0, 4}) // spares the server's log a complaint
	_ = s.conn.Close()
	s.running.Wait()
}
