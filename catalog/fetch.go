package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/runnelhq/runnel/sdk/trust"
)

// silenceWait is how long a download may stand still.
const silenceWait = 30 * time.Second

// Download is a file on its way.
type Download struct {
	io.ReadCloser
	// Size is -1 if it is unknown. Digest, if set, is the checksum that the file must have.
	Size   int64
	Digest string
}

// IsURL tells a location on the web from a path.
func IsURL(location string) bool {
	lower := strings.ToLower(location)
	return strings.HasPrefix(lower, "http://") || strings.HasPrefix(lower, "https://")
}

// Shown is a location without the parts of a URL that may be secret.
func Shown(location string) string {
	if !IsURL(location) {
		return location
	}
	u, err := url.Parse(location)
	if err != nil {
		return "a malformed URL"
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return u.String()
}

// OpenFile begins to read a plain file.
func OpenFile(path string) (*Download, error) {
	// Asked first, since opening a pipe would wait for a writer.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is no plain file", path)
	}
	file, err := os.Open(path)
	return &Download{ReadCloser: file, Size: info.Size()}, err
}

// Open begins to read a path, or a URL at an address that a policy allows. Its errors do not repeat the URL.
func Open(ctx context.Context, location string, policy trust.Policy) (*Download, error) {
	if !IsURL(location) {
		return OpenFile(location)
	}
	return Get(ctx, &http.Client{Transport: policy.Transport(nil, nil), CheckRedirect: follow}, location)
}

// Get is Open for a URL and a client of the caller's.
func Get(ctx context.Context, client *http.Client, location string) (*Download, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	d := &watched{ctx: ctx, cancel: cancel}
	d.timer = time.AfterFunc(silenceWait, func() { cancel(fmt.Errorf("nothing came for %s", silenceWait)) })
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		_ = d.Close()
		return nil, errors.New("that is no URL")
	}
	// Some servers call a .gz file an encoding, which the client would then undo.
	req.Header.Set("Accept-Encoding", "identity")
	req.Close = true
	resp, err := client.Do(req) //nolint:bodyclose // the download closes it
	if err != nil {
		_ = d.Close()
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err
		}
		if trust.Refused(err) {
			return nil, err
		}
		return nil, outage{err}
	}
	if d.body = resp.Body; resp.StatusCode == http.StatusOK {
		return &Download{ReadCloser: d, Size: resp.ContentLength}, nil
	}
	_ = d.Close()
	if err = fmt.Errorf("the server answers %d %s", resp.StatusCode, http.StatusText(resp.StatusCode)); resp.StatusCode >= http.StatusInternalServerError {
		err = outage{err}
	}
	return nil, err
}

// follow takes a download on to another server, as hosts of files send it. The policy would refuse
// that, for the sake of secrets in a flow's requests; so the next request says nothing of this one.
func follow(next *http.Request, before []*http.Request) error {
	if len(before) >= 10 {
		return errors.New("it redirects too often")
	}
	next.Response = nil
	next.Header.Del("Referer")
	return nil
}

// watched is the body of an answer, which fails once it stands still.
type watched struct {
	body   io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func (w *watched) Read(p []byte) (int, error) {
	w.timer.Reset(silenceWait)
	n, err := w.body.Read(p)
	if w.timer.Stop(); err != nil && err != io.EOF {
		err = outage{fmt.Errorf("the download was cut short (%w): try again", cmp.Or(context.Cause(w.ctx), err))}
	}
	return n, err
}

func (w *watched) Close() error {
	w.timer.Stop()
	w.cancel(nil)
	if w.body == nil {
		return nil
	}
	return w.body.Close()
}
