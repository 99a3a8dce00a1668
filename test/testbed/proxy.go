package testbed

import (
	"io"
	"net"
	"testing"
	"time"
)

// Slowed returns the address of a TCP proxy for addr that holds back whatever a
// client sends by delay, so that each round trip costs at least that.
func Slowed(t testing.TB, addr string, delay time.Duration) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, addr, delay)
		}
	}()
	return listener.Addr().String()
}

func relay(client net.Conn, addr string, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(delayed{server, delay}, client)
	}()
	_, _ = io.Copy(client, server)
}

type delayed struct {
	io.Writer
	delay time.Duration
}

func (d delayed) Write(p []byte) (int, error) {
	time.Sleep(d.delay)
	return d.Writer.Write(p)
}
