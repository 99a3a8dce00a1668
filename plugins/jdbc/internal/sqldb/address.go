package sqldb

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

	"github.com/runnelhq/runnel/sdk/trust"
)

// Address says where a database is, and the way to it.
type Address struct {
	dialect *dialect
	// Settings have libpq's names, whichever the database. A file is a dbname.
	Settings map[string]string
	Trust    trust.Policy
	// Proxy may be nil.
	Proxy *url.URL
}

var dialects = map[string]*dialect{
	"postgres": postgres, "postgresql": postgres, "mysql": mysqlFamily, "mariadb": mysqlFamily, "sqlite": sqliteFile,
	"sqlserver": sqlServer, "oracle": oracle,
}

// No error quotes the URL, since any part of a mistyped one may be the password.
var (
	errScheme = errors.New("must start with postgres://, mysql://, mariadb://, sqlite:///, sqlserver:// or oracle://, or be a jdbc: URL for one of them")
	errEscape = errors.New("has a % that starts no escape: write it as %25")
	errHost   = errors.New("has no valid host:port; in a user name or password, write / as %2F and ? as %3F")
)

// ParseURL reads a native or a JDBC URL.
func ParseURL(text string) (Address, error) {
	text, jdbc := strings.CutPrefix(strings.TrimSpace(text), "jdbc:")
	scheme, rest, _ := strings.Cut(text, ":")
	a := Address{dialect: dialects[scheme], Settings: map[string]string{}}
	if a.dialect == nil {
		return a, errScheme
	}
	if a.dialect == sqlServer && jdbc {
		return a, a.setSQLServer(rest, jdbc)
	}
	rest, query, _ := strings.Cut(rest, "?")
	var err error
	switch {
	case a.IsFile():
		err = a.setFile(rest, jdbc)
	case a.dialect == sqlServer:
		err = a.setSQLServer(rest, jdbc)
	case a.dialect == oracle && jdbc:
		err = a.setThin(rest)
	default:
		err = a.setServer(rest)
	}
	unescape := url.PathUnescape
	if jdbc {
		unescape = url.QueryUnescape
	}
	for pair := range strings.SplitSeq(query, "&") {
		name, escaped, _ := strings.Cut(pair, "=")
		value, wrong := unescape(escaped)
		if wrong != nil {
			return a, errEscape
		}
		err = cmp.Or(err, a.set(name, value, jdbc))
	}
	return a, err
}

func (a Address) setServer(text string) error {
	text, ok := strings.CutPrefix(text, "//")
	if !ok {
		return errScheme
	}
	s := a.Settings
	servers, name, _ := strings.Cut(text, "/")
	if at := strings.LastIndexByte(servers, '@'); at >= 0 {
		s["user"], s["password"], _ = strings.Cut(servers[:at], ":")
		servers = servers[at+1:]
	}
	var hosts, ports []string
	for server := range strings.SplitSeq(servers, ",") {
		host, port := strings.Trim(server, "[]"), a.dialect.port
		if strings.LastIndexByte(server, ':') > strings.LastIndexByte(server, ']') {
			host, port, _ = net.SplitHostPort(server)
		}
		if n, _ := strconv.ParseUint(port, 10, 64); n < 1 || n > 65535 {
			return errHost
		}
		hosts, ports = append(hosts, host), append(ports, port)
	}
	if len(hosts) > 1 && a.dialect != postgres {
		return fmt.Errorf("names several servers; for %s, name the one that takes writes", a.dialect.name)
	}
	s["host"], s["port"], s["dbname"] = strings.Join(hosts, ","), strings.Join(ports, ","), name
	for name, escaped := range s {
		var err error
		if s[name], err = url.PathUnescape(escaped); err != nil {
			return errEscape
		}
	}
	return nil
}

// set passes over what a JDBC URL has to tune a driver that is not ours.
func (a Address) set(parameter, value string, jdbc bool) error {
	if name, ok := a.dialect.parameters[strings.ToLower(parameter)]; ok {
		a.Settings[name] = value
	} else if parameter != "" && !jdbc {
		return fmt.Errorf("has an unknown parameter; it may have %s", cmp.Or(strings.Join(slices.Sorted(maps.Keys(a.dialect.parameters)), ", "), "none"))
	}
	return nil
}

// parametersOf takes names that are settings, and PARAMETER=SETTING for those that are not.
func parametersOf(names string) map[string]string {
	all := map[string]string{}
	for entry := range strings.FieldsSeq(names) {
		parameter, setting, _ := strings.Cut(entry, "=")
		all[parameter] = cmp.Or(setting, parameter)
	}
	return all
}

// IsFile reports whether the database is a file of this machine.
func (a Address) IsFile() bool { return a.dialect == sqliteFile }

// Missing returns the first of host, dbname and user that is needed and not set.
func (a Address) Missing() string {
	switch s := a.Settings; {
	case !a.IsFile() && slices.Contains(strings.Split(s["host"], ","), ""):
		return "host"
	case s["dbname"] == "" && s["sid"] == "":
		return "dbname"
	case !a.IsFile() && s["user"] == "":
		return "user"
	}
	return ""
}

func (a Address) server() string { return net.JoinHostPort(a.Settings["host"], a.Settings["port"]) }
