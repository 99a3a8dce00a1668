package pgoutput

import (
	"crypto/tls"
	"net"
	"time"
)

const (
	pause = 10 * time.Millisecond
	// A read that gives less than dry has caught up with the server.
	dry = 4 << 10
	// localWindow is too small for any link but the loopback.
	localWindow = 32 << 10
)

// pacer reads in bursts. The server sends each message by itself, and a packet and a
// wake-up for each cost both sides more than decoding does. While we pause, and our
// window is full, its messages run together into large packets.
type pacer struct {
	conn      net.Conn
	encrypted bool
	caughtUp  bool
}

func newPacer(conn net.Conn) *pacer {
	if tcp, ok := conn.(*net.TCPConn); ok && tcp.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		_ = tcp.SetReadBuffer(localWindow) // Without it the stream is only slower.
	}
	_, encrypted := conn.(*tls.Conn)
	return &pacer{conn: conn, encrypted: encrypted}
}

// read waits for some bytes, and takes those that follow closely. A lasting error
// behind them comes again in the next call.
func (p *pacer) read(buffer []byte) (int, error) {
	if p.caughtUp {
		time.Sleep(pause)
	}
	n, err := p.conn.Read(buffer)
	if err != nil {
		return n, err
	}
	_ = p.conn.SetReadDeadline(time.Now().Add(pause))
	// TLS gives one record at a call, so its sizes say nothing.
	for last := n; n < len(buffer) && err == nil && (last >= dry || p.encrypted); n += last {
		last, err = p.conn.Read(buffer[n:])
	}
	p.caughtUp = n < len(buffer) && (!p.encrypted || n < 32*dry)
	return n, p.conn.SetReadDeadline(time.Time{})
}
