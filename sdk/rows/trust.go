package rows

import (
	"context"
	"net/http"

	"github.com/runnelhq/runnel/sdk/trust"
)

// reach is what [Source] and [Sink] put in their function's context.
type reach struct {
	policy    trust.Policy
	transport http.RoundTripper
}

type reachKey struct{}

func newReach(policy trust.Policy) reach { return reach{policy, policy.Transport(nil, nil)} }

func (r reach) in(ctx context.Context) context.Context { return context.WithValue(ctx, reachKey{}, r) }

func reachOf(ctx context.Context) reach {
	if r, ok := ctx.Value(reachKey{}).(reach); ok {
		return r
	}
	return newReach(trust.Policy{})
}

// Trust gives the function of a [Source] or a [Sink] the policy through which it must
// dial and open files. In any other context it restricts nothing.
func Trust(ctx context.Context) trust.Policy { return reachOf(ctx).policy }

// Transport is an HTTP transport under [Trust], whose connections last from call to call.
func Transport(ctx context.Context) http.RoundTripper { return reachOf(ctx).transport }
