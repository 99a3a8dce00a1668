package httpsink

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/trust"
	"github.com/runnelhq/runnel/test/testbed"
)

var post = Request{Method: http.MethodPost, Body: []byte("[]")}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func clientOf(t *testing.T, env sdk.Env, address string, o Options) *Client {
	t.Helper()
	c, err := New(&env, "url", address, o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantError(t *testing.T, err error, fatal bool, words string) {
	t.Helper()
	if err == nil || sdk.IsFatal(err) != fatal || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error with %q that needs a person: %v", err, words, fatal)
	}
}

func TestWrongSettingsAreNamedWithoutTheirSecrets(t *testing.T) {
	for _, c := range []struct {
		address string
		auth    Auth
		want    string
	}{
		{"localhost:9200", Auth{}, "url: must be an http"},
		{"http://me:hunter2%@host", Auth{}, "url: must be an http"},
		{"http://me:hunter2@host", Auth{Token: "hunter2"}, "token: is a second way"},
		{"http://host", Auth{Password: "hunter2"}, "password: needs a username"},
		{"http://host", Auth{Username: "a:b"}, "username: a user's name"},
		{"http://host", Auth{Username: "a", Headers: map[string]string{"authorization": "hunter2"}}, "headers.authorization: is a second way"},
		{"http://host", Auth{Headers: map[string]string{"X-A": "hunter2\r\nX-B: 1"}}, "headers.X-A: holds a line break"},
		{"http://host", Auth{Headers: map[string]string{"X A": "1"}}, "is no header's name"},
		{"http://host", Auth{Headers: map[string]string{"X-A": "1", "x-a": "2"}}, "is given twice"},
		{"http://host", Auth{Headers: map[string]string{"host": "other"}}, "sets itself"},
	} {
		client, err := New(&sdk.Env{}, "url", c.address, Options{})
		if err == nil {
			err = client.SignIn(c.auth)
		}
		if wantError(t, err, true, c.want); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%v shows the secret", err)
		}
	}
}

func TestSecretsAreSentAndNeverQuoted(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = fmt.Fprintln(w, user, password, r.Header.Get("Authorization"), "\x1b\n", r.Header.Get("X-Sig"), r.URL.RawQuery)
	})
	c := clientOf(t, sdk.Env{}, strings.Replace(server.URL, "//", "//me:p%40ss-word@", 1)+"?code=s3cret", Options{})
	if err := c.SignIn(Auth{Headers: map[string]string{"x-sig": "signed"}}); err != nil {
		t.Fatal(err)
	}
	reply, err := c.Do(t.Context(), post)
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, reply.Err(), true, "401 Unauthorized: me *** Basic *** *** ***: check the credentials")
}

func TestPrivateCA(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	_, err := clientOf(t, sdk.Env{}, server.URL, Options{RetryMs: 3_600_000}).Do(t.Context(), post)
	wantError(t, err, true, "name that in ca")
	if reply, err := clientOf(t, sdk.Env{}, server.URL, Options{CA: ca}).Do(t.Context(), post); err != nil || reply.Status != http.StatusNotFound {
		t.Errorf("with the CA: %v, %v", reply, err)
	}
	plain := serve(t, http.NotFound)
	_, err = clientOf(t, sdk.Env{}, strings.Replace(plain.URL, "http", "https", 1), Options{}).Do(t.Context(), post)
	wantError(t, err, true, "does not speak TLS")
}

func TestPolicyAndProxy(t *testing.T) {
	var reached atomic.Int64
	server := serve(t, func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	denied := sdk.Env{Trust: trust.Policy{Confined: true, Deny: []string{server.Listener.Addr().String()}}}
	proxy := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, "proxied "+r.URL.String()) })
	for _, o := range []Options{{RetryMs: 3_600_000}, {Proxy: proxy.URL}} {
		_, err := clientOf(t, denied, server.URL, o).Do(t.Context(), post)
		wantError(t, err, true, "--deny-address")
	}
	_, err := clientOf(t, sdk.Env{Trust: trust.Policy{Confined: true}}, server.URL, Options{CA: t.TempDir() + "/ca.pem"}).Do(t.Context(), post)
	wantError(t, err, true, "--allow-path")
	reply, err := clientOf(t, sdk.Env{}, server.URL+"/in", Options{Proxy: proxy.URL}).Do(t.Context(), post)
	if err != nil || string(reply.Body) != "proxied "+server.URL+"/in" || reached.Load() != 0 {
		t.Errorf("got %v, %v, and the server was reached %d times", reply, err, reached.Load())
	}
}

