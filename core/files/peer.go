package files

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/runnelhq/runnel/core/state"
)

// peerWait is how long another node may stay silent.
const peerWait = 10 * time.Second

var (
	errDown   = errors.New("it is down")
	errSilent = errors.New("it does not answer")
)

// peer is another node's disk.
type peer struct {
	cluster Cluster
	state.Node
}

// ask returns the body of a good answer. That a file is gone has a status of its own,
// since a node that is still starting answers 404 to everything.
func (p peer) ask(ctx context.Context, wait time.Duration, method, path string, body any) (_ io.ReadCloser, err error) {
	failed := func(err error) error { return outage(fmt.Errorf("node %s: %w", p.Name, err)) }
	if p.Down {
		return nil, failed(errDown)
	}
	var text []byte
	if body != nil {
		if text, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	a := &answer{wait: wait, cancel: cancel, failed: failed, timer: time.AfterFunc(wait, func() { cancel(errSilent) })}
	defer a.timer.Stop()
	to := url.URL{Scheme: "http", Host: p.ID, Path: path}
	req, err := http.NewRequestWithContext(ctx, method, to.String(), bytes.NewReader(text))
	var resp *http.Response
	if err == nil {
		resp, err = p.cluster.Client().Do(req) //nolint:bodyclose // the answer closes it
	}
	if err != nil {
		cancel(nil)
		if sent, ok := errors.AsType[*url.Error](err); ok {
			err = sent.Err
		}
		return nil, failed(err)
	}
	if a.body = resp.Body; resp.StatusCode == http.StatusOK {
		return a, nil
	}
	defer a.Close()
	if resp.StatusCode == http.StatusGone {
		return nil, fs.ErrNotExist
	}
	cause, _ := io.ReadAll(io.LimitReader(a, 4<<10))
	return nil, failed(errors.New(strings.TrimSpace(string(cause))))
}

// answer gives up on a node that falls silent.
type answer struct {
	body   io.ReadCloser
	wait   time.Duration
	timer  *time.Timer
	cancel context.CancelCauseFunc
	failed func(error) error
}

func (a *answer) Read(p []byte) (int, error) {
	a.timer.Reset(a.wait)
	defer a.timer.Stop()
	n, err := a.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = a.failed(errors.New(err.Error())) // io.ErrUnexpectedEOF would pass for a file that is cut short
	}
	return n, err
}

func (a *answer) Close() error {
	defer a.cancel(nil)
	return a.body.Close()
}

func (p peer) tell(ctx context.Context, wait time.Duration, method, path string, body any) error {
	r, err := p.ask(ctx, wait, method, path, body)
	if err != nil {
		return err
	}
	return r.Close()
}

func (p peer) open(ctx context.Context, key string) (io.ReadCloser, error) {
	return p.ask(ctx, peerWait, http.MethodGet, "/files/file/"+key, nil)
}

func (p peer) remove(ctx context.Context, key string) error {
	return p.tell(ctx, peerWait, http.MethodDelete, "/files/file/"+key, nil)
}

func (p peer) names(ctx context.Context, folder string) (names []string, err error) {
	r, err := p.ask(ctx, peerWait, http.MethodGet, "/files/names/"+folder, nil)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	err = json.NewDecoder(r).Decode(&names)
	return names, err
}

func (f *Files) serve(mux *http.ServeMux) {
	handle := func(pattern string, serve func(w http.ResponseWriter, r *http.Request, key string) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			key := r.PathValue("key")
			if strings.Contains(pattern, "{key") && (!fs.ValidPath(key) || !strings.HasPrefix(key, Flows+"/")) {
				http.Error(w, key+" is not a flow's", http.StatusBadRequest)
			} else if err := serve(w, r, key); errors.Is(err, fs.ErrNotExist) {
				w.WriteHeader(http.StatusGone)
			} else if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	handle("GET /files/file/{key...}", func(w http.ResponseWriter, r *http.Request, key string) error {
		file, err := os.Open(f.disk.path(key))
		if err != nil {
			return err
		}
		defer file.Close()
		http.ServeContent(w, r, "", time.Time{}, file)
		return nil
	})
	handle("DELETE /files/file/{key...}", func(_ http.ResponseWriter, r *http.Request, key string) error {
		return f.disk.remove(r.Context(), key)
	})
	handle("GET /files/names/{key...}", func(w http.ResponseWriter, r *http.Request, key string) error {
		names, err := f.disk.names(r.Context(), key)
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(names)
	})
	handle("POST /files/sync", func(_ http.ResponseWriter, r *http.Request, _ string) error {
		return outage(f.cluster.Sync(r.Context()))
	})
	handle("POST /files/prove", func(_ http.ResponseWriter, r *http.Request, _ string) error {
		var c challenge
		if err := json.NewDecoder(r.Body).Decode(&c); err != nil {
			return err
		}
		return outage(f.meet(r.Context(), c))
	})
}
