package pgoutput

import (
	"io"
	"net"

	"github.com/jackc/pgx/v5/pgproto3"
)

// begin sends the command that starts the stream, and reads no further than its answer.
func begin(conn net.Conn, command string) error {
	query, err := (&pgproto3.Query{String: command}).Encode(nil)
	if err != nil {
		return err
	}
	if _, err := conn.Write(query); err != nil {
		return err
	}
	for header := make([]byte, headerSize); ; {
		if _, err := io.ReadFull(conn, header); err != nil {
			return err
		}
		body := make([]byte, sizeOf(header)-headerSize)
		if _, err := io.ReadFull(conn, body); err != nil {
			return err
		}
		switch header[0] {
		case 'W':
			return nil
		case 'E':
			return serverError(body)
		}
	}
}
