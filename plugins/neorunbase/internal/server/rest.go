package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/runnelhq/runnel/plugins/internal/httpsink"
	"github.com/runnelhq/runnel/sdk"
)

const loginPath = "/admin/auth/login"

// REST is a user of the server's REST API. It takes one call at a time.
type REST struct {
	Client             *httpsink.Client
	Username, Password string

	token string
}

// Route returns the address of a path, which may have a query, below the endpoint.
func (r *REST) Route(path string) (*url.URL, error) {
	return url.Parse(strings.TrimRight(r.Client.URL().String(), "/") + path)
}

// Check signs in, and does not wait out an outage.
func (r *REST) Check(ctx context.Context) error { return r.login(ctx, r.Client.Once) }

func (r *REST) login(ctx context.Context, send func(context.Context, httpsink.Request) (*httpsink.Reply, error)) error {
	to, err := r.Route(loginPath)
	if err != nil {
		return err
	}
	body, _ := json.Marshal(map[string]string{"username": r.Username, "password": r.Password}) // text always encodes
	reply, err := send(ctx, httpsink.Request{Method: http.MethodPost, URL: to, Body: body})
	if err != nil {
		return r.hide(err)
	}
	var answer struct{ Token, AccessToken string }
	_ = json.Unmarshal(reply.Body, &answer) // then it has no token
	// The reply may repeat the password, in any spelling.
	if reply.Body = nil; !reply.OK() {
		return reply.Err()
	}
	if r.token = cmp.Or(answer.Token, answer.AccessToken); r.token == "" {
		return sdk.FieldErrorf("endpoint", "the answer to %s has no token: check that this is NeorunBase's admin address, and username and password", loginPath)
	}
	return nil
}

// Post sends JSON, and signs in first, or again if the token has expired.
func (r *REST) Post(ctx context.Context, to *url.URL, body []byte, maxReply int64) (*httpsink.Reply, error) {
	for {
		fresh := r.token == ""
		if fresh {
			if err := r.login(ctx, r.Client.Do); err != nil {
				return nil, err
			}
		}
		header := http.Header{"Authorization": {"Bearer " + r.token}}
		reply, err := r.Client.Do(ctx, httpsink.Request{Method: http.MethodPost, URL: to, Header: header, Body: body, MaxReply: maxReply})
		if err != nil {
			return nil, r.hide(err)
		} else if fresh || reply.Status != http.StatusUnauthorized && reply.Status != http.StatusForbidden {
			if !reply.OK() {
				reply.Body = []byte(r.withoutSecrets(string(reply.Body)))
			}
			return reply, nil
		}
		r.token = ""
	}
}

func (r *REST) withoutSecrets(text string) string {
	quoted, _ := json.Marshal(r.Password) // text always encodes
	for _, secret := range []string{r.token, r.Password, string(quoted[1 : len(quoted)-1])} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

// hide serves the errors of the client, which quote a busy server and know neither secret.
func (r *REST) hide(err error) error {
	if text := r.withoutSecrets(err.Error()); text != err.Error() && !sdk.IsFatal(err) {
		return outage(text)
	}
	return err
}

type outage string

func (o outage) Error() string { return string(o) }

// Outcome is the part of a reply that may report a failure under a status of 2xx.
type Outcome struct {
	Status, Success, Error, Errors, Failed json.RawMessage
}

// Failure returns an error if a reply's outcome reports one. The setting names the route.
func (r *REST) Failure(o Outcome, reply *httpsink.Reply, setting string) error {
	status := strings.ToLower(string(o.Status))
	failed := strings.HasPrefix(status, `"error`) || strings.HasPrefix(status, `"fail`) || string(o.Success) == "false"
	for _, value := range []json.RawMessage{o.Error, o.Errors, o.Failed} {
		switch string(bytes.Join(bytes.Fields(value), nil)) {
		case "", "null", "false", "0", `""`, "[]", "{}":
		default:
			failed = true
		}
	}
	if !failed {
		return nil
	}
	return sdk.Fatalf("the route in %s reported a failure: %s", setting, r.Client.Excerpt(r.withoutSecrets(string(reply.Body))))
}
