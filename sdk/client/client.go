// Package client calls a hub's HTTP API.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
)

// Client talks to one hub.
type Client struct {
	http *http.Client
}

// New returns a client that reaches its hub through dial.
func New(dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{http: &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}}}
}

// Error is a hub's refusal.
type Error struct {
	Message string `json:"error"`
	// Code is one of the Code constants.
	Code string `json:"code"`
}

// The codes of errors.
const (
	CodeInvalid  = "invalid"
	CodeNotFound = "not_found"
	CodeBusy     = "busy"
	CodeFailed   = "failed"
)

func (e *Error) Error() string { return e.Message }

// do sends a request with body, if any, as JSON. The caller closes the response's body.
func (c *Client) do(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://hub"+path, &encoded)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, fmt.Errorf("reach the hub: %w", err)
	}
	if resp.StatusCode == http.StatusOK {
		return resp, nil
	}
	defer func() { _ = resp.Body.Close() }()
	refusal := &Error{Message: resp.Status, Code: CodeFailed}
	_ = json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(refusal) // else the status says all
	return nil, refusal
}

func (c *Client) call(ctx context.Context, method, path string, body, into any) error {
	resp, err := c.do(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	return json.NewDecoder(resp.Body).Decode(into)
}
