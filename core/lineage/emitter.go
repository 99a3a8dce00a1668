package lineage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	maxEvents     = 8192
	maxEventBytes = 32 << 20 // of all that wait
	tries         = 4
	firstPause    = 250 * time.Millisecond
	sendTimeout   = 10 * time.Second
	closeTimeout  = time.Second
)

// Endpoint is where OpenLineage events go.
type Endpoint struct {
	// URL gets the standard path, /api/v1/lineage, if it has none.
	URL string
	// APIKey, if set, is sent as a bearer token.
	APIKey string
}

// Check refuses an endpoint that no event could reach. It quotes neither field, since both may be secret.
func (e Endpoint) Check() error {
	if e == (Endpoint{}) {
		return nil
	}
	if u, err := url.Parse(e.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("the OpenLineage URL must look like http://HOST:PORT or https://HOST/api/v1/lineage")
	}
	if strings.ContainsFunc(e.APIKey, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the OpenLineage API key holds a space, a line break or a character beyond ASCII")
	}
	return nil
}

// Emitter posts events in order, in the background.
type Emitter struct {
	to     Endpoint
	client *http.Client
	log    hclog.Logger

	queue        chan []byte
	queued, lost atomic.Int64
	cancel       context.CancelFunc
	done         chan struct{}
}

// NewEmitter starts an emitter for an endpoint that has passed its Check, or returns nil if that has no URL.
func NewEmitter(to Endpoint, log hclog.Logger) *Emitter {
	if to.URL == "" {
		return nil
	}
	if u, err := url.Parse(to.URL); err == nil && strings.Trim(u.Path, "/") == "" {
		to.URL = u.JoinPath("api/v1/lineage").String()
	}
	ctx, cancel := context.WithCancel(context.Background())
	e := &Emitter{to: to, log: log, queue: make(chan []byte, maxEvents), cancel: cancel, done: make(chan struct{})}
	e.client = &http.Client{
		Timeout: sendTimeout, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute},
		// Most redirects would turn the POST into a GET, and so lose the event with a 200.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	go e.work(ctx)
	return e
}

// emit and close are called by one goroutine at a time.
func (e *Emitter) emit(event object) {
	body, err := json.Marshal(event)
	if err != nil || len(e.queue) == maxEvents || e.queued.Load()+int64(len(body)) > maxEventBytes {
		e.lost.Add(1)
		return
	}
	e.queued.Add(int64(len(body)))
	e.queue <- body
}

func (e *Emitter) close() {
	close(e.queue)
	select {
	case <-e.done:
	case <-time.After(closeTimeout):
	}
	e.cancel()
	<-e.done
	e.client.CloseIdleConnections()
}

func (e *Emitter) work(ctx context.Context) {
	defer close(e.done)
	failing := false
	for body := range e.queue {
		err := e.deliver(ctx, body)
		e.queued.Add(-int64(len(body)))
		if err != nil {
			e.lost.Add(1)
			if !failing {
				e.log.Warn("OpenLineage events are not being delivered", "error", err)
			}
		} else if failing {
			e.log.Info("OpenLineage events are being delivered again")
		}
		failing = err != nil
	}
}

func (e *Emitter) deliver(ctx context.Context, body []byte) error {
	for try, pause := 1, firstPause; ; try, pause = try+1, pause*4 {
		again, err := e.post(ctx, body)
		if !again || try == tries {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.New("the server stopped before the endpoint took them")
		}
	}
}

// post returns errors that hold neither the URL nor the reply, which may repeat the key.
func (e *Emitter) post(ctx context.Context, body []byte) (again bool, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.to.URL, bytes.NewReader(body))
	if err != nil {
		return false, errors.New("the URL is not valid")
	}
	req.Header.Set("Content-Type", "application/json")
	if e.to.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+e.to.APIKey)
	}
	reply, err := e.client.Do(req)
	if err != nil {
		return true, errors.Unwrap(err) // always a *url.Error
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, 64<<10) // so that the connection can be used again
	code := reply.StatusCode
	if code/100 == 2 {
		return false, nil
	}
	again = code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
	return again, fmt.Errorf("the endpoint answered %d %s", code, http.StatusText(code))
}
