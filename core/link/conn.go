package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"time"

	"github.com/hashicorp/yamux"
)

// A connection whose other end has not answered a ping in this time is broken. The time
// outlasts a change of leader, and a busy machine's pauses.
const (
	pingEvery = 2 * time.Second
	pingWait  = 12 * time.Second
)

// service is the one name under which each end serves its calls.
const service = "Link"

// ErrBroken marks the loss of a connection.
var ErrBroken = errors.New("the connection is lost")

// Conn carries calls in both directions. They are served beside each other.
type Conn struct {
	session *yamux.Session
	client  *rpc.Client
}

// None is the request or the reply of a call that has none.
type None = bool

// Open takes over conn, at the end that dialled it or at the other. The other end
// may then call the methods of handler, which have the form that net/rpc asks for.
func Open(conn net.Conn, dialled bool, handler any) (*Conn, error) {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout, config.LogOutput = pingEvery, pingWait, io.Discard
	config.MaxStreamWindowSize = 4 << 20
	begin := yamux.Server
	if dialled {
		begin = yamux.Client
	}
	server := rpc.NewServer()
	if err := server.RegisterName(service, handler); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	session, err := begin(conn, config)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	calls, err := session.Open()
	if err != nil {
		_ = session.Close()
		return nil, fmt.Errorf("%w: %w", ErrBroken, err)
	}
	go func() {
		if theirs, err := session.Accept(); err == nil {
			server.ServeConn(theirs)
		}
		_ = session.Close()
	}()
	return &Conn{session, rpc.NewClient(calls)}, nil
}

// Call asks the other end. A handler's error comes back as its text.
func Call[Reply any](ctx context.Context, c *Conn, method string, request any) (reply Reply, err error) {
	answer := new(Reply)
	select {
	case call := <-c.client.Go(service+"."+method, request, answer, make(chan *rpc.Call, 1)).Done:
		if _, answered := errors.AsType[rpc.ServerError](call.Error); call.Error != nil && !answered {
			return reply, fmt.Errorf("%w: %v", ErrBroken, call.Error) //nolint:errorlint // io.EOF here is no clean end
		}
		return *answer, call.Error
	case <-ctx.Done():
		return reply, ctx.Err()
	}
}

// Tell is Call without a reply.
func (c *Conn) Tell(ctx context.Context, method string, request any) error {
	_, err := Call[None](ctx, c, method, request)
	return err
}

// Broken closes once the connection is closed or lost.
func (c *Conn) Broken() <-chan struct{} { return c.session.CloseChan() }

// Close ends all calls.
func (c *Conn) Close() { _ = c.session.Close() }
