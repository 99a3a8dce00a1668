package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// Reject is a line of the JSON form of a flow's rejects.
type Reject struct {
	Flow   string `json:"flow"`
	Reason string `json:"reason"`
	Error  string `json:"error"`
	Source string `json:"source"`
	Time   int64  `json:"ts"`
	// One of these holds the record: the second if it is not UTF-8.
	Payload       *string `json:"payload,omitempty"`
	PayloadBase64 []byte  `json:"payloadBase64,omitempty"`
}

// The header that says where a listing of rejects may be cleared to, and the trailer
// that says why one is incomplete.
const (
	RejectsEndHeader = "Runnel-Rejects-End"
	ErrorTrailer     = "Runnel-Error"
)

// RejectsOptions shapes a listing of rejects.
type RejectsOptions struct {
	// Raw gives each payload and a newline, in place of a [Reject] a line.
	Raw bool
	// PayloadBytes, if not zero, cuts payloads.
	PayloadBytes int
}

// Rejects passes the stream of a flow's rejects, oldest first, to read. It returns
// the place up to which [Client.ClearRejects] removes nothing that was not listed.
func (c *Client) Rejects(ctx context.Context, name string, opts RejectsOptions, read func(io.Reader) error) (end string, err error) {
	return c.rejects(ctx, flowPath(name), opts, read)
}

// JobRejects is [Client.Rejects] for a submitted job.
func (c *Client) JobRejects(ctx context.Context, id string, opts RejectsOptions, read func(io.Reader) error) error {
	_, err := c.rejects(ctx, jobPath(id), opts, read)
	return err
}

func (c *Client) rejects(ctx context.Context, path string, opts RejectsOptions, read func(io.Reader) error) (end string, err error) {
	query := url.Values{"raw": {strconv.FormatBool(opts.Raw)}, "payloadBytes": {strconv.Itoa(opts.PayloadBytes)}}
	resp, err := c.do(ctx, http.MethodGet, path+"/rejects?"+query.Encode(), nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	err = read(resp.Body)
	if cause := resp.Trailer.Get(ErrorTrailer); cause != "" {
		err = &Error{Message: cause, Code: CodeFailed}
	}
	return resp.Header.Get(RejectsEndHeader), err
}

// Cleared counts the rejects that were removed.
type Cleared struct {
	Cleared int64 `json:"cleared"`
}

// ClearRejects removes a flow's rejects up to end, and returns how many those were.
func (c *Client) ClearRejects(ctx context.Context, name, end string) (int64, error) {
	var answer Cleared
	err := c.call(ctx, http.MethodDelete, flowPath(name)+"/rejects?through="+url.QueryEscape(end), nil, &answer)
	return answer.Cleared, err
}
