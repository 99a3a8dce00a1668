package trust

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Transport returns an HTTP transport under the policy. A nil via means the proxy
// that HTTP_PROXY, HTTPS_PROXY and NO_PROXY name, and a nil config the system's CAs.
//
// If the policy is confined, it follows no redirect to another server, since any
// header or body may hold a secret.
func (p Policy) Transport(via *url.URL, config *tls.Config) http.RoundTripper {
	const idleConns = 64
	choose := http.ProxyFromEnvironment
	if via != nil {
		choose = http.ProxyURL(via)
	}
	t := &http.Transport{
		DialContext: p.Dial, TLSClientConfig: config, ForceAttemptHTTP2: true,
		MaxIdleConns: 2 * idleConns, MaxIdleConnsPerHost: idleConns, IdleConnTimeout: 90 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second, ExpectContinueTimeout: time.Second,
	}
	// The transport asks this before every request, also on a connection that is open.
	t.Proxy = func(req *http.Request) (*url.URL, error) {
		if from := req.Response; p.Confined && from != nil && !SameServer(from.Request.URL, req.URL) {
			return nil, Refusef("%s redirects to another server, %s://%s, and on this server a flow's requests go only where "+
				"its settings say: set that address instead", from.Request.URL.Host, req.URL.Scheme, req.URL.Host)
		}
		chosen, err := choose(req)
		if chosen != nil {
			err = p.checkProxied(req.Context(), addressOf(req.URL))
		}
		return chosen, err
	}
	return t
}

// IsPEM tells PEM text from a file's name.
func IsPEM(setting string) bool { return strings.Contains(setting, "-----BEGIN") }

// TLS returns a config that trusts the system's CAs and those of ca, which is PEM
// text, the name of a file that holds some, or empty.
func (p Policy) TLS(ca string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca == "" {
		return config, nil
	}
	text := []byte(ca)
	var err error
	if !IsPEM(ca) {
		if text, err = p.ReadFile(ca); err != nil {
			return nil, err
		}
	}
	if config.RootCAs, err = x509.SystemCertPool(); err != nil {
		config.RootCAs = x509.NewCertPool()
	}
	if !config.RootCAs.AppendCertsFromPEM(text) {
		return nil, errors.New("holds no valid certificate in PEM form")
	}
	return config, nil
}

// SameServer reports whether what was meant for one URL may go to another. It allows
// a step up from http to https, on their own ports.
func SameServer(from, to *url.URL) bool {
	if to.Scheme == "https" && from.Port() == "" && to.Port() == "" {
		return strings.EqualFold(from.Host, to.Host)
	}
	return from.Scheme == to.Scheme && strings.EqualFold(addressOf(from), addressOf(to))
}
