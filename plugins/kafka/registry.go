package kafka

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/trust"
)

const registryMediaType = "application/vnd.schemaregistry.v1+json"

// registry is a client of a Confluent Schema Registry. It is asked only when a schema changes, and keeps no connection.
type registry struct {
	policy   trust.Policy
	opts     *clientOptions
	urls     []*url.URL
	user     *url.Userinfo // nil without basic.auth.user.info
	ca       property
	register bool
}

func readRegistry(ps *properties, policy trust.Policy, opts *clientOptions) *registry {
	r := &registry{
		policy: policy, opts: opts, register: ps.flag(true, "auto.register.schemas"),
		ca: ps.get("schema.registry.ssl.truststore.location", "schema.registry.ssl.ca.location", "schema.registry.ssl.truststore.certificates"),
	}
	if p := ps.get("basic.auth.user.info", "schema.registry.basic.auth.user.info"); p.value != "" {
		name, password, ok := strings.Cut(p.value, ":")
		if !ok {
			ps.fail(p.errorf("must be of the form user:password"))
		}
		r.user = url.UserPassword(name, password)
	}
	list := ps.get("schema.registry.url")
	for i, text := range splitList(list.value) {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			// The value is not shown: it may hold a password.
			ps.fail(list.errorf("address %d is not an http:// or https:// URL", i+1))
		}
		r.urls = append(r.urls, u)
	}
	if len(r.urls) == 0 {
		return nil
	}
	return r
}

// idOf registers a schema under a subject, or only looks it up there. Either is safe to repeat.
func (r *registry) idOf(ctx context.Context, subject, schema string) (uint32, error) {
	secure, err := r.policy.TLS(r.ca.value)
	if err != nil {
		return 0, r.ca.errorf("%w", err)
	}
	client := &http.Client{Transport: r.policy.Transport(r.opts.proxy, secure), Timeout: r.opts.requestTimeout}
	var first error
	for _, base := range r.urls {
		id, err := r.ask(ctx, client, base, subject, schema)
		if err == nil {
			return id, nil
		}
		err = fmt.Errorf("the Schema Registry at %s: %w", base.Host, err)
		if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
			return 0, sdk.Fatalf("%w: give the certificate of its CA in schema.registry.ssl.ca.location", err)
		} else if sdk.IsFatal(err) {
			return 0, err
		}
		first = cmp.Or(first, err)
	}
	return 0, first
}

func (r *registry) ask(ctx context.Context, client *http.Client, base *url.URL, subject, schema string) (uint32, error) {
	to := base.JoinPath("subjects", subject)
	if to.User = nil; r.register {
		to = to.JoinPath("versions")
	}
	body, err := json.Marshal(map[string]string{"schema": schema})
	if err != nil {
		return 0, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	req.Close = true
	req.Header.Set("Content-Type", registryMediaType)
	if user := cmp.Or(r.user, base.User); user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	var answer struct {
		ID      *uint32
		Message string
	}
	// A proxy's error page is not JSON, and its status says enough.
	unread := json.NewDecoder(io.LimitReader(resp.Body, 16<<20)).Decode(&answer)
	said := strings.TrimSpace(fmt.Sprintf("%s %.500s", resp.Status, answer.Message))
	switch code := resp.StatusCode; {
	case code == http.StatusOK && unread == nil && answer.ID != nil:
		return *answer.ID, nil
	case code == http.StatusOK:
		return 0, errors.New("its answer has no schema id (if that goes on, check schema.registry.url)")
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return 0, errors.New(said)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return 0, sdk.Fatalf("%s: check basic.auth.user.info, and that this user may write the subject %q", said, subject)
	case code == http.StatusConflict:
		return 0, sdk.Fatalf("%s: the rows' schema does not fit those of the subject %q. CAST the column that changed, "+
			"relax the subject's compatibility, or write to another topic", said, subject)
	case code == http.StatusNotFound && !r.register:
		return 0, sdk.Fatalf("%s: auto.register.schemas is false, so register this under the subject %q: %s", said, subject, schema)
	}
	return 0, sdk.Fatalf("%s: check schema.registry.url, and that the subject %q takes new schemas", said, subject)
}
