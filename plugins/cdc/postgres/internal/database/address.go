// Package database connects to PostgreSQL with the flow's settings and no others.
package database

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Address holds connection settings by libpq's names.
type Address map[string]string

// parameters are those that a URL's query may have.
var parameters = []string{
	"application_name", "channel_binding", "connect_timeout", "dbname", "host", "options", "password", "port",
	"sslcert", "sslkey", "sslmode", "sslnegotiation", "sslpassword", "sslrootcert", "sslsni", "target_session_attrs", "user",
}

var jdbcParameters = map[string]string{
	"ApplicationName": "application_name", "channelBinding": "channel_binding", "connectTimeout": "connect_timeout",
	"sslNegotiation": "sslnegotiation",
}

// No error quotes the URL, since any part of a mistyped one may be the password.
var (
	errScheme = errors.New("must start with postgres://, postgresql:// or jdbc:postgresql://")
	errEscape = errors.New("has a % that starts no escape: write it as %25")
	errHost   = errors.New("has no valid host:port; in a user name or password, write / as %2F and ? as %3F")
)

// ParseURL reads a native or a JDBC URL.
func ParseURL(text string) (Address, error) {
	text, jdbc := strings.CutPrefix(strings.TrimSpace(text), "jdbc:")
	scheme, rest, ok := strings.Cut(text, "://")
	if !ok || scheme != "postgres" && scheme != "postgresql" {
		return nil, errScheme
	}
	rest, query, _ := strings.Cut(rest, "?")
	hosts, name, _ := strings.Cut(rest, "/")
	a := Address{"dbname": name}
	if at := strings.LastIndexByte(hosts, '@'); at >= 0 {
		a["user"], a["password"], _ = strings.Cut(hosts[:at], ":")
		hosts = hosts[at+1:]
	}
	if err := a.setHosts(hosts); err != nil {
		return nil, err
	}
	for key, value := range a {
		var err error
		if a[key], err = url.PathUnescape(value); err != nil {
			return nil, errEscape
		}
	}
	return a, a.setQuery(query, jdbc)
}

func (a Address) setHosts(list string) error {
	var hosts, ports []string
	for server := range strings.SplitSeq(list, ",") {
		if !strings.Contains(server, ":") || strings.HasSuffix(server, "]") {
			server += ":5432"
		}
		host, port, err := net.SplitHostPort(server)
		if n, _ := strconv.Atoi(port); err != nil || n < 1 || n > 65535 {
			return errHost
		}
		hosts, ports = append(hosts, host), append(ports, port)
	}
	a["host"], a["port"] = strings.Join(hosts, ","), strings.Join(ports, ",")
	return nil
}

func (a Address) setQuery(query string, jdbc bool) error {
	unescape := url.PathUnescape
	if jdbc {
		unescape = url.QueryUnescape
	}
	for pair := range strings.SplitSeq(query, "&") {
		key, escaped, _ := strings.Cut(pair, "=")
		value, err := unescape(escaped)
		switch key = cmp.Or(jdbcParameters[key], key); {
		case err != nil:
			return errEscape
		case key == "ssl" && value != "false":
			a["sslmode"] = cmp.Or(a["sslmode"], "verify-full")
		case slices.Contains(parameters, key):
			a[key] = value
		case key != "" && key != "ssl" && !jdbc: // a JDBC URL may tune its driver in many ways
			return fmt.Errorf("has an unknown parameter; it may have %s", strings.Join(parameters, ", "))
		}
	}
	return nil
}

// HasHosts reports whether no host is left to a default.
func (a Address) HasHosts() bool { return !slices.Contains(strings.Split(a["host"], ","), "") }

var settingEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// connString overrides the defaults that name files in the home folder. It leaves
// out the secrets, since pgx quotes it in errors.
func (a Address) connString() string {
	all := Address{
		"passfile": "", "sslcert": "", "sslkey": "", "sslrootcert": "", "connect_timeout": "15", "application_name": "runnel",
	}
	if strings.Contains(a["host"], ",") {
		all["target_session_attrs"] = "primary"
	}
	maps.Copy(all, a)
	delete(all, "password")
	delete(all, "sslpassword")
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(all)) {
		fmt.Fprintf(&text, "%s='%s' ", key, settingEscaper.Replace(all[key]))
	}
	return text.String()
}
