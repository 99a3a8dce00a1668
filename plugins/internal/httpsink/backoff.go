package httpsink

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

const (
	firstPause = 100 * time.Millisecond
	lastPause  = 5 * time.Second
	// longestAsked keeps one wrong Retry-After from stalling a flow for days.
	longestAsked = 15 * time.Minute
)

// Backoff paces the tries of one piece of work.
type Backoff struct {
	client *Client
	// since is the time of the first failure.
	since time.Time
	pause time.Duration
}

// Backoff begins the tries of a piece of work.
func (c *Client) Backoff() *Backoff { return &Backoff{client: c, pause: firstPause} }

// Wait pauses after a failure, longer each time, and at least as long as the server
// asked. Once the failures have lasted retryMs it returns the cause, so that the hub
// shows the outage and restarts the run.
func (b *Backoff) Wait(ctx context.Context, cause error, asked time.Duration) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if b.since.IsZero() {
		b.since = time.Now()
	}
	// What was asked is waited for even then, since the next run will not know of it.
	pause, result := asked, cause
	if time.Since(b.since) < time.Duration(b.client.options.RetryMs)*time.Millisecond {
		pause, result = max(asked, b.pause/2+rand.N(b.pause/2)), nil
		b.pause = min(2*b.pause, lastPause)
		if log := b.client.env.Log; log != nil {
			log.Warn("trying again", "in", pause.Round(time.Millisecond).String(), "error", cause.Error())
		}
	}
	defer b.client.keepAlive()()
	select {
	case <-time.After(pause):
		return result
	case <-ctx.Done():
		return ctx.Err()
	}
}

// retryAfter reads seconds or a date. A date is held against the server's own clock, if it gives that.
func retryAfter(h http.Header, now time.Time) time.Duration {
	text := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, longestAsked)
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(h.Get("Date")); err == nil {
		now = sent
	}
	return min(max(until.Sub(now), 0), longestAsked)
}