func TestSilenceIsAnOutageThroughWhichProgressIsReported(t *testing.T) {
	var progress atomic.Int64
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	_, err := clientOf(t, sdk.Env{Progress: func() { progress.Add(1) }}, server.URL+"/s3cret", Options{TimeoutMs: 20, RetryMs: 1}).Do(t.Context(), post)
	if wantError(t, err, false, "timeoutMs"); progress.Load() == 0 || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("%d reports of progress, and then %v", progress.Load(), err)
	}
}

func TestRetryAfterIsWaitedForEvenBeforeGivingUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := clientOf(t, sdk.Env{Progress: cancel}, "http://host", Options{})
	if err := c.Backoff().Wait(ctx, errors.New("busy"), time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a wait that only the context ends", err)
	}
}

func TestLongReplyIsCut(t *testing.T) {
	c := clientOf(t, sdk.Env{}, serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "12345") }).URL, Options{})
	for limit, want := range map[int64]string{4: "1234 true", 5: "12345 false"} {
		if reply, err := c.Do(t.Context(), Request{Method: http.MethodGet, MaxReply: limit}); err != nil || fmt.Sprint(string(reply.Body), " ", reply.Cut) != want {
			t.Errorf("got %v, %v; want %s", reply, err, want)
		}
	}
}

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestRetryAfter(t *testing.T) {
	for _, c := range []struct {
		value, date string
		want        time.Duration
	}{
		{"", "", 0}, {"soon", "", 0}, {"-1", "", 0}, {"7", "", 7 * time.Second}, {"99999999999999999999", "", longestAsked},
		{"Thu, 01 Jan 2026 12:00:30 GMT", "", 30 * time.Second}, {"Thu, 01 Jan 2026 11:00:00 GMT", "", 0},
		{"Thu, 01 Jan 2026 11:00:05 GMT", "Thu, 01 Jan 2026 11:00:00 GMT", 5 * time.Second},
	} {
		if got := retryAfter(http.Header{"Retry-After": {c.value}, "Date": {c.date}}, noon); got != c.want {
			t.Errorf("%q at %q is %s, want %s", c.value, c.date, got, c.want)
		}
	}
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("4294967296", "")
	f.Add("Fri, 31 Dec 9999 23:59:59 GMT", "Mon, 01 Jan 0001 00:00:00 GMT")
	f.Fuzz(func(t *testing.T, value, date string) {
		if got := retryAfter(http.Header{"Retry-After": {value}, "Date": {date}}, noon); got < 0 || got > longestAsked {
			t.Errorf("a wait of %s", got)
		}
	})
}

func TestSiftSettlesEachRowOnceAndInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(testbed.Seed(t), 0))
	for range 500 {
		bad, most, next := make([]bool, random.IntN(40)), 1+random.IntN(40), 0
		for i := range bad {
			bad[i] = random.IntN(8) == 0
		}
		err := Sift(len(bad), func(from, to int) error {
			if slices.Contains(bad[from:to], true) || to-from > most {
				return &Refusal{"no"}
			} else if from != next {
				return fmt.Errorf("sent row %d before %d", from, next)
			}
			next = to
			return nil
		}, func(row int, why string) error {
			if next++; !bad[row] || row != next-1 || why != "no" {
				return fmt.Errorf("refused row %d: %s", row, why)
			}
			return nil
		})
		if err != nil || next != len(bad) {
			t.Fatalf("settled %d rows of %v: %v", next, bad, err)
		}
	}
}

// hoard is a target that never fills a request.
type hoard struct{ held int }

func (h *hoard) Held() int { return h.held }

func (h *hoard) Write(context.Context, sdk.SinkBatch) error {
	h.held += RequestBytes / 2
	return nil
}

func (h *hoard) Flush(context.Context) error {
	h.held = 0
	return nil
}

func TestManyDatasetsHoldNoMoreThanAFew(t *testing.T) {
	s := NewSink(func(sdk.Dataset) (Target, error) { return &hoard{}, nil })
	for i := range 100 {
		err, held := s.Write(t.Context(), sdk.SinkBatch{Batch: sdk.Batch{Dataset: sdk.Dataset{Name: fmt.Sprint(i)}}}), 0
		for _, target := range s.targets {
			held += target.Held()
		}
		if err != nil || held > 2*RequestBytes {
			t.Fatalf("%d bytes are held: %v", held, err)
		}
	}
}
