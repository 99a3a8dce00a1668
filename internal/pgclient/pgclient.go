// Package pgclient holds pgx to a trust policy, and adds proxies and CAs given as text.
package pgclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/runnelhq/runnel/sdk/trust"
)

// Config returns what parse makes of settings, which have libpq's names, once the
// files that they name have passed the policy. It reads those files. The proxy may be nil.
func Config(settings map[string]string, policy trust.Policy, proxy *url.URL, parse func(map[string]string) (*pgx.ConnConfig, error)) (*pgx.ConnConfig, error) {
	settings = maps.Clone(settings)
	roots, err := takeRoots(settings)
	if err != nil {
		return nil, err
	}
	if policy.Confined {
		if err := confineFiles(settings, policy); err != nil {
			return nil, err
		}
	}
	config, err := parse(settings)
	if err != nil {
		return nil, err
	}
	secured := []*tls.Config{config.TLSConfig}
	for _, fallback := range config.Fallbacks {
		secured = append(secured, fallback.TLSConfig)
	}
	for _, c := range secured {
		if c != nil && roots != nil {
			c.RootCAs = roots
		}
	}
	if proxy != nil || policy.RestrictsAddresses() {
		// The dialer must see the name, for rules that name it and for a proxy that resolves it.
		config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
		config.DialFunc = pgconn.DialFunc(policy.Dialer(proxy))
	}
	return config, nil
}

// takeRoots takes PEM text out of sslrootcert, where pgx knows only files.
func takeRoots(settings map[string]string) (*x509.CertPool, error) {
	if !trust.IsPEM(settings["sslrootcert"]) {
		return nil, nil
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(settings["sslrootcert"])) {
		return nil, errors.New("sslrootcert holds no valid certificate")
	}
	settings["sslrootcert"] = ""
	if settings["sslmode"] == "require" { // as libpq does when it has a CA
		settings["sslmode"] = "verify-ca"
	}
	return roots, nil
}

// confineFiles also blanks the defaults, which name files in the server's home folder.
func confineFiles(settings map[string]string, policy trust.Policy) error {
	for _, name := range []string{"service", "servicefile"} {
		if _, ok := settings[name]; ok {
			return trust.Refusef("%s cannot be used on a server, since a service may name any file: give its settings instead", name)
		}
	}
	for _, name := range []string{"sslrootcert", "sslcert", "sslkey", "passfile"} {
		path := settings[name]
		if path != "" && (name != "sslrootcert" || path != "system") {
			var err error
			if path, err = policy.Resolve(path); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		settings[name] = path
	}
	return nil
}
