package sdk

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
)

// callsGrace leaves Close half of the time in which a hub lets a plugin exit.
const callsGrace = time.Second

// calls knows the calls under way, which a gRPC server that stops cancels but does not wait for.
type calls struct{ running sync.RWMutex }

func (c *calls) unary(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	c.running.RLock()
	defer c.running.RUnlock()
	resp, err := handle(ctx, req)
	return resp, toStatus(err)
}

func (c *calls) stream(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	c.running.RLock()
	defer c.running.RUnlock()
	return toStatus(handle(srv, stream))
}

// end lets no further call begin, and reports whether all have returned in time.
func (c *calls) end(within time.Duration) bool {
	ended := make(chan struct{})
	go func() {
		c.running.Lock()
		close(ended)
	}()
	select {
	case <-ended:
		return true
	case <-time.After(within):
		return false
	}
}
