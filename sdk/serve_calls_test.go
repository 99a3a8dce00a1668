package sdk

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
)

func TestCloseWaitsForTheCallsUnderWay(t *testing.T) {
	for name, call := range map[string]func(*calls, func()){
		"unary": func(c *calls, work func()) {
			_, _ = c.unary(t.Context(), nil, nil, func(context.Context, any) (any, error) { work(); return "", nil })
		},
		"stream": func(c *calls, work func()) {
			_ = c.stream(nil, nil, nil, func(any, grpc.ServerStream) error { work(); return nil })
		},
	} {
		for _, returns := range []bool{false, true} {
			var c calls
			began, release := make(chan struct{}), make(chan struct{})
			go call(&c, func() { close(began); <-release })
			<-began
			within := time.Millisecond
			if returns {
				within = time.Minute
				close(release)
			} else {
				defer close(release)
			}
			if got := c.end(within); got != returns {
				t.Errorf("%s: all calls have ended: %t, want %t", name, got, returns)
			}
		}
	}
}
